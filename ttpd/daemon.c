#include "ttpd/daemon.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "common/seed.h"
#include "common/service.h"
#include "ttpd/claims.h"
#include "ttpd/context/planting.h"
#include "ttpd/context_link.h"
#include "ttpd/control.h"
#include "ttpd/crypto/node_keys.h"
#include "ttpd/discovery.h"
#include "ttpd/health/repairs.h"
#include "ttpd/interfaces.h"
#include "ttpd/lifecycle.h"
#include "ttpd/manager_link.h"
#include "ttpd/mesh/survey.h"
#include "ttpd/privileges/privileges.h"
#include "ttpd/report.h"
#include "ttpd/routing.h"
#include "ttpd/slice_tables.h"
#include "ttpd/stored.h"
#include "ttpd/telemetry/telemetry.h"

/* Gathers the steps of a handshake into one report, and bounds what a neighbour can cause. */
#define REPORT_DELAY (1 * MSEC)

struct installation {
	const struct tables *tables;
	struct endpoint *endpoint;
};

static void install(struct datapath *datapath, void *argument)
{
	const struct installation *installation = argument;

	datapath_install(datapath, installation->tables, installation->endpoint);
}

/* An endpoint lasts as long as the node's id and the shape of its connection table. */
static int choose_endpoint(struct daemon *daemon, const struct tables *tables,
			   struct endpoint **endpoint)
{
	const struct transport_config config = { .id = tables->id,
						 .connections = tables->connections,
						 .two_way = tables->two_way,
						 .base_only = daemon->settings->base_only,
						 .seed = fresh_seed() };
	bool same = tables->id == daemon->tables->id && tables->two_way == daemon->tables->two_way;

	*endpoint = same ? daemon->endpoint : NULL;
	return *endpoint || !tables->id
		       ? 0
		       : workers_create_endpoint(&daemon->workers, endpoint, &config);
}

static void log_place(const struct tables *old, const struct tables *new)
{
	if (new->standalone ||
	    (old->id == new->id && old->is_switch == new->is_switch && !strcmp(old->pod, new->pod)))
		return;
	if (!new->id)
		log_warning("%s is no longer in the fabric, and passes nothing", new->name);
	else if (new->is_switch)
		log_info("%s is switch %u", new->name, new->id);
	else
		log_info("%s is endpoint %u, in %s%s", new->name, new->id,
			 new->pod[0] ? "pod " : "no pod", new->pod);
}

int daemon_apply(struct daemon *daemon, struct json_object *slice, struct json_error *error)
{
	struct tables *old = daemon->tables;
	struct tables *tables = slice_tables(slice, daemon->settings, old, error);
	struct installation installation = { .tables = tables };

	if (!tables)
		return -EINVAL;
	if (node_keys_complete(tables, daemon, error)) {
		tables_free(tables);
		return -EINVAL;
	}

	int err = choose_endpoint(daemon, tables, &installation.endpoint);

	if (err) {
		tables_free(tables);
		return json_fail(error, "cannot start the endpoint: %s", strerror(-err));
	}
	interfaces_keep_only(daemon->interfaces, tables);
	worker_call(daemon->worker, install, &installation);
	if (daemon->endpoint && daemon->endpoint != installation.endpoint)
		endpoint_destroy(daemon->endpoint);
	daemon->endpoint = installation.endpoint;
	daemon->tables = tables;
	json_object_get(slice);
	json_object_put(daemon->slice);
	daemon->slice = slice;
	planting_follow(daemon, old);
	context_link_review(daemon->contexts, old);
	log_place(old, tables);
	node_keys_log_change(old, tables);
	if (tables->address.version)
		netlink_watch_routes(daemon->netlink);
	if (tables->ports != old->ports)
		routing_routes_changed(daemon->routing);
	survey_routes_changed(daemon->survey);
	tables_free(old);
	interfaces_configure(daemon->interfaces);
	return 0;
}

static void log_port(struct daemon *daemon, const char *name, struct json_object *old,
		     struct json_object *row)
{
	const char *state = json_text(row, "state", ""), *reason = json_text(row, "reason", "");
	bool is_fault = !strcmp(state, "down") || !strcmp(state, "miswired") ||
			!strcmp(state, "degraded") || !strcmp(state, "removed");

	if ((strcmp(state, json_text(old, "state", "")) != 0 ||
	     strcmp(reason, json_text(old, "reason", "")) != 0) &&
	    (!old || log_allowed(&daemon->log_limit)))
		log_about(is_fault ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO,
			  &(struct log_topic){ "port-state", name }, "port %s: %s%s%s", name, state,
			  reason[0] ? ": " : "", reason);
}

static void add_removed(struct json_object *changes, struct json_object *old,
			struct json_object *new)
{
	json_object_object_foreach(old, name, row)
		if (row && !json_object_object_get_ex(new, name, NULL))
			json_object_object_add(changes, name, NULL);
}

void daemon_report_now(struct daemon *daemon)
{
	discovery_update(daemon->discovery);

	struct json_object *ports = report_ports(daemon), *changes = json_object_new_object();

	json_object_object_foreach(ports, name, row) {
		struct json_object *old = json_object_object_get(daemon->reported, name);

		if (json_object_equal(old, row))
			continue;
		log_port(daemon, name, old, row);
		json_object_object_add(changes, name, json_object_get(row));
	}
	add_removed(changes, daemon->reported, ports);
	if (daemon->manager && json_object_object_length(changes))
		manager_link_report(daemon->manager, changes);
	json_object_put(changes);
	json_object_put(daemon->reported);
	daemon->reported = ports;
	claims_review(daemon->claims, false);
	repairs_update(daemon);
}

static void on_report(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
	daemon_report_now(context);
}

void daemon_ports_changed(struct daemon *daemon)
{
	if (!evtimer_pending(daemon->report_event, NULL))
		event_after(daemon->report_event, REPORT_DELAY);
}

static void on_news(evutil_socket_t fd, short what UNUSED, void *context)
{
	struct daemon *daemon = context;
	eventfd_t count;

	eventfd_read(fd, &count);
	routing_answer(daemon->routing);
	daemon_ports_changed(daemon);
}

static void on_link(void *context, const struct kernel_link *link, bool removed)
{
	struct daemon *daemon = context;

	interfaces_link_event(daemon->interfaces, link, removed);
	/* The kernel takes IPv4 routes away with their link, and does not say so. */
	routing_routes_changed(daemon->routing);
}

static void on_routes(void *context)
{
	routing_routes_changed(((struct daemon *)context)->routing);
}

static void on_neighbours(void *context)
{
	routing_neighbours_changed(((struct daemon *)context)->routing);
}

static void on_overflow(void *context)
{
	struct daemon *daemon = context;

	log_debug("the kernel has dropped link events; reading all ports again");
	interfaces_refresh(daemon->interfaces);
	routing_routes_changed(daemon->routing);
}

static void on_kernel(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
	static const struct netlink_handlers handlers = { on_link, on_routes, on_neighbours,
							  on_overflow };

	netlink_dispatch(((struct daemon *)context)->netlink, &handlers, context);
}

static void on_signal(evutil_socket_t number, short what UNUSED, void *context)
{
	struct daemon *daemon = context;

	if (number == SIGHUP) {
		lifecycle_reload(daemon);
		return;
	}
	service_stopping();
	repairs_drain_and_exit(daemon);
}

static struct event *watch(struct daemon *daemon, int fd, short what, event_callback_fn callback)
{
	struct event *event =
		event_new(daemon->events, fd, (short)(what | EV_PERSIST), callback, daemon);

	if (event)
		event_add(event, NULL);
	return event;
}

static int start_workers(struct daemon *daemon)
{
	struct workers *workers = &daemon->workers;
	int err = workers_start(workers, daemon->settings->workers, &daemon->settings->cpus,
				daemon->tables, fresh_seed());

	for (unsigned i = 0; !err && i < workers->count; i++) {
		daemon->news_events[i] =
			watch(daemon, worker_news_fd(workers->of[i]), EV_READ, on_news);
		err = daemon->news_events[i] ? 0 : -ENOMEM;
	}
	daemon->worker = workers->of[0];
	return err;
}

static int create_parts(struct daemon *daemon)
{
	static const int signals[] = { SIGTERM, SIGINT, SIGHUP };
	struct json_error error = { 0 };
	int err = netlink_open(&daemon->netlink);

	daemon->events = event_base_new();
	daemon->reported = json_object_new_object();
	daemon->tables = slice_tables(NULL, daemon->settings, NULL, &error);
	if (err || !daemon->events || !daemon->reported || !daemon->tables)
		return err ? err : -ENOMEM;
	err = start_workers(daemon);
	if (err)
		return err;
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
		daemon->signal_events[i] = watch(daemon, signals[i], EV_SIGNAL, on_signal);
		if (!daemon->signal_events[i])
			return -ENOMEM;
	}
	daemon->kernel_event = watch(daemon, netlink_fd(daemon->netlink), EV_READ, on_kernel);
	daemon->report_event = evtimer_new(daemon->events, on_report, daemon);
	daemon->interfaces = interfaces_create(daemon);
	daemon->routing = routing_create(daemon);
	daemon->survey = survey_create(daemon);
	daemon->claims = claims_create(daemon);
	daemon->contexts = context_link_create(daemon);
	if (!daemon->kernel_event || !daemon->report_event || !daemon->interfaces ||
	    !daemon->routing || !daemon->survey || !daemon->claims || !daemon->contexts ||
	    repairs_start(daemon))
		return -ENOMEM;
	daemon->discovery = discovery_create(daemon);
	return daemon->discovery ? 0 : -errno;
}

static void destroy_parts(struct daemon *daemon)
{
	lifecycle_stop(daemon);
	control_close(daemon->control);
	telemetry_stop(daemon);
	manager_link_stop(daemon->manager);
	claims_destroy(daemon->claims);
	context_link_destroy(daemon->contexts);
	discovery_destroy(daemon->discovery);
	repairs_stop(daemon);
	survey_destroy(daemon->survey);
	routing_destroy(daemon->routing);
	interfaces_destroy(daemon->interfaces);
	event_release(daemon->report_event);
	for (size_t i = 0; i < ARRAY_SIZE(daemon->news_events); i++)
		event_release(daemon->news_events[i]);
	event_release(daemon->kernel_event);
	for (size_t i = 0; i < ARRAY_SIZE(daemon->signal_events); i++)
		event_release(daemon->signal_events[i]);
	workers_stop(&daemon->workers);
	if (daemon->endpoint)
		endpoint_destroy(daemon->endpoint);
	hub_destroy(daemon->hub);
	workers_free(&daemon->workers);
	tables_free(daemon->tables);
	json_object_put(daemon->slice);
	json_object_put(daemon->reported);
	if (daemon->events)
		event_base_free(daemon->events);
	netlink_close(daemon->netlink);
}

static int take_first_slice(struct daemon *daemon)
{
	const char *file = daemon->settings->slice_file;
	struct json_error error = { 0 };
	int err = daemon_apply(daemon, NULL, &error);

	if (err)
		log_error("%s", error.text);
	else if (file[0] && (err = stored_apply_file(daemon, file, &error)))
		log_error("%s: %s", file, error.text);
	else if (daemon->settings->manager_count)
		err = stored_restore(daemon);
	if (!err)
		repairs_restore(daemon);
	return err;
}

/* A managed node waits for its ports. Whoever starts a standalone one wants to know now. */
static int check_standalone_ports(const struct daemon *daemon)
{
	for_each_bit(number, daemon->tables->ports)
		if (daemon->interfaces->port[number].nic)
			return 0;
	for_each_bit(number, daemon->tables->ports)
		log_error("port %s: %s", daemon->interfaces->port[number].name,
			  daemon->interfaces->port[number].problem);
	return -ENODEV;
}

static int start(struct daemon *daemon)
{
	int err = create_parts(daemon);

	if (err) {
		log_error("cannot start: %s", strerror(-err));
		return err;
	}
	err = take_first_slice(daemon);
	if (err)
		return err;
	/* The socket's appearance tells scripts that the ports are open. */
	while (daemon->interfaces->waiting) {
		event_base_loop(daemon->events, EVLOOP_ONCE);
		if (event_base_got_break(daemon->events))
			return -EINTR;
	}
	if (daemon->settings->standalone)
		err = check_standalone_ports(daemon);
	if (err)
		return err;
	daemon_report_now(daemon);
	if (daemon->settings->manager_count)
		err = manager_link_start(&daemon->manager, daemon);
	if (!err)
		err = telemetry_start(daemon);
	if (!err)
		err = control_listen(&daemon->control, daemon);
	if (!err)
		err = privileges_settle(daemon->settings);
	return err ? err : lifecycle_start(daemon);
}

int daemon_run(struct settings *settings)
{
	struct daemon daemon = { .settings = settings };
	int err = start(&daemon);

	if (!err) {
		log_info("ready");
		event_base_dispatch(daemon.events);
		log_info("stopping");
	}
	destroy_parts(&daemon);
	if (daemon.restarting)
		return SERVICE_EXIT_RESTART;
	return err && err != -EINTR ? EXIT_FAILURE : EXIT_SUCCESS;
}
