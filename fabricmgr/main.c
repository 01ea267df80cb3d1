#include <errno.h>
#include <signal.h>
#include <sys/resource.h>

#include "common/groups.h"
#include "common/log.h"
#include "common/no_dumps.h"
#include "common/rundir.h"
#include "common/service.h"
#include "fabricmgr/access/access.h"
#include "fabricmgr/backend.h"
#include "fabricmgr/change.h"
#include "fabricmgr/connection.h"
#include "fabricmgr/events.h"
#include "fabricmgr/leadership.h"
#include "fabricmgr/lifecycle.h"
#include "fabricmgr/nodes.h"
#include "fabricmgr/settings.h"
#include "fabricmgr/telemetry/interfaces.h"
#include "fabricmgr/telemetry/scrape.h"
#include "fabricmgr/waiters.h"
#include "fabricmgr/web/web.h"
#include "model/model.h"

static const int signal_numbers[] = { SIGINT, SIGTERM, SIGHUP };

struct program {
	const struct settings *settings;
	struct manager manager;
	struct tls *tls;
	struct connections *connections;
	struct access *access;
	struct scrapes *scrapes;
	struct event *signals[ARRAY_SIZE(signal_numbers)];
};

/*
 * Signals wait while there is no event loop to take them. Threads begin while they are held, or one
 * of those would catch a signal for a loop that has ended, and a deposed leader would not stop.
 */
static void hold_signals(int how)
{
	sigset_t signals;

	sigemptyset(&signals);
	for (size_t i = 0; i < ARRAY_SIZE(signal_numbers); i++)
		sigaddset(&signals, signal_numbers[i]);
	pthread_sigmask(how, &signals, NULL);
}

static void on_signal(evutil_socket_t number, UNUSED short what, void *base)
{
	/* SIGHUP is lifecycle.c's, and must not end the process before that has started. */
	if (number != SIGHUP)
		event_base_loopbreak(base);
}

static int prepare_process(struct program *program)
{
	struct event_base *base = program->manager.base;
	struct rlimit files;

	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	/* Each node takes a descriptor, and the usual soft limit is 1,024. */
	if (!getrlimit(RLIMIT_NOFILE, &files)) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	for (size_t i = 0; i < ARRAY_SIZE(signal_numbers); i++) {
		program->signals[i] = evsignal_new(base, signal_numbers[i], on_signal, base);
		if (!program->signals[i] || evsignal_add(program->signals[i], NULL))
			return -ENOMEM;
	}
	return 0;
}

/* Starts what needs the store. A standby gets here when it is elected. */
static int lead(void *context)
{
	struct program *program = context;
	struct manager *manager = &program->manager;
	int err = events_open(manager);

	if (!err)
		err = change_load(manager, program->settings->value[FABRIC]);
	if (!err && program->connections)
		connections_invite(program->connections);
	return err;
}

static int start_manager(struct program *program)
{
	struct manager *manager = &program->manager;
	const struct restconf_backend backend = backend_of(manager);

	manager->base = event_base_new();
	manager->yang = model_context();
	if (!manager->base || !manager->yang || prepare_process(program))
		return -ENOMEM;
	interfaces_load_modules(manager->yang);
	manager->api = restconf_new(manager->base, manager->yang, &backend);
	if (!manager->api || nodes_open(manager) || waiters_open(manager))
		return -ENOMEM;
	web_serve(manager->api);
	return leadership_open(manager, program->settings, lead, program);
}

/* The API's socket comes last: whoever sees it may take the manager to be ready. */
static int start(struct program *program)
{
	char *const *settings = program->settings->value;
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
		err = scrapes_open(&program->scrapes, manager, settings[METRICS], program->tls);
	if (!err)
		err = access_open(&program->access, manager->base, manager->api, &access);
	if (err == -ENOMEM)
		log_error("out of memory");
	if (err || !manager_serves(manager))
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

	lifecycle_stop(manager->lifecycle);
	store_drain(manager->store);
	access_close(program->access);
	connections_close(program->connections);
	waiters_close(manager);
	nodes_close(manager);
	restconf_free(manager->api);
	scrapes_close(program->scrapes);
	change_unload(manager);
	events_close(manager);
	leadership_close(manager);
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

/* -ESTALE if this manager has been deposed. */
static int manage(const struct settings *settings, int argc, char **argv)
{
	struct program program = { .settings = settings };
	struct manager *manager = &program.manager;

	hold_signals(SIG_BLOCK);
	int err = start(&program);

	if (!err)
		err = lifecycle_start(&manager->lifecycle, manager->base, settings, argc, argv);
	if (!err) {
		hold_signals(SIG_UNBLOCK);
		err = event_base_dispatch(manager->base);
	}
	if (!err)
		err = leadership_outcome(manager);
	/* Told to stop while it was stepping down. */
	if (err == -ESTALE && event_base_got_break(manager->base))
		err = 0;
	if (err == -ESTALE)
		hold_signals(SIG_BLOCK);
	else
		service_stopping();
	stop(&program);
	return err;
}

static int run(const struct settings *settings, int argc, char **argv)
{
	log_set_level(settings->log_level);
	if (settings->task != TASK_MANAGE)
		return leadership_transfer(settings);
	int err = groups_load();

	if (err)
		return err;
	/* Nothing that a deposed leader knows can be trusted, so it starts from nothing. */
	do
		err = manage(settings, argc, argv);
	while (err == -ESTALE);
	return err;
}

int main(int argc, char **argv)
{
	struct settings settings = { 0 };

	forbid_dumps();
	service_begin();

	int status = settings_from_arguments(&settings, argc, argv);

	if (status < 0)
		status = run(&settings, argc, argv) ? EXIT_FAILURE : EXIT_SUCCESS;
	settings_free(&settings);
	return status;
}
