#include "ttpd/health/repairs.h"

#include <errno.h>
#include <stdlib.h>

#include "common/channel.h"
#include "common/clock.h"
#include "ttpd/health/faults.h"
#include "ttpd/health/sensors.h"
#include "ttpd/manager_link.h"

/* Steps that wait for a manager. The oldest gives way. */
#define UNTOLD_MAX 256
/* Longer than a port takes to drain at most, so that only a frozen neighbour meets it. */
#define EXIT_PATIENCE (1500 * MSEC)
#define EXIT_CHECK    (5 * MSEC)
#define CLOCK_STEP_MS 1000

struct repairs {
	struct faults *faults;
	struct sensors *sensors;
	struct json_object *untold;
	struct log_limit log_limit; /* of its own, or changes of state would crowd steps out */
	uint64_t epoch_ms;
	struct event *exit_timer;
	uint64_t exit_at; /* 0 while the daemon is to stay */
};

static void read_calendar(struct repairs *repairs)
{
	uint64_t calendar = clock_calendar();
	uint64_t epoch_ms = (calendar - clock_now()) / MSEC;

	if (MAX(epoch_ms, repairs->epoch_ms) - MIN(epoch_ms, repairs->epoch_ms) > CLOCK_STEP_MS)
		repairs->epoch_ms = epoch_ms;
}

uint64_t repairs_epoch_ms(const struct daemon *daemon)
{
	return daemon->repairs->epoch_ms;
}

static void take_steps(struct datapath *datapath, void *argument)
{
	struct steps *steps = argument;

	steps->count = steps->first = 0;
	while (steps_take(&datapath->ports.steps, &steps->ring[steps->count]) &&
	       ++steps->count < STEPS_MAX)
		;
}

static void note_step(struct daemon *daemon, const struct step *step)
{
	struct repairs *repairs = daemon->repairs;
	struct json_object *row = describe_step(step, daemon->tables, repairs->epoch_ms);
	const char *port = json_text(row, "port", ""), *spare = json_text(row, "spare", "");
	bool is_good = step->kind == STEP_RETURNED || step->kind == STEP_RELEASED;

	if (log_allowed(&repairs->log_limit))
		log_about(is_good ? LOG_LEVEL_INFO : LOG_LEVEL_WARNING,
			  &(struct log_topic){ "link-repair", port }, "port %s: %s%s%s (%s): %s",
			  port, json_text(row, "step", ""), spare[0] ? " to " : "", spare,
			  json_text(row, "direction", ""), json_text(row, "evidence", ""));
	if (json_length(repairs->untold) == UNTOLD_MAX)
		json_object_array_del_idx(repairs->untold, 0, 1);
	json_object_array_add(repairs->untold, row);
}

static void tell_manager(struct daemon *daemon)
{
	struct repairs *repairs = daemon->repairs;

	if (!json_length(repairs->untold) || !daemon->manager ||
	    !manager_link_connected(daemon->manager))
		return;

	struct json_object *message = channel_message("state");

	json_object_object_add(message, "steps", repairs->untold);
	repairs->untold = json_object_new_array();
	manager_link_send(daemon->manager, message);
}

void repairs_update(struct daemon *daemon)
{
	struct repairs *repairs = daemon->repairs;
	struct steps steps;
	struct step step;

	if (daemon->tables->standalone)
		return;
	read_calendar(repairs);
	worker_call(daemon->worker, take_steps, &steps);
	while (steps_take(&steps, &step))
		if (daemon->tables->ports & port_bit(step.port))
			note_step(daemon, &step);
	tell_manager(daemon);
	faults_save(repairs->faults);
	sensors_watch_overruns(repairs->sensors);
}

void repairs_describe(const struct daemon *daemon, unsigned number,
		      const struct link_status *status, struct json_object *row)
{
	if (daemon->tables->port[number].link.expect >= EXPECT_UNMANAGED)
		describe_health(row, status, daemon->repairs->epoch_ms);
	sensors_describe(daemon->repairs->sensors, number, row);

	struct json_object *training = describe_training(row, &status->health);

	if (training)
		sensors_describe_training(daemon->repairs->sensors, number, &status->health,
					  training);
}

static void reset_ports(struct datapath *datapath, void *numbers)
{
	for_each_bit(number, *(uint64_t *)numbers) {
		ports_reset(&datapath->ports, (unsigned)number, datapath->now);
		scout_reset(datapath, (unsigned)number);
	}
}

void repairs_reset_ports(struct daemon *daemon, struct json_object *params,
			 struct json_error *error)
{
	struct json_object *names = json_need(params, "ports", json_type_array, error);
	uint64_t numbers = 0;

	for (size_t i = 0; i < json_length(names); i++) {
		const char *name = json_object_get_string(json_object_array_get_idx(names, i));
		int number = name ? tables_port(daemon->tables, name) : -ENODEV;

		if (number < 0)
			json_fail(error, "this node has no port \"%s\"", name ? name : "");
		else
			numbers |= port_bit((unsigned)number);
	}
	if (json_failed(error))
		return;
	for_each_bit(number, numbers)
		log_info("port %s: reset by the manager", daemon->tables->port[number].name);
	worker_call(daemon->worker, reset_ports, &numbers);
	daemon_report_now(daemon);
}

static void stop_ports(struct datapath *datapath, void *drained)
{
	*(bool *)drained = ports_stop(&datapath->ports);
}

static void on_exit_check(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
	struct daemon *daemon = context;
	bool drained;

	worker_call(daemon->worker, stop_ports, &drained);
	if (drained || clock_now() >= daemon->repairs->exit_at)
		event_base_loopbreak(daemon->events);
	else
		event_after(daemon->repairs->exit_timer, EXIT_CHECK);
}

void repairs_drain_and_exit(struct daemon *daemon)
{
	struct repairs *repairs = daemon->repairs;

	/* Nobody could take another way round a standalone node, or one that does not yet serve. */
	if (repairs->exit_at || daemon->tables->standalone || !daemon->control) {
		event_base_loopbreak(daemon->events);
		return;
	}
	repairs->exit_at = clock_now() + EXIT_PATIENCE;
	on_exit_check(-1, 0, daemon);
}

int repairs_start(struct daemon *daemon)
{
	struct repairs *repairs = daemon->repairs = calloc(1, sizeof(*repairs));

	if (!repairs)
		return -ENOMEM;
	read_calendar(repairs);
	repairs->faults = faults_create(daemon);
	repairs->sensors = sensors_create(daemon);
	repairs->untold = json_object_new_array();
	repairs->exit_timer = evtimer_new(daemon->events, on_exit_check, daemon);
	return repairs->faults && repairs->sensors && repairs->untold && repairs->exit_timer
		       ? 0
		       : -ENOMEM;
}

void repairs_restore(struct daemon *daemon)
{
	/* Only a node with a manager has a state directory. */
	if (daemon->settings->manager_count)
		faults_restore(daemon->repairs->faults);
}

void repairs_stop(struct daemon *daemon)
{
	struct repairs *repairs = daemon->repairs;

	if (!repairs)
		return;
	event_release(repairs->exit_timer);
	json_object_put(repairs->untold);
	sensors_destroy(repairs->sensors);
	faults_destroy(repairs->faults);
	free(repairs);
}
