#include "fabricmgr/report.h"

#include <errno.h>
#include <stdio.h>

#include "common/frame.h"
#include "common/util.h"
#include "fabricmgr/output.h"

static const char *const state_names[LINK_STATE_COUNT] = {
	[LINK_UNKNOWN] = "unknown",   [LINK_UP] = "up",
	[LINK_STANDBY] = "standby",   [LINK_DEGRADED] = "degraded",
	[LINK_TRAINING] = "training", [LINK_DRAINING] = "draining",
	[LINK_DOWN] = "down",	      [LINK_REMOVED] = "removed",
	[LINK_DISABLED] = "disabled", [LINK_MISWIRED] = "miswired",
};

const char *link_state_name(enum link_state state)
{
	return state_names[state];
}

/* A newer node may know more states than we do. */
static enum link_state parse_state(const char *name)
{
	for (enum link_state state = 0; state < LINK_STATE_COUNT; state++)
		if (!strcmp(name, state_names[state]))
			return state;
	return LINK_UNKNOWN;
}

void report_text(char *text, size_t size, struct json_object *object, const char *key,
		 struct json_error *error)
{
	snprintf(text, size, "%s", json_get_string(object, key, SIZE_MAX, "", error));
	output_clean(text);
}

#define READ_TEXT(text, object, key) report_text(text, sizeof(text), object, key, error)

/* A figure out of range is no reason to hang up on a node. */
static uint32_t read_figure(struct json_object *object, const char *key, uint32_t max,
			    struct json_error *error)
{
	uint64_t value = json_get_uint(object, key, 0, UINT64_MAX, 0, error);

	return (uint32_t)MIN(value, max);
}

static int32_t read_share(struct json_object *object, const char *key, struct json_error *error)
{
	return json_object_object_get(object, key)
		       ? (int32_t)read_figure(object, key, ALL_PPM, error)
		       : -1;
}

static void read_direction(struct direction_report *report, struct json_object *object,
			   struct json_error *error)
{
	report->loss_ppm = read_share(object, "loss-ppm", error);
	report->corrupt_ppm = read_share(object, "corrupt-ppm", error);
	report->slowed_mbps = read_figure(object, "slowed-mbps", UINT32_MAX, error);
	report->avoided = json_get_bool(object, "avoided", false, error);
	report->cured = json_get_bool(object, "cured", false, error);
	report->is_protected = json_get_bool(object, "protected", false, error);
	report->since_ms = json_get_uint(object, "since-ms", 0, REPORT_TIME_MAX, 0, error);
	READ_TEXT(report->fault, object, "fault");
	READ_TEXT(report->evidence, object, "evidence");
	READ_TEXT(report->replaced_by, object, "replaced-by");
	READ_TEXT(report->unprotected_because, object, "unprotected-because");
}

static void read_health(struct port_report *report, struct json_object *row,
			struct json_error *error)
{
	static const char *const keys[NIC_FIGURE_COUNT] = {
		[NIC_FCS_ERRORS] = "fcs-errors",
		[NIC_FEC_CORRECTED] = "fec-corrected",
		[NIC_FEC_UNCORRECTABLE] = "fec-uncorrectable",
		[NIC_RX_POWER] = "rx-power-mdbm",
		[NIC_TX_POWER] = "tx-power-mdbm",
	};
	struct json_object *nic = json_get(row, "nic", json_type_object, error);

	read_direction(&report->tx, json_get(row, "tx", json_type_object, error), error);
	read_direction(&report->rx, json_get(row, "rx", json_type_object, error), error);
	report->delay_us = read_figure(row, "delay-us", UINT32_MAX, error);
	report->flaps = read_figure(row, "flaps", UINT32_MAX, error);
	report->penalty = read_figure(row, "penalty", UINT32_MAX, error);
	for (int figure = 0; figure < NIC_FIGURE_COUNT; figure++) {
		struct json_object *value = json_object_object_get(nic, keys[figure]);

		report->nic[figure] = json_object_is_type(value, json_type_int)
					      ? json_object_get_int64(value)
					      : NIC_ABSENT;
	}
}

static void read_row(struct port_report *report, struct json_object *row, struct json_error *error)
{
	struct json_object *neighbour = json_get(row, "neighbour", json_type_object, error);
	struct json_object *lldp = json_get(row, "lldp", json_type_object, error);

	report->state = parse_state(json_need_string(row, "state", REPORT_TEXT_MAX, error));
	READ_TEXT(report->reason, row, "reason");
	READ_TEXT(report->mode, row, "mode");
	report->kernel_mtu = read_figure(row, "kernel-mtu", UINT16_MAX, error);
	READ_TEXT(report->neighbour.node, neighbour, "name");
	READ_TEXT(report->neighbour.port, neighbour, "port");
	READ_TEXT(report->neighbour.role, neighbour, "role");
	report->neighbour.id = (uint32_t)json_get_uint(neighbour, "id", 0, NODE_ID_MAX, 0, error);
	READ_TEXT(report->lldp.system, lldp, "system");
	READ_TEXT(report->lldp.chassis, lldp, "chassis");
	READ_TEXT(report->lldp.port, lldp, "port");
	read_health(report, row, error);
	pairs_read(&report->pairs, row, error);
	training_report_read(&report->training, json_get(row, "training", json_type_object, error),
			     error);
}

const struct port_report *report_find(const struct port_report *reports, const char *port)
{
	struct port_report *found;

	HASH_FIND_STR(reports, port, found);
	return found;
}

int report_apply(struct port_report **reports, const char *port, struct json_object *row,
		 struct json_error *error)
{
	char name[FABRIC_NAME_MAX + 1];

	if (!*port || strlen(port) > FABRIC_NAME_MAX)
		return json_fail(error, "a port's name has 1 to %d characters", FABRIC_NAME_MAX);
	snprintf(name, sizeof(name), "%s", port);
	output_clean(name);
	struct port_report *report = (struct port_report *)report_find(*reports, name);

	if (!row && report) {
		HASH_DEL(*reports, report);
		free(report);
	}
	if (!row)
		return 0;
	if (!report) {
		if (HASH_COUNT(*reports) == REPORT_PORTS_MAX)
			return json_fail(error, "more than %d ports", REPORT_PORTS_MAX);
		report = calloc(1, sizeof(*report));
		if (!report)
			return json_fail(error, "out of memory");
		memcpy(report->name, name, sizeof(name));
		HASH_ADD_STR(*reports, name, report);
	}
	read_row(report, row, error);
	return json_failed(error) ? -EINVAL : 0;
}

void report_clear(struct port_report **reports)
{
	struct port_report *report = *reports;

	HASH_CLEAR(hh, *reports);
	while (report) {
		struct port_report *next = report->hh.next;

		free(report);
		report = next;
	}
}
