/* What a node says about its ports. */
#pragma once

#include <uthash.h>

#include "common/json.h"
#include "fabricmgr/health/pairs.h"
#include "fabricmgr/link_test/result.h"
#include "model/fabric.h"

#define REPORT_PORTS_MAX    4096
#define REPORT_TEXT_MAX	    128
#define REPORT_FAULT_MAX    24
#define REPORT_EVIDENCE_MAX 160
/* The last millisecond of the year 9999. */
#define REPORT_TIME_MAX UINT64_C(253402300799999)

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

/* What a port sends, or what it receives. */
struct direction_report {
	int32_t loss_ppm, corrupt_ppm; /* -1 if unmeasured */
	uint32_t slowed_mbps;
	bool avoided, cured, is_protected;
	uint64_t since_ms;
	char fault[REPORT_FAULT_MAX], evidence[REPORT_EVIDENCE_MAX];
	char replaced_by[FABRIC_NAME_MAX + 1];
	char unprotected_because[64];
};

enum nic_figure {
	NIC_FCS_ERRORS,
	NIC_FEC_CORRECTED,
	NIC_FEC_UNCORRECTABLE,
	NIC_RX_POWER, /* these two in thousandths of a dBm */
	NIC_TX_POWER,
	NIC_FIGURE_COUNT,
};

#define NIC_ABSENT INT64_MIN
#define ALL_PPM	   1000000

/* Texts are cleaned and cut to fit. What was not reported is empty or 0. */
struct port_report {
	char name[FABRIC_NAME_MAX + 1];
	enum link_state state;
	char reason[2 * REPORT_TEXT_MAX];
	char mode[16];
	uint32_t kernel_mtu; /* set if its kernel holds it below the fabric's */
	struct {
		char node[FABRIC_NAME_MAX + 1], port[FABRIC_NAME_MAX + 1], role[16];
		uint32_t id;
	} neighbour;
	struct {
		char system[REPORT_TEXT_MAX], chassis[REPORT_TEXT_MAX], port[REPORT_TEXT_MAX];
	} lldp;
	struct direction_report tx, rx;
	uint32_t delay_us, flaps, penalty;
	int64_t nic[NIC_FIGURE_COUNT];
	struct pair_reports pairs;
	struct training_report training;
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
