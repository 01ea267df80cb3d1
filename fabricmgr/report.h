/* What a node says about its ports. */
#pragma once

#include <uthash.h>

#include "common/json.h"
#include "model/fabric.h"

#define REPORT_PORTS_MAX 4096
#define REPORT_TEXT_MAX	 128

/* In the order of the YANG type: of two ends, the later one counts. */
enum link_state {
	LINK_UNKNOWN,
	LINK_UP,
	LINK_STANDBY,
	LINK_DEGRADED,
	LINK_TRAINING,
	LINK_DRAINING,
	LINK_DOWN,
	LINK_REMOVED,
	LINK_DISABLED,
	LINK_MISWIRED,
	LINK_STATE_COUNT,
};

const char *link_state_name(enum link_state state);

/* Texts are cleaned and cut to fit. What was not reported is empty or 0. */
struct port_report {
	char name[FABRIC_NAME_MAX + 1];
	enum link_state state;
	char reason[2 * REPORT_TEXT_MAX];
	char mode[16];
	struct {
		char node[FABRIC_NAME_MAX + 1], port[FABRIC_NAME_MAX + 1], role[16];
		uint32_t id;
	} neighbour;
	struct {
		char system[REPORT_TEXT_MAX], chassis[REPORT_TEXT_MAX], port[REPORT_TEXT_MAX];
	} lldp;
	UT_hash_handle hh;
};

/* Applies one row of a node's "ports" table; a NULL row deletes. Returns 0 or a negative errno. */
int report_apply(struct port_report **reports, const char *port, struct json_object *row,
		 struct json_error *error);
const struct port_report *report_find(const struct port_report *reports, const char *port);
void report_clear(struct port_report **reports);

/* Copies a string member, cleaned and cut to fit. */
void report_text(char *text, size_t size, struct json_object *object, const char *key,
		 struct json_error *error);
