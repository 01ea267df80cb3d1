/* A link's health in the words and members of docs/manager-protocol.md. */
#pragma once

#include "common/json.h"
#include "ttpd/link/ladder.h"
#include "ttpd/tables.h"
#include "xdp/diagnostics.h"

/* A copy that the worker makes for the control thread. */
struct link_status {
	enum link_condition condition;
	struct health health;
	const char *spare; /* the port that has its place, or NULL */
	uint16_t own_mtu, neighbour_mtu;
};

struct health_text {
	char text[200];
};

extern const char *const fault_names[FAULT_COUNT];

/* The port's state, or NULL where its condition says all. */
const char *describe_state(const struct link_status *status);
/* Empty if there is nothing to say. */
struct health_text describe_reason(const struct link_status *status);
/* `epoch_ms` is what the calendar's clock read when the monotonic one was 0. */
void describe_health(struct json_object *row, const struct link_status *status, uint64_t epoch_ms);
struct json_object *describe_step(const struct step *step, const struct tables *tables,
				  uint64_t epoch_ms);

void describe_arrivals(struct json_object *row, const struct arrivals *arrivals);
/* Adds `nic`, with the counters that both readings have. */
void describe_nic_change(struct json_object *row, const struct nic_errors *before,
			 const struct nic_errors *after);
/* Adds `training` and returns it, or NULL unless the port is up to a ttpd that trains. */
struct json_object *describe_training(struct json_object *row, const struct health *health);
