#include "tests/libfabric/side.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define SETTLE_TAG 0x5e771e

struct side *a, *b;
static struct side *sides[8];
static char **rundirs;
static void *buffers[256];
static size_t buffer_count;

void same(int64_t value, int64_t expected, const char *file, int line, const char *text)
{
	if (value == expected)
		return;
	fprintf(stderr, "%s:%d: %s is %" PRId64 ", not %" PRId64 "\n", file, line, text, value,
		expected);
	_exit(1);
}

struct fi_info *new_hints(void)
{
	struct fi_info *hints = fi_allocinfo();

	hints->fabric_attr->prov_name = strdup("ttp");
	hints->ep_attr->type = FI_EP_RDM;
	return hints;
}

void use_node(enum node node)
{
	setenv("TTP_RUNDIR", rundirs[node], 1);
}

struct side *side_open(struct options options)
{
	struct side *side = calloc(1, sizeof(*side)), **slot = sides;
	struct fi_info *hints = new_hints();
	struct fi_cq_attr cq = { .size = 4,
				 .format = options.format ?: FI_CQ_FORMAT_TAGGED,
				 .wait_obj = options.wait };
	size_t size = sizeof(side->name);

	use_node(options.node);
	hints->caps = options.caps;
	hints->domain_attr->mr_mode = options.mr_mode;
	OK(fi_getinfo(FI_VERSION(1, 17), NULL, options.service, FI_SOURCE, hints, &side->info));
	fi_freeinfo(hints);
	OK(fi_fabric(side->info->fabric_attr, &side->fabric, NULL));
	OK(fi_domain(side->fabric, side->info, &side->domain, NULL));
	OK(fi_av_open(side->domain, &(struct fi_av_attr){ .type = options.av_type }, &side->av,
		      NULL));
	OK(fi_cq_open(side->domain, &cq, &side->cq, NULL));
	OK(fi_endpoint(side->domain, side->info, &side->ep, NULL));
	OK(fi_ep_bind(side->ep, &side->av->fid, 0));
	OK(fi_ep_bind(side->ep, &side->cq->fid, FI_TRANSMIT | FI_RECV | options.bind_flags));
	OK(fi_enable(side->ep));
	OK(fi_getname(&side->ep->fid, side->name, &size));
	while (*slot)
		slot++;
	return *slot = side;
}

void side_close(struct side *side)
{
	for (size_t i = 0; i < ARRAY_SIZE(sides); i++)
		if (sides[i] == side)
			sides[i] = NULL;
	OK(fi_close(&side->ep->fid));
	OK(fi_close(&side->cq->fid));
	OK(fi_close(&side->av->fid));
	OK(fi_close(&side->domain->fid));
	OK(fi_close(&side->fabric->fid));
	fi_freeinfo(side->info);
	free(side);
}

static void close_all(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(sides); i++)
		if (sides[i])
			side_close(sides[i]);
}

void reopen(struct options for_a, struct options for_b)
{
	close_all();
	a = side_open(for_a);
	b = side_open(for_b);
	a->other = meet(a, b->name);
	b->other = meet(b, a->name);
}

fi_addr_t meet(struct side *side, const void *name)
{
	fi_addr_t number;

	SAME(fi_av_insert(side->av, name, 1, &number, 0, NULL), 1);
	return number;
}

void progress(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(sides); i++)
		if (sides[i] && !sides[i]->paused)
			fi_cq_read(sides[i]->cq, NULL, 0);
}

struct fi_cq_err_entry next_entry(struct side *side)
{
	struct fi_cq_err_entry entry = { 0 };
	uint64_t end = clock_now() + PATIENCE;
	ssize_t result;

	while ((result = fi_cq_read(side->cq, &entry, 1)) == -FI_EAGAIN && clock_now() < end)
		progress();
	if (result == -FI_EAVAIL)
		result = fi_cq_readerr(side->cq, &entry, 0);
	SAME(result, 1);
	return entry;
}

struct fi_cq_err_entry expect(struct side *side, const void *context, int error)
{
	struct fi_cq_err_entry entry = next_entry(side);

	SAME(entry.err, error);
	SAME((uintptr_t)entry.op_context, (uintptr_t)context);
	return entry;
}

void expect_nothing(struct side *side)
{
	struct fi_cq_tagged_entry entry;

	SAME(fi_cq_read(side->cq, &entry, 1), -FI_EAGAIN);
}

ssize_t receive_with(struct side *side, void *buffer, size_t size, uint64_t tag, void *context,
		     uint64_t flags)
{
	struct fi_msg_tagged message = { .msg_iov = &(struct iovec){ buffer, size },
					 .iov_count = 1,
					 .addr = side->other,
					 .tag = tag,
					 .context = context };

	return fi_trecvmsg(side->ep, &message, flags);
}

ssize_t send_with(struct side *side, const void *buffer, size_t size, uint64_t tag, void *context,
		  uint64_t flags)
{
	struct fi_msg_tagged message = { .msg_iov = &(struct iovec){ (void *)buffer, size },
					 .iov_count = 1,
					 .addr = side->other,
					 .tag = tag,
					 .context = context };

	return fi_tsendmsg(side->ep, &message, flags);
}

void settle(struct side *from, struct side *to)
{
	OK(receive_with(to, NULL, 0, SETTLE_TAG, &a, FI_COMPLETION));
	PERSIST(fi_tinject(from->ep, NULL, 0, from->other, SETTLE_TAG));
	expect(to, &a, 0);
}

uint64_t cpu_time(void)
{
	struct timespec used;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
	return (uint64_t)used.tv_sec * SEC + (uint64_t)used.tv_nsec;
}

uint8_t *zeros(size_t size)
{
	CHECK(buffer_count < ARRAY_SIZE(buffers));
	return buffers[buffer_count++] = calloc(size ?: 1, 1);
}

uint8_t *noise(size_t size)
{
	static uint64_t state;
	uint8_t *bytes = zeros(size);

	for (size_t at = 0; at < size; at += sizeof(state))
		memcpy(bytes + at, &(uint64_t){ random_next(&state) },
		       MIN(sizeof(state), size - at));
	return bytes;
}

static void run(const struct test_case *test)
{
	uint64_t started = clock_now();

	printf("%s: ", test->name);
	fflush(stdout);
	reopen((struct options){ .node = NEAR }, (struct options){ .node = FAR });
	test->run();
	close_all();
	while (buffer_count)
		free(buffers[--buffer_count]);
	printf("passed in %" PRIu64 " ms\n", (clock_now() - started) / MSEC);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		const struct test_case *cases;
	} groups[] = { { "setup", setup_cases },      { "messages", message_cases },
		       { "load", load_cases },	      { "memory", memory_cases },
		       { "failures", failure_cases }, { "flood", flood_cases },
		       { "staged", staged_cases } };
	unsigned count = 0;

	rundirs = argv + 1;
	for (int word = 3; word < argc; word++)
		for (size_t i = 0; i < ARRAY_SIZE(groups); i++)
			for (const struct test_case *test = groups[i].cases; test->name; test++)
				if (!strcmp(argv[word], groups[i].name) ||
				    !strcmp(argv[word], test->name)) {
					run(test);
					count++;
				}
	if (!count)
		fprintf(stderr, "usage: %s NEAR-RUNDIR FAR-RUNDIR GROUP|CASE...\n", argv[0]);
	return count ? 0 : 2;
}
