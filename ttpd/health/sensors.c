#include "ttpd/health/sensors.h"

#include <stdlib.h>

#include "ttpd/chore.h"
#include "ttpd/health/describe.h"
#include "ttpd/interfaces.h"

#define FIRST_READING	 (1 * SEC)
#define READING_INTERVAL (10 * SEC)
/* Within the epoch for which the receiver waits before it counts. */
#define OVERRUN_INTERVAL (EPOCH_MIN / 2)

struct nic_reading {
	unsigned ifindex; /* 0: none */
	char name[IFNAMSIZ];
	bool has_fcs;
	uint64_t fcs_errors;
	struct diagnostics diagnostics;
};

struct training_readings {
	uint32_t serial;
	bool over;
	struct nic_errors before, after;
};

struct sensors {
	struct daemon *daemon;
	struct event *reading_timer, *overrun_timer;
	struct chore *reading; /* a transceiver's bus is slow */
	struct nic_reading next[PORTS_MAX], last[PORTS_MAX];
	uint64_t suspected;
	uint32_t overruns[PORTS_MAX];
	struct training_readings trainings[PORTS_MAX];
};

static void read_nics(void *context)
{
	struct sensors *sensors = context;

	for (struct nic_reading *nic = sensors->next; nic < sensors->next + PORTS_MAX; nic++)
		if (nic->ifindex)
			diagnostics_read(&nic->diagnostics, nic->name, nic->ifindex);
}

static void on_read(void *context)
{
	struct sensors *sensors = context;

	chore_finish(sensors->reading);
	sensors->reading = NULL;
	memcpy(sensors->last, sensors->next, sizeof(sensors->last));
}

static void on_reading_due(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
	struct sensors *sensors = context;
	const struct daemon *daemon = sensors->daemon;

	event_after(sensors->reading_timer, READING_INTERVAL);
	if (sensors->reading)
		return;
	for (unsigned number = 0; number < PORTS_MAX; number++) {
		const struct kernel_link *link = &daemon->interfaces->port[number].link;
		struct nic_reading *nic = &sensors->next[number];

		*nic = (struct nic_reading){ .ifindex = link->ifindex,
					     .has_fcs = link->is_hardware || link->fcs_errors,
					     .fcs_errors = link->fcs_errors };
		memcpy(nic->name, link->name, sizeof(nic->name));
	}
	sensors->reading = chore_start(daemon->events, read_nics, on_read, sensors);
}

static void exchange_overruns(struct datapath *datapath, void *argument)
{
	struct sensors *sensors = argument;

	sensors->suspected = 0;
	for_each_bit(number, datapath->ports.open) {
		struct port *port = &datapath->ports.port[number];

		port->rx_overruns = sensors->overruns[number];
		if (port->health.heard.flags & BULLETIN_INQUIRING ||
		    port->health.heard.evidence.fault)
			sensors->suspected |= port_bit(number);
	}
}

static void on_overruns_due(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
	struct sensors *sensors = context;
	const struct daemon *daemon = sensors->daemon;

	for_each_bit(number, sensors->suspected) {
		struct kernel_link link;
		unsigned ifindex = daemon->interfaces->port[number].link.ifindex;

		if (ifindex && !netlink_get_link(daemon->netlink, NULL, ifindex, &link))
			sensors->overruns[number] = (uint32_t)link.rx_overruns;
	}
	sensors_watch_overruns(sensors);
}

void sensors_watch_overruns(struct sensors *sensors)
{
	if (evtimer_pending(sensors->overrun_timer, NULL))
		return;
	worker_call(sensors->daemon->worker, exchange_overruns, sensors);
	if (sensors->suspected)
		event_after(sensors->overrun_timer, OVERRUN_INTERVAL);
}

void sensors_describe(const struct sensors *sensors, unsigned number, struct json_object *row)
{
	const struct nic_reading *nic = &sensors->last[number];
	const struct diagnostics *diagnostics = &nic->diagnostics;

	if (nic->ifindex != sensors->daemon->interfaces->port[number].link.ifindex ||
	    !(nic->has_fcs || diagnostics->has_fec || diagnostics->has_power))
		return;
	row = json_set_object(row, "nic");
	if (nic->has_fcs)
		json_set_uint(row, "fcs-errors", nic->fcs_errors);
	if (diagnostics->has_fec) {
		json_set_uint(row, "fec-corrected", diagnostics->fec_corrected);
		json_set_uint(row, "fec-uncorrectable", diagnostics->fec_uncorrectable);
	}
	if (diagnostics->has_power) {
		json_object_object_add(row, "rx-power-mdbm",
				       json_object_new_int(diagnostics->rx_power_mdbm));
		json_object_object_add(row, "tx-power-mdbm",
				       json_object_new_int(diagnostics->tx_power_mdbm));
	}
}

static struct nic_errors errors_of(const struct kernel_link *link,
				   const struct diagnostics *diagnostics)
{
	return (struct nic_errors){ .has_fcs = link->is_hardware || link->fcs_errors,
				    .has_fec = diagnostics->has_fec,
				    .fcs = link->fcs_errors,
				    .fec_corrected = diagnostics->fec_corrected,
				    .fec_uncorrectable = diagnostics->fec_uncorrectable,
				    .missed = link->rx_overruns };
}

struct nic_errors sensors_read_errors(const struct daemon *daemon, unsigned number)
{
	unsigned ifindex = daemon->interfaces->port[number].link.ifindex;
	struct diagnostics diagnostics = { 0 };
	struct kernel_link link;

	if (!ifindex || netlink_get_link(daemon->netlink, NULL, ifindex, &link))
		return (struct nic_errors){ 0 };
	if (link.is_hardware)
		diagnostics_read_fec(&diagnostics, ifindex);
	return errors_of(&link, &diagnostics);
}

/* A training may be over before this thread hears of it, so it begins with older readings. */
void sensors_describe_training(struct sensors *sensors, unsigned number,
			       const struct health *health, struct json_object *training)
{
	const struct kernel_link *link = &sensors->daemon->interfaces->port[number].link;
	const struct nic_reading *last = &sensors->last[number];
	struct training_readings *readings = &sensors->trainings[number];
	bool known = last->ifindex == link->ifindex;

	if (readings->serial != health->training.serial) {
		*readings = (struct training_readings){
			.serial = health->training.serial,
			.before = errors_of(link, known ? &last->diagnostics
							: &(struct diagnostics){ 0 }),
		};
		if (known)
			readings->before.fcs = MAX(readings->before.fcs, last->fcs_errors);
	}
	if (!readings->over)
		readings->after = sensors_read_errors(sensors->daemon, number);
	readings->over = health_training_is_over(health);
	describe_nic_change(training, &readings->before, &readings->after);
}

struct sensors *sensors_create(struct daemon *daemon)
{
	struct sensors *sensors = calloc(1, sizeof(*sensors));

	if (!sensors)
		return NULL;
	sensors->daemon = daemon;
	sensors->reading_timer = evtimer_new(daemon->events, on_reading_due, sensors);
	sensors->overrun_timer = evtimer_new(daemon->events, on_overruns_due, sensors);
	if (!sensors->reading_timer || !sensors->overrun_timer) {
		sensors_destroy(sensors);
		return NULL;
	}
	event_after(sensors->reading_timer, FIRST_READING);
	return sensors;
}

void sensors_destroy(struct sensors *sensors)
{
	if (!sensors)
		return;
	chore_finish(sensors->reading);
	event_release(sensors->reading_timer);
	event_release(sensors->overrun_timer);
	free(sensors);
}
