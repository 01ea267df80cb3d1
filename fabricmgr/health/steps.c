#include "fabricmgr/health/steps.h"

#include <errno.h>
#include <stdio.h>

#include "fabricmgr/events.h"
#include "fabricmgr/links.h"

#define STEPS_MAX 1024
/* An older step is given its own time, since the event has that of its arrival. */
#define RECENT_MS 2000

/* "gpu1 VERB the direction REST". */
static const struct wording {
	const char *step, *verb, *rest;
	enum severity severity;
} wordings[] = {
	{ "spare-one-way", "moved", " to a spare", EVENT_WARNING },
	{ "spare-both-ways", "moved", " to a spare", EVENT_WARNING },
	{ "removed", "stopped using", ", with no spare to take its place", EVENT_WARNING },
	{ "kept", "goes on using", "", EVENT_WARNING },
	{ "protected", "protects", " by link retry", EVENT_INFO },
	{ "unprotected", "no longer protects", "", EVENT_INFO },
	{ "slowed", "slowed", "", EVENT_WARNING },
	{ "slow-cured", "keeps", " slow, which cures it", EVENT_INFO },
	{ "slow-undone", "put", " back to full speed, as slowing did not help", EVENT_WARNING },
	{ "held", "holds", " out, because the link flaps", EVENT_WARNING },
	{ "released", "no longer holds", " out", EVENT_INFO },
	{ "returned", "took", " back into use", EVENT_INFO },
};

struct step {
	char name[32], port[FABRIC_NAME_MAX + 1], spare[FABRIC_NAME_MAX + 1], direction[8];
	char evidence[REPORT_EVIDENCE_MAX];
	uint64_t time_ms, rate_mbps;
};

static struct step read_step(struct json_object *row, struct json_error *error)
{
	struct step step;

	report_text(step.name, sizeof(step.name), row, "step", error);
	report_text(step.port, sizeof(step.port), row, "port", error);
	report_text(step.spare, sizeof(step.spare), row, "spare", error);
	report_text(step.direction, sizeof(step.direction), row, "direction", error);
	report_text(step.evidence, sizeof(step.evidence), row, "evidence", error);
	step.time_ms = json_get_uint(row, "time-ms", 0, REPORT_TIME_MAX, 0, error);
	step.rate_mbps = json_get_uint(row, "rate-mbps", 0, UINT32_MAX, 0, error);
	return step;
}

static void name_direction(const struct step *step, const struct fabric_port *port, char *text,
			   size_t size)
{
	const struct fabric_port *sender = strcmp(step->direction, "rx") ? port : port->far;

	if (!strcmp(step->direction, "both"))
		snprintf(text, size, "both directions");
	else
		snprintf(text, size, "%s -> %s", sender->node_name, sender->far->node_name);
}

static void name_time(const struct step *step, char *text, size_t size)
{
	time_t seconds = (time_t)(step->time_ms / 1000);
	struct tm parts = { 0 };

	*text = '\0';
	if (step->time_ms && step->time_ms + RECENT_MS < wall_clock_ms() &&
	    gmtime_r(&seconds, &parts))
		strftime(text, size, "at %FT%TZ, ", &parts);
}

static void announce(struct manager *manager, const struct fabric_port *port,
		     const struct step *step)
{
	const struct fabric_port *spare = fabric_port(port->node, step->spare);
	char direction[LINK_TEXT_MAX], rest[128], when[64];
	/* A newer node may know more steps than we do. */
	struct wording wording = { .verb = step->name, .rest = "", .severity = EVENT_INFO };

	for (size_t i = 0; i < ARRAY_SIZE(wordings); i++)
		if (!strcmp(step->name, wordings[i].step))
			wording = wordings[i];
	if (spare && !strncmp(step->name, "spare-", strlen("spare-")))
		snprintf(rest, sizeof(rest), " to the spare %s", spare->link->name);
	else if (!strcmp(step->name, "slowed"))
		snprintf(rest, sizeof(rest), " to %u Mb/s", (unsigned)step->rate_mbps);
	else
		snprintf(rest, sizeof(rest), "%s", wording.rest);
	name_direction(step, port, direction, sizeof(direction));
	name_time(step, when, sizeof(when));
	events_add(manager, wording.severity, "link-repair", port->link->name,
		   "link %s: %s%s %s %s%s%s%s", port->link->name, when, port->node_name,
		   wording.verb, direction, rest, *step->evidence ? ": " : "", step->evidence);
}

int steps_report(struct manager *manager, const struct node *node, struct json_object *message,
		 struct json_error *error)
{
	struct json_object *steps = json_get(message, "steps", json_type_array, error);
	const struct fabric_node *config = node_config(manager, node);

	if (json_length(steps) > STEPS_MAX)
		return json_fail(error, "more than %d steps in one message", STEPS_MAX);
	for (size_t i = 0; config && i < json_length(steps) && !json_failed(error); i++) {
		struct step step = read_step(json_object_array_get_idx(steps, i), error);
		const struct fabric_port *port = fabric_port(config, step.port);

		if (port && !json_failed(error))
			announce(manager, port, &step);
	}
	return json_failed(error) ? -EINVAL : 0;
}
