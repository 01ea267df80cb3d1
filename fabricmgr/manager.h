/* The manager's parts. They share one event loop, and this structure to find each other. */
#pragma once

#include "common/clock.h"
#include "fabricmgr/restconf/restconf.h"
#include "fabricmgr/route/slice.h"
#include "fabricmgr/store/store.h"

struct manager {
	struct event_base *base;
	struct ly_ctx *yang;
	struct restconf *api;
	struct store *store;
	struct store_status stored; /* its revision is the running one */

	/* The running configuration. Only config.c replaces it, and only links.c the live routes.
	 */
	struct lyd_node *tree;
	char *links_text; /* the end of its printed form, from the list of links on */
	struct plan plan;
	time_t modified;

	struct events *events;
	struct nodes *nodes;
	struct links *links;
	struct decisions *decisions; /* these three belong to the links */
	struct alarm *alarms;
	struct list jobs;
	struct secrets *secrets;
	struct contexts *contexts;
	struct waiters *waiters;
	struct lifecycle *lifecycle;
	struct leadership *leadership;
};

/* False on a standby, which has no configuration, and none of the parts that need one. */
static inline bool manager_serves(const struct manager *manager)
{
	return manager->plan.fabric;
}

static inline struct timeval timeval_ms(unsigned ms)
{
	return (struct timeval){ .tv_sec = ms / 1000, .tv_usec = ms % 1000 * 1000 };
}

/* Milliseconds since 1970. */
static inline uint64_t wall_clock_ms(void)
{
	return clock_calendar() / MSEC;
}

/* Starts a timer, unless it is running already. */
static inline void timer_ensure(struct event *timer, unsigned ms)
{
	struct timeval delay = timeval_ms(ms);

	if (!evtimer_pending(timer, NULL))
		evtimer_add(timer, &delay);
}
