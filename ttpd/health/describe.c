#include "ttpd/health/describe.h"

#include <stdarg.h>
#include <stdio.h>

#include "ttpd/link/retry/flit_frame.h"

const char *const fault_names[FAULT_COUNT] = {
	[FAULT_LOSS] = "loss",
	[FAULT_CORRUPTION] = "corruption",
	[FAULT_LARGE_FRAMES] = "large-frames",
};

static struct health_text __attribute__((format(printf, 1, 2))) say(const char *format, ...)
{
	struct health_text said;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(said.text, sizeof(said.text), format, arguments);
	va_end(arguments);
	return said;
}

static struct health_text in_words(const struct evidence *evidence)
{
	double seconds = evidence->ms / 1000.0;

	if (evidence->fault == FAULT_LARGE_FRAMES && evidence->longest)
		return say("lost all %u full-size probes in %.1f s, while one of %u bytes arrived",
			   evidence->total, seconds, evidence->longest);
	if (evidence->fault == FAULT_LARGE_FRAMES)
		return say("lost %u of %u full-size probes in %.1f s, while small frames arrived",
			   evidence->bad, evidence->total, seconds);
	if (evidence->fault == FAULT_CORRUPTION)
		return say("damaged %u of %u probes in %.1f s", evidence->bad, evidence->total,
			   seconds);
	return say("lost %u of %u frames in %.1f s", evidence->bad, evidence->total, seconds);
}

static struct health_text flaps_in_words(uint32_t flaps, uint32_t penalty)
{
	return say("has gone down %u time%s, and has a penalty of %u", flaps, flaps == 1 ? "" : "s",
		   penalty);
}

static bool is_stopping(const struct health *health)
{
	return health->stopping || health->heard.flags & BULLETIN_STOPPING;
}

static bool is_removed(const struct health *health)
{
	return health->orders.tx == ORDER_REMOVE || health->orders.rx == ORDER_REMOVE ||
	       health->left || health_is_left(health) || health->rx_rung == RUNG_REMOVED ||
	       (health_is_bad(health) &&
		(health->rung == RUNG_REMOVED || health->rung == RUNG_SPARE_BOTH_WAYS));
}

const char *describe_state(const struct link_status *status)
{
	const struct health *health = &status->health;

	if (!health->up)
		return health->orders.drain && status->condition != LINK_MISWIRED ? "disabled"
										  : NULL;
	if (health->draining && !health_is_drained(health))
		return "draining";
	if (health->draining)
		return is_stopping(health) && !health->orders.drain ? "down" : "disabled";
	if (is_removed(health))
		return "removed";
	if (health_in_training(health))
		return "training";
	if (health->verdict.evidence.fault || health_rx_evidence(health)->fault ||
	    health->damping.held || health->orders.tx || health->orders.rx)
		return "degraded";
	return NULL;
}

struct health_text describe_reason(const struct link_status *status)
{
	const struct health *health = &status->health;

	if (!health->up)
		return (struct health_text){ "" };
	if (health->draining && is_stopping(health))
		return say("%s ttpd is stopping", health->stopping ? "this" : "the neighbour's");
	if (health->draining)
		return say("drained by an operator");
	if (health->verdict.evidence.fault)
		return say("outbound, it %s", in_words(&health->verdict.evidence).text);
	if (health_rx_evidence(health)->fault)
		return say("inbound, it %s", in_words(health_rx_evidence(health)).text);
	if (health->damping.held)
		return say("it is flapping");
	if (health_in_training(health))
		return say("waiting for full-size probes to pass");
	if (health->orders.tx || health->orders.rx)
		return say("the manager has it on record as faulty");
	if (health_is_left(health))
		return say("the neighbour has taken it out");
	if (health->measures && status->neighbour_mtu < status->own_mtu)
		return say("the neighbour's MTU is %u and this port's %u, so the link uses %u",
			   status->neighbour_mtu, status->own_mtu, status->neighbour_mtu);
	return (struct health_text){ "" };
}

struct direction_status {
	const struct evidence *evidence;
	const struct rates *rates;
	uint64_t since;
	bool silent, cured;
};

static void add_fault(struct json_object *row, const char *fault, const char *evidence,
		      uint64_t since_ms)
{
	json_set_string(row, "fault", fault);
	json_set_uint(row, "since-ms", since_ms);
	json_set_string(row, "evidence", evidence);
}

static void add_direction(struct json_object *row, const struct health *health,
			  const struct direction_status *direction, uint64_t epoch_ms)
{
	uint64_t failed_ms = epoch_ms + health->failed_at / MSEC;

	if (health->figures.measured) {
		json_set_uint(row, "loss-ppm", direction->rates->loss_ppm);
		json_set_uint(row, "corrupt-ppm", direction->rates->corrupt_ppm);
	}
	/* Signed, since a fault that was restored may be older than the machine's boot. */
	if (direction->evidence->fault)
		add_fault(row, fault_names[direction->evidence->fault],
			  in_words(direction->evidence).text,
			  epoch_ms + (uint64_t)((int64_t)direction->since / (int64_t)MSEC));
	else if (direction->silent)
		add_fault(row, "silence", "no frame arrives, though there is carrier", failed_ms);
	else if (health->damping.held)
		add_fault(row, "flapping",
			  flaps_in_words(health->damping.flaps, health->figures.penalty).text,
			  failed_ms);
	if (direction->cured)
		json_set_bool(row, "cured", true);
}

_Static_assert(FLIT_FRAME_MTU_MIN == 810, "protection_obstacle() names it");

static const char *protection_obstacle(const struct link_status *status)
{
	const struct health *health = &status->health;
	const struct pact *pact = &health->pact;

	if (!pact->wanted || pact->state != PACT_OFF || !health->up)
		return NULL;
	if (status->own_mtu < FLIT_FRAME_MTU_MIN)
		return "the port's MTU is below the 810 that a flit needs";
	if (!pact->heard.present)
		return "the neighbour's ttpd is too old for it";
	return pact->failures ? "its flits did not get through; it will be tried again" : NULL;
}

void describe_health(struct json_object *row, const struct link_status *status, uint64_t epoch_ms)
{
	const struct health *health = &status->health;
	const struct direction_status outbound = {
		&health->verdict.evidence,
		&health->figures.tx,
		health->verdict.since,
		status->condition == LINK_UNHEARD || health->findings.tx.fault == FINDING_SILENCE,
		health->orders.tx && health->verdict.cured,
	};
	const struct direction_status inbound = {
		health_rx_evidence(health),
		&health->figures.rx,
		health->measures ? health->heard_fault_at : health->rx_verdict.since,
		status->condition == LINK_SILENT,
		health->orders.rx && health->rx_verdict.cured,
	};
	struct json_object *tx = json_set_object(row, "tx");

	add_direction(tx, health, &outbound, epoch_ms);
	add_direction(json_set_object(row, "rx"), health, &inbound, epoch_ms);
	if (health->avoided)
		json_set_bool(tx, "avoided", true);
	json_set_string(tx, "replaced-by", status->spare);
	if (pact_sends_flits(&health->pact))
		json_set_bool(tx, "protected", true);
	json_set_string(tx, "unprotected-because", protection_obstacle(status));
	if (health->throttle.rate_mbps)
		json_set_uint(tx, "slowed-mbps", health->throttle.rate_mbps);
	if (health->figures.delay_us)
		json_set_uint(row, "delay-us", health->figures.delay_us);
	json_set_uint(row, "flaps", health->damping.flaps);
	json_set_uint(row, "penalty", health->figures.penalty);
}

void describe_arrivals(struct json_object *row, const struct arrivals *arrivals)
{
	json_set_uint(row, "intact", arrivals->intact);
	json_set_uint(row, "damaged", arrivals->damaged);
	json_set_uint(row, "corrected-words", arrivals->words.corrected);
	json_set_uint(row, "uncorrectable-words", arrivals->words.uncorrectable);
}

/* A driver may clear its counters, as when it resets the NIC. */
static uint64_t growth(uint64_t before, uint64_t after)
{
	return after >= before ? after - before : after;
}

void describe_nic_change(struct json_object *row, const struct nic_errors *before,
			 const struct nic_errors *after)
{
	row = json_set_object(row, "nic");
	json_set_uint(row, "missed", growth(before->missed, after->missed));
	if (after->has_fcs)
		json_set_uint(row, "fcs-errors", growth(before->fcs, after->fcs));
	if (before->has_fec && after->has_fec) {
		json_set_uint(row, "fec-corrected",
			      growth(before->fec_corrected, after->fec_corrected));
		json_set_uint(row, "fec-uncorrectable",
			      growth(before->fec_uncorrectable, after->fec_uncorrectable));
	}
}

struct json_object *describe_training(struct json_object *row, const struct health *health)
{
	const struct training *training = &health->training;

	if (!health->up || !health->measures)
		return NULL;
	row = json_set_object(row, "training");
	json_set_bool(row, "passed", health->trained);
	json_set_uint(row, "size", training->length);
	json_set_uint(row, "sent", training->sent);
	json_set_uint(row, "expected", training_expected(training));
	describe_arrivals(row, &training->arrivals);
	return row;
}

static struct health_text step_evidence(const struct step *step)
{
	if (step->kind == STEP_HELD || step->kind == STEP_RELEASED)
		return flaps_in_words(step->flaps, step->penalty);
	if (step->kind == STEP_RETURNED)
		return say("it passes its probes again");
	if (step->kind == STEP_UNPROTECTED && !step->evidence.fault)
		return say("it has no fault any more");
	if (step->dead)
		return say("it has gone down");
	return step->evidence.fault ? in_words(&step->evidence) : say("the manager has ordered it");
}

struct json_object *describe_step(const struct step *step, const struct tables *tables,
				  uint64_t epoch_ms)
{
	static const char *const kinds[] = {
		[STEP_SPARE_ONE_WAY] = "spare-one-way",
		[STEP_SPARE_BOTH_WAYS] = "spare-both-ways",
		[STEP_REMOVED] = "removed",
		[STEP_KEPT] = "kept",
		[STEP_PROTECTED] = "protected",
		[STEP_UNPROTECTED] = "unprotected",
		[STEP_SLOWED] = "slowed",
		[STEP_SLOW_CURED] = "slow-cured",
		[STEP_SLOW_UNDONE] = "slow-undone",
		[STEP_HELD] = "held",
		[STEP_RELEASED] = "released",
		[STEP_RETURNED] = "returned",
	};
	static const char *const directions[] = {
		[HEADING_OUT] = "tx", [HEADING_IN] = "rx", [HEADING_BOTH] = "both"
	};
	struct json_object *row = json_object_new_object();

	json_set_uint(row, "time-ms", epoch_ms + step->at / MSEC);
	json_set_string(row, "port", tables->port[step->port].name);
	json_set_string(row, "step", kinds[step->kind]);
	json_set_string(row, "direction", directions[step->direction]);
	if (step->kind == STEP_SPARE_ONE_WAY || step->kind == STEP_SPARE_BOTH_WAYS)
		json_set_string(row, "spare", tables->port[step->spare].name);
	if (step->kind == STEP_SLOWED || step->kind == STEP_SLOW_CURED)
		json_set_uint(row, "rate-mbps", step->rate_mbps);
	json_set_string(row, "evidence", step_evidence(step).text);
	return row;
}
