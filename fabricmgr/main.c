#include <errno.h>
#include <getopt.h>
#include <signal.h>
#include <sys/resource.h>

#include "common/log.h"
#include "common/rundir.h"
#include "config.h"
#include "fabricmgr/access/access.h"
#include "fabricmgr/backend.h"
#include "fabricmgr/change.h"
#include "fabricmgr/connection.h"
#include "fabricmgr/events.h"
#include "fabricmgr/nodes.h"
#include "fabricmgr/waiters.h"
#include "model/model.h"

#define EXIT_USAGE 2

static const char usage[] =
	"Usage: fabricmgr --state DIR [OPTION]...\n"
	"Keeps a fabric's configuration, computes its routes, and gives each ttpd its slice.\n"
	"\n"
	"  --state DIR                the store; made if it does not exist\n"
	"  --fabric FILE              the first configuration, if the store is empty\n"
	"  --tls DIR                  the manager's credentials, from \"ttpcli cert\"\n"
	"  --node-listen HOST[:PORT]  accept nodes over mutual TLS (port 7420)\n"
	"  --listen HOST:PORT         serve RESTCONF over HTTPS\n"
	"  --users FILE               passwords for HTTPS, from \"ttpcli user\"\n"
	"  --help, --version\n"
	"\n"
	"The Unix sockets are made in $TTP_RUNDIR (default " RUNDIR_DEFAULT ").\n";

enum setting {
	STATE,
	FABRIC,
	TLS_DIR,
	NODE_LISTEN,
	LISTEN,
	USERS,
	SETTING_COUNT,
};

static const struct option options[] = {
	{ "state", required_argument, NULL, STATE },
	{ "fabric", required_argument, NULL, FABRIC },
	{ "tls", required_argument, NULL, TLS_DIR },
	{ "node-listen", required_argument, NULL, NODE_LISTEN },
	{ "listen", required_argument, NULL, LISTEN },
	{ "users", required_argument, NULL, USERS },
	{ "help", no_argument, NULL, 'h' },
	{ "version", no_argument, NULL, 'V' },
	{ 0 },
};

struct program {
	const char *settings[SETTING_COUNT];
	struct manager manager;
	struct tls *tls;
	struct connections *connections;
	struct access *access;
	struct event *signals[3];
};

static _Noreturn void wrong_usage(const char *cause)
{
	if (cause)
		log_error("%s", cause);
	fputs("Try \"fabricmgr --help\".\n", stderr);
	exit(EXIT_USAGE);
}

static void parse_arguments(const char **settings, int argc, char **argv)
{
	for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
		if (option == 'h' || option == 'V') {
			fputs(option == 'h' ? usage : "fabricmgr " PACKAGE_VERSION "\n", stdout);
			exit(EXIT_SUCCESS);
		}
		if (option >= SETTING_COUNT)
			wrong_usage(NULL);
		settings[option] = optarg;
	}
	if (optind < argc)
		wrong_usage("there are no arguments but options; a fabric file follows --fabric");
	if (!settings[STATE])
		wrong_usage("--state DIR is needed: the directory that keeps the configuration");
	if ((settings[NODE_LISTEN] || settings[LISTEN]) && !settings[TLS_DIR])
		wrong_usage(
			"TCP is served only with TLS; give --tls a directory from \"ttpcli cert\"");
}

static void on_signal(evutil_socket_t number, UNUSED short what, void *base)
{
	/* Credentials and passwords are read again when they change, so SIGHUP has nothing to do.
	 */
	if (number != SIGHUP)
		event_base_loopbreak(base);
}

static int prepare_process(struct program *program)
{
	static const int numbers[ARRAY_SIZE(program->signals)] = { SIGINT, SIGTERM, SIGHUP };
	struct event_base *base = program->manager.base;
	struct rlimit files;

	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	/* Each node takes a descriptor, and the usual soft limit is 1,024. */
	if (!getrlimit(RLIMIT_NOFILE, &files)) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		program->signals[i] = evsignal_new(base, numbers[i], on_signal, base);
		if (!program->signals[i] || evsignal_add(program->signals[i], NULL))
			return -ENOMEM;
	}
	return 0;
}

static int start_manager(struct program *program)
{
	struct manager *manager = &program->manager;
	const struct restconf_backend backend = backend_of(manager);

	manager->base = event_base_new();
	manager->yang = model_context();
	if (!manager->base || !manager->yang || prepare_process(program))
		return -ENOMEM;
	manager->api = restconf_new(manager->base, manager->yang, &backend);
	if (!manager->api || nodes_open(manager) || waiters_open(manager))
		return -ENOMEM;
	int err = store_open(&manager->store, manager->base, program->settings[STATE],
			     &manager->stored);

	if (!err)
		err = events_open(manager);
	return err ? err : change_load(manager, program->settings[FABRIC]);
}

/* The API's socket comes last: whoever sees it may take the manager to be ready. */
static int start(struct program *program)
{
	const char *const *settings = program->settings;
	struct manager *manager = &program->manager;
	int err = settings[TLS_DIR] ? tls_open(&program->tls, settings[TLS_DIR]) : 0;
	const struct access_settings access = { .rundir = rundir(),
						.listen = settings[LISTEN],
						.tls = program->tls,
						.users = settings[USERS] };

	if (!err)
		err = start_manager(program);
	if (!err)
		err = connections_open(&program->connections, manager, settings[NODE_LISTEN],
				       program->tls);
	if (!err)
		err = access_open(&program->access, manager->base, manager->api, &access);
	if (err == -ENOMEM)
		log_error("out of memory");
	if (err)
		return err;
	const struct fabric *fabric = manager->plan.fabric;

	events_add(manager, EVENT_INFO, "manager-started", fabric->name,
		   "managing fabric %s at revision %u: %u nodes, %u links, %u pods", fabric->name,
		   manager->stored.revision, fabric->node_count, fabric->link_count,
		   fabric->pod_count);
	return 0;
}

static void stop(struct program *program)
{
	struct manager *manager = &program->manager;

	store_drain(manager->store);
	access_close(program->access);
	connections_close(program->connections);
	waiters_close(manager);
	nodes_close(manager);
	restconf_free(manager->api);
	change_unload(manager);
	events_close(manager);
	store_close(manager->store);
	for (size_t i = 0; i < ARRAY_SIZE(program->signals); i++)
		if (program->signals[i])
			event_free(program->signals[i]);
	if (manager->base)
		event_base_free(manager->base);
	if (program->tls)
		tls_close(program->tls);
	ly_ctx_destroy(manager->yang);
}

int main(int argc, char **argv)
{
	struct program program = { 0 };

	parse_arguments(program.settings, argc, argv);
	int err = start(&program);

	if (!err)
		err = event_base_dispatch(program.manager.base);
	stop(&program);
	return err ? EXIT_FAILURE : EXIT_SUCCESS;
}
