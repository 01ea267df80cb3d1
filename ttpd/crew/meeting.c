#include "ttpd/crew/meeting.h"

#include "ttpd/crew/post.h"
#include "ttpd/port/protection.h"
#include "ttpd/switch/requeue.h"

/* A port is drained once it has been quiet for much longer than this. */
#define DRAIN_LAG (5 * MSEC)

/* Declares `other`. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a declaration cannot have them */
#define for_each_other(other, lead)                 \
	for (struct desk *other = (lead)->desk + 1; \
	     (other) < (lead)->desk + (lead)->desk->office->crew.size; (other)++)
/* NOLINTEND(bugprone-macro-parentheses) */

static bool leads(const struct datapath *datapath)
{
	return datapath->desk && desk_is_lead(datapath->desk);
}

static void gather_port(struct datapath *lead, struct desk *other, unsigned number)
{
	struct port *to = &lead->ports.port[number], *from = &other->datapath->ports.port[number];
	struct epoch *sum = &to->health.meter.open, *part = &from->health.meter.open;

	for (unsigned counter = 0; counter < PORT_COUNTER_COUNT; counter++) {
		to->counters[counter] += from->counters[counter];
		other->gathered[counter] += from->counters[counter];
		from->counters[counter] = 0;
	}
	sum->frames += part->frames;
	sum->data += part->data;
	sum->data_bytes += part->data_bytes;
	*part = (struct epoch){ 0 };
	to->data_sent += from->data_sent;
	from->data_sent = 0;
	if (from->link.alive)
		lead->ports.stale |= link_alive(&to->link);
	from->link.alive = false;
	if (!to->nic)
		return;
	to->others_wait |= from->queues.total || from->stuck;
	to->nic->gone |= from->nic->gone;
	to->nic->tx_refused += from->nic->tx_refused;
	from->nic->tx_refused = from->refusals = 0;
}

void meeting_begin(struct datapath *datapath)
{
	if (!leads(datapath) || datapath->desk->office->meetings++)
		return;
	crew_halt(datapath->desk->member);
	datapath->desk->office->met_at = datapath->now;
	/* Time must not run backwards for them. */
	for_each_other(other, datapath) other->datapath->now =
		MAX(other->datapath->now, datapath->now);
	for_each_bit(number, datapath->ports.tables ? datapath->ports.tables->ports : 0) {
		datapath->ports.port[number].others_wait = false;
		for_each_other(other, datapath) gather_port(datapath, other, (unsigned)number);
	}
}

static void copy_port(struct port *to, const struct ports *lead, const struct port *from)
{
	to->interface = from->interface;
	to->accepts = from->accepts;
	to->marks = from->marks;
	if (from->holds && (!to->holds || protection_has_room(lead, from)))
		to->allowance = PORT_ALLOWANCE;
	to->holds = from->holds;
	to->condition = from->condition;
	to->health.meter.own.epoch = from->health.meter.own.epoch;
	to->pacer.byte_time = from->pacer.byte_time;
	if (!to->pacer.byte_time)
		to->pacer.free_at = 0;
}

/* The table is large, and little of it changes. */
static void copy_notices(struct notices *to, const struct notices *from)
{
	if (!to->count && !from->count)
		return;
	to->count = from->count;
	for (size_t i = 0; i < ARRAY_SIZE(from->holders); i++) {
		if (to->holders[i].heard_at == from->holders[i].heard_at &&
		    to->holders[i].id == from->holders[i].id &&
		    to->notices[i].count == from->notices[i].count)
			continue;
		to->holders[i] = from->holders[i];
		to->notices[i] = from->notices[i];
	}
}

static void copy_findings(struct datapath *to, const struct datapath *lead)
{
	for_each_bit(number, lead->ports.tables->ports)
		copy_port(&to->ports.port[number], &lead->ports, &lead->ports.port[number]);
	to->ports.outlook = lead->ports.outlook;
	to->ports.instance = lead->ports.instance;
	to->ports.protecting = lead->ports.protecting & to->ports.open;
	to->scout.mesh.ports = lead->scout.mesh.ports;
	to->scout.herald.notice = lead->scout.herald.notice;
	to->scout.herald.replies_until = lead->scout.herald.replies_until;
	if (to->next_ageing != lead->next_ageing)
		path_map_invalidate(&to->paths);
	to->next_ageing = lead->next_ageing;

	/* It never reviews, probes or reports. */
	to->ports.stale = to->ports.news = false;
	to->ports.next_tick = to->ports.next_pulse = to->scout.deadline = NEVER;
}

static void reroute(struct datapath *other, const struct datapath *lead)
{
	copy_notices(&other->scout.notices, &lead->scout.notices);
	requeue(&other->ports, other->now);
}

void meeting_end(struct datapath *datapath)
{
	if (!leads(datapath) || --datapath->desk->office->meetings)
		return;
	struct office *office = datapath->desk->office;

	for_each_other(other, datapath)
	{
		copy_findings(other->datapath, datapath);
		if (!office->routes_changed)
			continue;
		reroute(other->datapath, datapath);
		datapath_routes_changed(other->datapath);
		crew_nudge(datapath->desk->member, other->member->number);
	}
	office->routes_changed = false;
	crew_resume(datapath->desk->member);
}

static bool is_draining(const struct ports *ports)
{
	for_each_bit(number, ports->open)
		if (ports->port[number].health.draining && !ports->port[number].health.flushed)
			return true;
	return false;
}

void meeting_if_due(struct datapath *lead)
{
	const struct mesh *mesh = &lead->scout.mesh;
	uint64_t now = lead->now;

	if ((mesh->ports && now >= MIN(mesh->next_tick, mesh->next_review)) ||
	    (now >= lead->ports.next_pulse && now >= lead->desk->office->met_at + DRAIN_LAG &&
	     is_draining(&lead->ports))) {
		meeting_begin(lead);
		meeting_end(lead);
	}
}

void meeting_routes_changed(struct datapath *datapath)
{
	if (!leads(datapath))
		return;
	meeting_begin(datapath);
	datapath->desk->office->routes_changed = true;
	meeting_end(datapath);
}

static void empty_post(struct desk *desk)
{
	while (post_pending(desk))
		post_collect(desk);
	post_dispatch(desk);
}

void meeting_empty_post(struct datapath *lead)
{
	if (!leads(lead))
		return;
	/* The lead's frames can make notes for the others, and theirs for the lead. */
	empty_post(lead->desk);
	for_each_other(other, lead) empty_post(other);
	empty_post(lead->desk);
	for_each_bit(number, lead->ports.tables ? lead->ports.tables->ports : 0)
		for_each_other(other, lead) gather_port(lead, other, (unsigned)number);
}

void meeting_install(struct datapath *lead)
{
	if (!leads(lead))
		return;
	for_each_other(other, lead)
	{
		struct datapath *datapath = other->datapath;
		const struct tables *old = datapath->ports.tables;

		ports_configure(&datapath->ports, lead->ports.tables, datapath->now);
		copy_findings(datapath, lead);
		reroute(datapath, lead);
		datapath_serve(datapath, old,
			       lead->endpoint ? endpoint_part(lead->endpoint, other->member->number)
					      : NULL);
	}
}

static uint64_t overruns_of(struct datapath *datapath, unsigned number)
{
	uint64_t counters[PORT_COUNTER_COUNT];

	ports_read_counters(&datapath->ports, number, counters);
	return counters[PORT_DROP_RX_RING_FULL] + counters[PORT_DROP_RX_NO_BUFFER] +
	       counters[PORT_DROP_WORKER_BUSY];
}

static uint64_t arrivals_of(struct datapath *datapath, unsigned number)
{
	const struct port *port = &datapath->ports.port[number];

	return port->counters[PORT_RX_FRAMES] + port->counters[PORT_LINK_PROBES_RECEIVED] +
	       port->counters[PORT_FLIT_FRAMES_RECEIVED] - port->unpacked;
}

static uint64_t sum_over_workers(struct datapath *datapath, unsigned port,
				 uint64_t (*count)(struct datapath *datapath, unsigned port))
{
	uint64_t sum = count(datapath, port);

	if (!leads(datapath))
		return sum;
	crew_halt(datapath->desk->member);
	for_each_other(other, datapath) sum += count(other->datapath, port);
	crew_resume(datapath->desk->member);
	return sum;
}

uint64_t meeting_overruns(struct datapath *datapath, unsigned port)
{
	return sum_over_workers(datapath, port, overruns_of);
}

uint64_t meeting_arrivals(struct datapath *datapath, unsigned port)
{
	return sum_over_workers(datapath, port, arrivals_of);
}
