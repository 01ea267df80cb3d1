#include "ttpd/crew/desk.h"

#include "common/pool.h"
#include "ttpd/crew/meeting.h"
#include "ttpd/crew/post.h"
#include "ttpd/datapath.h"

/* As often as the lead would test a driver. */
#define REFUSALS_INTERVAL (2 * MSEC)

static size_t office_size(unsigned workers)
{
	return sizeof(struct office) + (size_t)workers * workers * sizeof(struct handoff);
}

struct office *office_create(unsigned workers)
{
	struct office *office = memory_reserve(office_size(workers));

	if (office)
		crew_init(&office->crew, workers);
	return office;
}

void office_destroy(struct office *office)
{
	if (!office)
		return;
	crew_destroy(&office->crew);
	memory_release(office, office_size(office->crew.size));
}

void desk_occupy(struct office *office, unsigned number, struct datapath *datapath, int bell)
{
	struct desk *desk = &office->desks[number];

	desk->office = office;
	desk->member = &office->crew.members[number];
	desk->member->bell = bell;
	desk->datapath = datapath;
	datapath->desk = desk;
}

bool desk_begin_turn(struct desk *desk)
{
	if (desk_is_lead(desk))
		meeting_if_due(desk->datapath);
	return post_collect(desk);
}

/*
 * A worker sends first and pays afterwards, by queueing its time behind the others'. It then waits
 * for that time and no longer, so the rate holds, and one that spins cannot starve one that sleeps.
 */
static void pay(struct pacer *pacer, _Atomic uint64_t *paced_until, uint64_t now)
{
	if (likely(!pacer->spent))
		return;
	uint64_t before = atomic_load_explicit(paced_until, memory_order_relaxed), after;

	do
		after = MAX(before, now - PACER_BURST) + pacer->spent;
	while (!atomic_compare_exchange_weak_explicit(paced_until, &before, after,
						      memory_order_relaxed, memory_order_relaxed));
	/* Acknowledgements and probes go while it waits, and must not cost it its place. */
	if (pacer->free_at - pacer->spent <= now)
		pacer->free_at = after;
	pacer->spent = 0;
}

void desk_end_turn(struct desk *desk)
{
	struct ports *ports = &desk->datapath->ports;
	uint64_t now = desk->datapath->now;
	bool tells = !desk_is_lead(desk) && now >= desk->refusals_due;

	for_each_bit(number, ports->open) {
		struct port *port = &ports->port[number];

		pay(&port->pacer, &desk->office->paced_until[number], now);
		/* A driver that refuses frames is the first sign of a cut cable. */
		if (unlikely(port->nic->tx_refused) && tells) {
			post_refusals(desk, (unsigned)number);
			desk->refusals_due = now + REFUSALS_INTERVAL;
		}
	}
	pay(&ports->node_cap, &desk->office->paced_until[PORTS_MAX], now);
	post_dispatch(desk);
}
