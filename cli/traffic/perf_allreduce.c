/* `ttpcli perf allreduce`. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/daemon.h"
#include "cli/output.h"
#include "cli/parse.h"
#include "cli/traffic/sweep.h"
#include "common/clock.h"
#include "common/json.h"
#include "common/library.h"
#include "common/rundir.h"

#define BUFFER_MAX     (UINT64_C(16) << 30)
#define ITERATIONS_MAX UINT64_C(1000000000)
#define PATIENCE_MS    3000

struct run {
	struct sweep sweep;
	uint64_t min, max, factor, join_ns;
	enum ttp_algorithm algorithm;
	bool in_place, registered, no_slowest;
	struct json_object *json; /* on rank 0, with --json */
	bool prints;		  /* on rank 0, without */

	unsigned sizes;
	double bus_total;
	uint64_t wrong;
	const char *fallback; /* of the last size that ran on the hosts */
};

struct row {
	size_t count;
	uint64_t iterations, elapsed_ns, wrong;
	enum ttp_algorithm algorithm;
	const char *fallback;
};

static int allreduce(const struct sweep *sweep, size_t count)
{
	return ttp_allreduce(sweep->group, sweep->in, sweep->out, count, sweep->type,
			     sweep->reduction, TTP_FOREVER);
}

static int agree(const struct sweep *sweep, uint64_t *value, enum ttp_reduction reduction)
{
	return ttp_allreduce(sweep->group, value, value, 1, TTP_INT64, reduction, TTP_FOREVER);
}

/* The time is that of the rank which took longest. */
static int time_calls(struct sweep *sweep, struct row *row)
{
	int error = ttp_barrier(sweep->group, TTP_FOREVER);
	uint64_t together = clock_now();

	for (uint64_t i = 0; i < row->iterations && !error; i++)
		error = allreduce(sweep, row->count);
	row->elapsed_ns = clock_now() - together;
	row->algorithm = ttp_group_algorithm(sweep->group);
	row->fallback = ttp_group_fallback(sweep->group);
	return error ? error : agree(sweep, &row->elapsed_ns, TTP_MAX);
}

/* This is the warm-up too. */
static int fit_iterations(struct sweep *sweep, struct row *row)
{
	for (row->iterations = 1;; row->iterations *= 4) {
		int error = time_calls(sweep, row);

		if (error || row->elapsed_ns >= sweep->duration_ns / 16) {
			double fit = (double)sweep->duration_ns / (double)MAX(row->elapsed_ns, 1);

			row->iterations = (uint64_t)((double)row->iterations * fit) + 1;
			return error;
		}
	}
}

static int measure(struct sweep *sweep, struct row *row)
{
	operands_fill(sweep, row->count);
	int error = allreduce(sweep, row->count);

	row->wrong = operands_count_wrong(sweep, row->count);
	row->iterations = sweep->iterations;
	if (!error && !row->iterations)
		error = fit_iterations(sweep, row);
	operands_fill(sweep, row->count);
	if (!error)
		error = time_calls(sweep, row);
	/* In place, each call has worked on the result of the one before. */
	if (sweep->in != sweep->out)
		row->wrong += operands_count_wrong(sweep, row->count);
	return error ? error : agree(sweep, &row->wrong, TTP_SUM);
}

static void print_heading(const struct run *run)
{
	const struct sweep *sweep = &run->sweep;

	cli_print("All-reduce among %d rank%s, %s, in %s buffers", sweep->ranks,
		  sweep->ranks == 1 ? "" : "s",
		  sweep->in == sweep->out ? "in place" : "out of place",
		  run->registered ? "registered" : "plain");
	cli_print("%12s %11s %6s %9s %9s %11s %8s %8s %6s", "size", "count", "type", "redop",
		  "algorithm", "time", "algbw", "busbw", "wrong");
	cli_print("%12s %11s %26s %11s %8s %8s", "(B)", "(elements)", "", "(us)", "(GB/s)",
		  "(GB/s)");
	fflush(stdout);
}

static void report_row(struct run *run, const struct row *row)
{
	const struct sweep *sweep = &run->sweep;
	size_t size = row->count * sweep->element;
	double ns = (double)MAX(row->elapsed_ns, 1) / (double)row->iterations;
	/* The bus bandwidth is what each link carries in the best algorithm, whatever ran. */
	double algbw = (double)size / ns, busbw = algbw * 2 * (sweep->ranks - 1) / sweep->ranks;

	run->sizes++;
	run->bus_total += busbw;
	run->wrong += row->wrong;
	if (row->fallback)
		run->fallback = row->fallback;
	if (run->prints) {
		cli_print("%12zu %11zu %6s %9s %9s %11.1f %8.3f %8.3f %6" PRIu64, size, row->count,
			  ttp_type_name(sweep->type), ttp_reduction_name(sweep->reduction),
			  ttp_algorithm_name(row->algorithm), ns / USEC, algbw, busbw, row->wrong);
		fflush(stdout);
	}
	if (!run->json)
		return;
	struct json_object *json = json_append_object(json_object_object_get(run->json, "sizes"));

	json_set_uint(json, "size", size);
	json_set_uint(json, "count", row->count);
	json_set_string(json, "algorithm", ttp_algorithm_name(row->algorithm));
	if (row->fallback)
		json_set_string(json, "fallback", row->fallback);
	json_set_uint(json, "iterations", row->iterations);
	json_object_object_add(json, "time-us", cli_json_decimal(ns / USEC, 2));
	json_object_object_add(json, "ops-per-second", cli_json_decimal(SEC / ns, 1));
	json_object_object_add(json, "gbps", cli_json_decimal(8 * algbw, 6));
	json_object_object_add(json, "algbw", cli_json_decimal(algbw, 6));
	json_object_object_add(json, "busbw", cli_json_decimal(busbw, 6));
	json_set_uint(json, "wrong", row->wrong);
}

/* A standalone node has no name, and goes by its id. */
static int share_node_name(const struct sweep *sweep, int rank, char name[LIBRARY_NAME_MAX + 1])
{
	struct json_object *stats = NULL;

	snprintf(name, LIBRARY_NAME_MAX + 1, "node %u", ttp_group_node(sweep->group, rank));
	if (rank == sweep->rank && daemon_query(rundir(), "stats", &stats) == 0) {
		const char *known = json_text(stats, "node", NULL);

		if (known)
			snprintf(name, LIBRARY_NAME_MAX + 1, "%s", known);
		json_object_put(stats);
	}
	return ttp_broadcast(sweep->group, name, LIBRARY_NAME_MAX, rank, TTP_FOREVER);
}

static int report_slowest(struct run *run)
{
	char node[LIBRARY_NAME_MAX + 1] = "";
	struct straggler slowest;
	int error = straggler_find(&run->sweep, &slowest);

	if (error || (error = share_node_name(&run->sweep, slowest.rank, node)))
		return error;
	if (run->prints && !slowest.stands_out)
		cli_print("Slowest rank: none stands out");
	else if (run->prints)
		cli_print("Slowest rank: %d on %s, last in %u of %u rounds, which costs the others "
			  "%.0f%% of their time: %s",
			  slowest.rank, node, slowest.times_last, STRAGGLER_ROUNDS,
			  100 * slowest.share,
			  slowest.absent ? "it is often busy or stopped" : "its data arrives last");
	if (run->json) {
		struct json_object *json = json_set_object(run->json, "slowest");

		json_set_uint(json, "rank", (uint64_t)slowest.rank);
		json_set_string(json, "node", node);
		json_object_object_add(json, "share", cli_json_decimal(slowest.share, 3));
		json_set_uint(json, "times-last", slowest.times_last);
		json_set_uint(json, "rounds", STRAGGLER_ROUNDS);
		json_set_bool(json, "stands-out", slowest.stands_out);
		json_set_string(json, "cause", slowest.absent ? "busy" : "late-data");
	}
	return 0;
}

static int sweep_sizes(struct run *run)
{
	struct sweep *sweep = &run->sweep;
	size_t last = SIZE_MAX;

	for (uint64_t size = run->min; size <= run->max; size = MAX(size * run->factor, 1)) {
		struct row row = { .count = (size + sweep->element - 1) / sweep->element };

		if (row.count == last)
			continue;
		int error = measure(sweep, &row);

		if (error)
			return error;
		report_row(run, &row);
		last = row.count;
	}
	if (run->prints) {
		if (run->fallback)
			cli_print("Not in the switches: %s", run->fallback);
		cli_print("Average bus bandwidth: %.3f GB/s", run->bus_total / run->sizes);
		fflush(stdout);
	}
	if (run->json)
		json_object_object_add(run->json, "average-busbw",
				       cli_json_decimal(run->bus_total / run->sizes, 6));
	return run->no_slowest ? 0 : report_slowest(run);
}

/* Ranks with other options would make other calls, and fail with a message about those. */
static int check_options_agree(const struct run *run)
{
	const struct sweep *sweep = &run->sweep;
	uint64_t own[] = { run->min,	       run->max,	  run->factor,
			   sweep->duration_ns, sweep->iterations, run->algorithm,
			   sweep->type,	       sweep->reduction,  run->no_slowest };
	uint64_t first[ARRAY_SIZE(own)];
	int32_t odd = -1;

	memcpy(first, own, sizeof(own));
	if (ttp_broadcast(sweep->group, first, sizeof(first), 0, TTP_FOREVER) == 0 &&
	    memcmp(first, own, sizeof(own)) != 0)
		odd = sweep->rank;
	if (ttp_allreduce(sweep->group, &odd, &odd, 1, TTP_INT32, TTP_MAX, TTP_FOREVER))
		return cli_error("%s", ttp_group_error(sweep->group));
	return odd < 0 ? CLI_OK
		       : cli_error("rank %d has other options than rank 0; give all the same", odd);
}

static int allocate(const struct run *run, uint8_t **buffer)
{
	size_t size = run->max + run->sweep.element;
	void *memory = run->registered ? NULL : malloc(size);

	if (run->registered && ttp_group_alloc(run->sweep.group, size, &memory))
		return cli_error("%s", ttp_group_error(run->sweep.group));
	*buffer = memory;
	return memory ? CLI_OK : cli_error("out of memory");
}

static int run_joined(const struct cli *cli, struct run *run)
{
	struct sweep *sweep = &run->sweep;

	sweep->rank = ttp_group_rank(sweep->group);
	sweep->ranks = ttp_group_size(sweep->group);
	if (check_options_agree(run) || allocate(run, &sweep->in))
		return CLI_FAILED;
	if (run->in_place)
		sweep->out = sweep->in;
	else if (allocate(run, &sweep->out))
		return CLI_FAILED;
	ttp_group_prefer(sweep->group, run->algorithm);
	run->prints = !sweep->rank && !cli->json;
	if (run->prints)
		print_heading(run);
	if (!sweep->rank && cli->json) {
		run->json = json_object_new_object();
		json_set_uint(run->json, "ranks", (uint64_t)sweep->ranks);
		json_set_string(run->json, "type", ttp_type_name(sweep->type));
		json_set_string(run->json, "op", ttp_reduction_name(sweep->reduction));
		json_set_bool(run->json, "in-place", run->in_place);
		json_set_bool(run->json, "registered", run->registered);
		json_set_array(run->json, "sizes");
	}
	int error = sweep_sizes(run);

	if (error) {
		json_object_put(run->json);
		return cli_error("%s", error == -ENOMEM ? "out of memory"
							: ttp_group_error(sweep->group));
	}
	if (run->json && cli_print_json(run->json))
		return CLI_FAILED;
	if (run->wrong)
		return cli_error("data check failed: %" PRIu64 " elements are wrong", run->wrong);
	return CLI_OK;
}

static int join(const struct cli *cli, struct run *run)
{
	struct ttp_group **group = &run->sweep.group;
	int limit_ms = (int)(run->join_ns / MSEC);
	int error = ttp_group_join_env(group, MIN(limit_ms, PATIENCE_MS));

	if (error == -EINVAL)
		return cli_usage(cli, "%s", ttp_group_error(*group));
	if (error == -ETIMEDOUT && limit_ms > PATIENCE_MS) {
		cli_note("Waiting: %s", ttp_group_error(*group));
		error = ttp_group_wait(*group, limit_ms - PATIENCE_MS);
	}
	return error ? cli_error("%s", ttp_group_error(*group)) : CLI_OK;
}

/* Leaves *index alone if the option was not given. */
#define READ_NAMED(cli, option, name_of, index)                                  \
	({                                                                       \
		const char *names[16] = { 0 }, *given = cli_option(cli, option); \
                                                                                 \
		for (unsigned i = 0; i + 1 < ARRAY_SIZE(names); i++)             \
			names[i] = name_of(i);                                   \
		given &&cli_choice(cli, "--" option, given, names, index);       \
	})

static int read_options(const struct cli *cli, struct run *run)
{
	struct sweep *sweep = &run->sweep;

	if (cli_option(cli, "size") && (cli_option(cli, "min") || cli_option(cli, "max")))
		return cli_usage(cli, "--size is one size, and --min and --max a range; give one");
	if (cli_option_quantity(cli, "min", QUANTITY_SIZE, 0, BUFFER_MAX, &run->min) ||
	    cli_option_quantity(cli, "size", QUANTITY_SIZE, 0, BUFFER_MAX, &run->min))
		return CLI_USAGE;
	run->max = cli_option(cli, "size") ? run->min : MAX(run->min, run->max);
	run->in_place = cli_flag(cli, "in-place");
	run->registered = cli_flag(cli, "registered");
	run->no_slowest = cli_flag(cli, "no-slowest");
	if (cli_option_quantity(cli, "max", QUANTITY_SIZE, run->min, BUFFER_MAX, &run->max) ||
	    cli_option_quantity(cli, "factor", QUANTITY_NUMBER, 2, MIB, &run->factor) ||
	    cli_option_quantity(cli, "time", QUANTITY_DURATION, MSEC, 3600 * SEC,
				&sweep->duration_ns) ||
	    cli_option_quantity(cli, "iterations", QUANTITY_NUMBER, 1, ITERATIONS_MAX,
				&sweep->iterations) ||
	    cli_option_quantity(cli, "timeout", QUANTITY_DURATION, MSEC, 24 * (3600 * SEC),
				&run->join_ns) ||
	    READ_NAMED(cli, "type", ttp_type_name, &sweep->type) ||
	    READ_NAMED(cli, "op", ttp_reduction_name, &sweep->reduction) ||
	    READ_NAMED(cli, "algorithm", ttp_algorithm_name, &run->algorithm))
		return CLI_USAGE;
	return CLI_OK;
}

static int run_allreduce(struct cli *cli, UNUSED int argc, UNUSED char **argv)
{
	struct run run = { .sweep = { .type = TTP_FP32, .duration_ns = 200 * MSEC },
			   .min = 8,
			   .max = 16 * MIB,
			   .factor = 2,
			   .join_ns = 60 * SEC };
	struct sweep *sweep = &run.sweep;

	if (read_options(cli, &run))
		return CLI_USAGE;
	sweep->element = ttp_element_size(sweep->type, sweep->reduction);
	int status = join(cli, &run);

	if (status == CLI_OK)
		status = run_joined(cli, &run);
	ttp_group_leave(sweep->group);
	if (!run.registered && !run.in_place)
		free(sweep->out);
	if (!run.registered)
		free(sweep->in);
	return status;
}

static const struct command_option options[] = {
	{ "min", "BYTES", "The first size (default 8)" },
	{ "max", "BYTES", "The last size, up to 16 GiB (default 16M)" },
	{ "factor", "N", "Multiply the size by this each time (default 2)" },
	{ "size", "BYTES", "Only this size" },
	{ "time", "S", "How long to measure each size (default 0.2)" },
	{ "iterations", "N", "Measure this many calls instead" },
	{ "type", "int32|int64|fp16|bf16|fp32|fp64", "The elements (default fp32)" },
	{ "op", "sum|product|min|max|max-index", "The reduction (default sum)" },
	{ "algorithm", "auto|direct|doubling|tree|ring|network",
	  "Use this one for all sizes (default auto)" },
	{ "in-place", NULL, "Use one buffer for data and result" },
	{ "registered", NULL, "Use buffers from ttp_group_alloc(), which are sent with no copy" },
	{ "no-slowest", NULL, "Do not search for the slowest rank" },
	{ "timeout", "S", "How long to wait for the other ranks to start (default 60)" },
	{ 0 },
};

static const struct command commands[] = {
	{ .words = "perf allreduce",
	  .run = run_allreduce,
	  .help = "Measure all-reduce over a range of sizes, and find the slowest rank",
	  .details =
		  "Run it once for each rank, with TTP_GROUP, TTP_RANK and TTP_SIZE set. Rank 0\n"
		  "reports. algbw is the size over the time, and busbw is that times 2(N-1)/N.\n"
		  "Example: ttpcli lab run train -- ttpcli perf allreduce",
	  .options = options,
	  .flags = COMMAND_JSON },
};
REGISTER_COMMANDS(commands)
