#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/channel.h"
#include "common/rundir.h"
#include "config.h"
#include "ttpd/crypto/node_keys.h"
#include "ttpd/transport/report.h"

#define GO_ON	   (-1)
#define EXIT_USAGE 2

static const char help[] =
	"Usage: ttpd --id N --port IF [--port IF]... [OPTION]...\n"
	"       ttpd --config FILE [OPTION]...\n"
	"       ttpd --slice FILE [OPTION]...\n"
	"\n"
	"The TTPoE endpoint and switch of ttp-fabric.\n"
	"\n"
	"A standalone endpoint, with no manager and no pods:\n"
	"  --id N               its id, from 1 to 16777215\n"
	"  --port IF[,vlan=N][,rate-mbps=N][,pause=on|off]\n"
	"                       an interface, its 802.1Q tag, rate and pause frames\n"
	"  --address IP/LENGTH  talk over UDP; each peer is at the prefix plus its id\n"
	"\n"
	"A node of a fabric:\n"
	"  --config FILE        its name and its manager, in JSON\n"
	"  --slice FILE         run with no manager, from `ttpcli config slice`\n"
	"\n"
	"Options:\n"
	"  --key-file FILE      encrypt, on a node with no manager; see `ttpcli key new`\n"
	"  --connections N      the size of the connection table (512)\n"
	"  --two-way            make that table 2-way associative, as in Tesla's hardware\n"
	"  --base-only          be a plain TTPoE peer that offers no extension\n"
	"  --rate-mbps N        a cap on all that the node sends\n"
	"  --io MODE            auto (the best XDP mode), generic, or packet (AF_PACKET)\n"
	"  --workers N          threads that carry traffic, from 1 to 16 (1)\n"
	"  --cpus LIST          pin them, one to each of these CPUs, such as 2,4-6\n"
	"  --busy-poll          run the NICs' drivers in the workers, which never sleep\n"
	"  --no-huge-pages      leave the host's huge pages to others\n"
	"  --xdp-forwarding     let a switch forward known flows in the kernel\n"
	"  --metrics [HOST:]PORT\n"
	"                       serve /metrics to Prometheus; HOST is 127.0.0.1 if left out\n"
	"  --user NAME          become this user, if started as root\n"
	"  --no-sandbox         allow all system calls, and writing anywhere\n"
	"  --quota NAME=N       change a limit for each local user; see `ttpcli quotas`\n"
	"  --log-level LEVEL    error, warning, info or debug\n"
	"  --check              only check the settings\n"
	"  -h, --help           show this help\n"
	"  -V, --version        show the version\n"
	"\n"
	"It stays in the foreground, logs to standard error, and listens on\n"
	"$TTP_RUNDIR/" TTPD_SOCKET " (default " RUNDIR_DEFAULT ").\n";

enum {
	OPT_ID,
	OPT_PORT,
	OPT_ADDRESS,
	OPT_CONFIG,
	OPT_SLICE,
	OPT_KEY_FILE,
	OPT_CONNECTIONS,
	OPT_TWO_WAY,
	OPT_BASE_ONLY,
	OPT_RATE,
	OPT_IO,
	OPT_WORKERS,
	OPT_CPUS,
	OPT_BUSY_POLL,
	OPT_NO_HUGE_PAGES,
	OPT_XDP_FORWARDING,
	OPT_METRICS,
	OPT_USER,
	OPT_NO_SANDBOX,
	OPT_QUOTA,
	OPT_LOG_LEVEL,
	OPT_CHECK,
	OPT_COUNT,
};

static const struct option options[] = {
	{ "id", required_argument, NULL, OPT_ID },
	{ "port", required_argument, NULL, OPT_PORT },
	{ "address", required_argument, NULL, OPT_ADDRESS },
	{ "config", required_argument, NULL, OPT_CONFIG },
	{ "slice", required_argument, NULL, OPT_SLICE },
	{ "key-file", required_argument, NULL, OPT_KEY_FILE },
	{ "connections", required_argument, NULL, OPT_CONNECTIONS },
	{ "two-way", no_argument, NULL, OPT_TWO_WAY },
	{ "base-only", no_argument, NULL, OPT_BASE_ONLY },
	{ "rate-mbps", required_argument, NULL, OPT_RATE },
	{ "io", required_argument, NULL, OPT_IO },
	{ "workers", required_argument, NULL, OPT_WORKERS },
	{ "cpus", required_argument, NULL, OPT_CPUS },
	{ "busy-poll", no_argument, NULL, OPT_BUSY_POLL },
	{ "no-huge-pages", no_argument, NULL, OPT_NO_HUGE_PAGES },
	{ "xdp-forwarding", no_argument, NULL, OPT_XDP_FORWARDING },
	{ "metrics", required_argument, NULL, OPT_METRICS },
	{ "user", required_argument, NULL, OPT_USER },
	{ "no-sandbox", no_argument, NULL, OPT_NO_SANDBOX },
	{ "quota", required_argument, NULL, OPT_QUOTA },
	{ "log-level", required_argument, NULL, OPT_LOG_LEVEL },
	{ "check", no_argument, NULL, OPT_CHECK },
	{ "help", no_argument, NULL, 'h' },
	{ "version", no_argument, NULL, 'V' },
	{ 0 },
};

static int wrong_usage(const struct json_error *error)
{
	if (json_failed(error))
		log_error("%s", error->text);
	fprintf(stderr, "Try 'ttpd --help'.\n");
	return EXIT_USAGE;
}

static void check_mode(const struct settings *settings, const char *const *given,
		       struct json_error *error)
{
	int modes = !!given[OPT_ID] + !!given[OPT_CONFIG] + !!given[OPT_SLICE];

	if (modes != 1)
		json_fail(error, "give %s of --id, --config and --slice",
			  modes ? "only one" : "one");
	if (given[OPT_ID] && !settings->port_count)
		json_fail(error, "a standalone node needs at least one --port");
	if (!given[OPT_ID] && (settings->port_count || given[OPT_ADDRESS]))
		json_fail(
			error,
			"--port and --address go with --id; other nodes get them from the fabric");
}

/* They override the file. */
static void apply_options(struct settings *settings, const char *const *given,
			  struct json_error *error)
{
	if (given[OPT_ID]) {
		settings->standalone = true;
		settings->id = settings_number("--id", given[OPT_ID], 1, NODE_ID_MAX, error);
	}
	if (given[OPT_ADDRESS])
		settings_set_address(settings, given[OPT_ADDRESS], error);
	if (given[OPT_SLICE] &&
	    (!given[OPT_SLICE][0] ||
	     snprintf(settings->slice_file, PATH_MAX, "%s", given[OPT_SLICE]) >= PATH_MAX))
		json_fail(error, "--slice must be a path");
	if (given[OPT_KEY_FILE] &&
	    (!given[OPT_KEY_FILE][0] ||
	     snprintf(settings->key_file, PATH_MAX, "%s", given[OPT_KEY_FILE]) >= PATH_MAX))
		json_fail(error, "--key-file must be a path");
	if (given[OPT_CONNECTIONS])
		settings->connections = settings_number("--connections", given[OPT_CONNECTIONS], 2,
							CONNECTIONS_MAX, error);
	if (given[OPT_RATE])
		settings->rate_mbps =
			settings_number("--rate-mbps", given[OPT_RATE], 1, RATE_MBPS_MAX, error);
	if (given[OPT_IO])
		settings->io = settings_choice("--io", given[OPT_IO], io_names, error);
	if (given[OPT_WORKERS])
		settings->workers =
			settings_number("--workers", given[OPT_WORKERS], 1, WORKERS_MAX, error);
	if (given[OPT_CPUS])
		cpus_parse(&settings->cpus, "--cpus", given[OPT_CPUS], error);
	settings->busy_poll |= given[OPT_BUSY_POLL] != NULL;
	settings->no_huge_pages |= given[OPT_NO_HUGE_PAGES] != NULL;
	settings->xdp_forwarding |= given[OPT_XDP_FORWARDING] != NULL;
	if (settings->xdp_forwarding && (settings->workers > 1 || settings->io != IO_AUTO))
		json_fail(error, "xdp-forwarding needs one worker, and io at auto; the kernel "
				 "forwards on the core of each queue");
	if (given[OPT_METRICS] && snprintf(settings->metrics, LISTEN_TEXT_MAX, "%s",
					   given[OPT_METRICS]) >= LISTEN_TEXT_MAX)
		json_fail(error, "--metrics must be [HOST:]PORT");
	if (given[OPT_LOG_LEVEL])
		settings->log_level = settings_choice("--log-level", given[OPT_LOG_LEVEL],
						      log_level_names, error);
	if (given[OPT_USER])
		snprintf(settings->user, sizeof(settings->user), "%s", given[OPT_USER]);
	settings->no_sandbox |= !!given[OPT_NO_SANDBOX];
	settings->two_way |= !!given[OPT_TWO_WAY];
	settings->base_only |= !!given[OPT_BASE_ONLY];
}

/* The flag may be repeated, and overrides the file, so it takes a second pass. */
static void apply_quotas(struct settings *settings, struct json_error *error)
{
	optind = 0;
	for (int option;
	     (option = getopt_long(settings->argc, settings->argv, "hV", options, NULL)) != -1;)
		if (option == OPT_QUOTA)
			quotas_set(&settings->quotas, optarg, error);
}

static int add_defaults(struct settings *settings, struct json_error *error)
{
	const char *provided = getenv("STATE_DIRECTORY");
	char local[PATH_MAX];

	if (settings->standalone || settings->slice_file[0])
		return 0;
	if (!settings->state_dir[0])
		snprintf(settings->state_dir, PATH_MAX, "%s",
			 provided ? provided : STATE_DIR_DEFAULT);
	snprintf(local, sizeof(local), "unix:%s/%s", rundir(), MANAGER_NODES_SOCKET);
	return settings->manager_count ? 0 : settings_add_manager(settings, local, error);
}

int settings_from_arguments(struct settings *settings, int argc, char **argv)
{
	const char *given[OPT_COUNT] = { 0 };
	struct json_error error = { 0 };

	settings->argc = argc;
	settings->argv = argv;
	settings->log_level = LOG_LEVEL_INFO;
	settings->workers = 1;
	quotas_init(&settings->quotas);
	optind = 0; /* a reload reads the arguments again */
	for (int option; (option = getopt_long(argc, argv, "hV", options, NULL)) != -1;) {
		if (option == 'h' || option == 'V')
			return fputs(option == 'h' ? help : "ttpd " PACKAGE_VERSION "\n", stdout) <
			       0;
		if (option >= OPT_COUNT)
			return wrong_usage(&error);
		given[option] = optarg ? optarg : "";
		if (option == OPT_PORT)
			settings_add_port(settings, given[option], &error);
	}
	if (optind < argc)
		json_fail(&error, "unexpected argument \"%s\"", argv[optind]);
	check_mode(settings, given, &error);
	if (json_failed(&error))
		return wrong_usage(&error);
	settings->file = given[OPT_CONFIG];
	if (given[OPT_CONFIG] && settings_read_file(settings, given[OPT_CONFIG], &error)) {
		log_error("%s: %s", given[OPT_CONFIG], error.text);
		return EXIT_FAILURE;
	}
	apply_options(settings, given, &error);
	apply_quotas(settings, &error);
	if (json_failed(&error) || add_defaults(settings, &error))
		return wrong_usage(&error);
	if (cpus_check(&settings->cpus, settings->workers, &error)) {
		if (given[OPT_CPUS] || given[OPT_WORKERS])
			return wrong_usage(&error);
		log_error("%s: %s", given[OPT_CONFIG], error.text);
		return EXIT_FAILURE;
	}
	if (!given[OPT_CHECK])
		return GO_ON;
	return node_keys_check(settings) ? EXIT_SUCCESS : EXIT_FAILURE;
}
