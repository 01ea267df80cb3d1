/* The event log. Each event also goes to the log and to the API's event stream. */
#pragma once

#include "fabricmgr/manager.h"

enum severity {
	EVENT_INFO,
	EVENT_WARNING,
};

int events_open(struct manager *manager);
/* Stores what is pending. */
void events_close(struct manager *manager);

/* `kind` is a string constant. */
void events_add(struct manager *manager, enum severity severity, const char *kind,
		const char *subject, const char *format, ...) __attribute__((format(printf, 5, 6)));

/* The operation. */
void events_list(struct manager *manager, struct restconf_call *call, const struct lyd_node *input);
