/* The control thread's state. Its parts each have a file, and share this. */
#pragma once

#include <event2/event.h>

#include "ttpd/netlink.h"
#include "ttpd/settings.h"
#include "ttpd/workers.h"

struct daemon {
	struct settings *settings; /* a reload changes some */
	struct event_base *events;
	struct netlink *netlink;
	struct workers workers;
	struct worker *worker; /* their lead, which has the links' state */
	struct tables *tables;
	struct json_object *slice; /* the full one that the tables come from, or NULL */
	struct endpoint *endpoint; /* only the workers may use it */
	struct hub *hub;	   /* the same; NULL but on a switch */

	struct interfaces *interfaces;
	struct routing *routing;
	struct survey *survey;
	struct repairs *repairs;
	struct discovery *discovery;
	struct manager_link *manager; /* NULL without a manager */
	struct control *control;
	struct claims *claims;
	struct context_link *contexts;
	struct watchdog *watchdog; /* NULL unless systemd asks for one */
	bool settings_outdated, restarting, rereads_keys;
	struct telemetry *telemetry;

	struct event *kernel_event, *news_events[WORKERS_MAX], *report_event, *signal_events[3];
	struct json_object *reported; /* the ports' state, as last logged and sent */
	struct log_limit log_limit;
};

/* Runs until SIGTERM or SIGINT, and returns the exit status. */
int daemon_run(struct settings *settings);

/* Makes the data path enforce a full slice, which is borrowed. On failure nothing changes. */
int daemon_apply(struct daemon *daemon, struct json_object *slice, struct json_error *error);
/* Something about a port may have changed: soon logs that, and tells the manager. */
void daemon_ports_changed(struct daemon *daemon);
/* The same at once. */
void daemon_report_now(struct daemon *daemon);

static inline void event_after(struct event *event, uint64_t delay)
{
	struct timeval time = { (time_t)(delay / SEC), (suseconds_t)(delay % SEC / USEC) };

	event_add(event, &time);
}

/* Unlike event_free(), harmless for NULL. */
static inline void event_release(struct event *event)
{
	if (event)
		event_free(event);
}
