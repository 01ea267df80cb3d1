#include "lib/context/accord.h"

#include <errno.h>
#include <stdlib.h>

#include "lib/context/claim.h"
#include "lib/context/context.h"

/* How long the root waits for offers that are pending, or that differ, before it takes the hosts.
 */
#define PATIENCE_AT_JOIN (2 * SEC)
#define PATIENCE	 (250 * MSEC)

/* Notes overtake slots. A delivering member's last note must come after its last message. */
static uint8_t note_channel(const struct ttp_context *context)
{
	return context->kind == TTP_CONTEXT_DELIVER ? TTP_CHANNEL_NORMAL : TTP_CHANNEL_URGENT;
}

static struct ttp_address address_of(const struct ttp_context *context, uint32_t place)
{
	struct ttp_address address = context->members[place];

	address.channel = note_channel(context);
	return address;
}

static uint32_t partner_count(const struct ttp_context *context)
{
	return context->place == ROOT ? context->member_count : 1;
}

static void owe_state(struct accord *accord, uint32_t place)
{
	accord->partners[place].owes_state = accord->owes = true;
}

static void owe_state_to_all(struct ttp_context *context)
{
	for (uint32_t place = 0; place < partner_count(context); place++)
		if (place != context->place &&
		    (place == ROOT || context->accord.partners[place].met))
			owe_state(&context->accord, place);
}

static void stop(struct ttp_context *context, uint32_t epoch)
{
	struct accord *accord = &context->accord;

	accord->epoch = epoch;
	accord->stopped = true;
	/* Nobody returns from the join without having started. */
	accord->changing = accord->joined;
	accord->has_followed = false;
	accord->reports = accord->followers = 0;
	accord->decide_at = NEVER;
	for (uint32_t place = 0; place < partner_count(context); place++)
		accord->partners[place].settled = accord->partners[place].owes_settled = false;
	route_stop(context, epoch);
	owe_state_to_all(context);
}

int accord_begin(struct ttp_context *context)
{
	struct accord *accord = &context->accord;

	accord->partners = calloc(partner_count(context), sizeof(*accord->partners));
	if (!accord->partners)
		return -ENOMEM;
	accord->offer.route = ROUTE_PENDING;
	stop(context, 1);
	return 0;
}

static bool same_offer(const struct context_offer *a, const struct context_offer *b)
{
	return a->route == b->route &&
	       (a->route != TTP_ROUTE_SWITCHES ||
		(a->service == b->service && a->generation == b->generation));
}

void accord_offer(struct ttp_context *context, struct context_offer offer)
{
	struct accord *accord = &context->accord;

	if (offer.planes)
		context->state.planes = offer.planes;
	if (same_offer(&offer, &accord->offer) || accord->offer.route == TTP_ROUTE_DIRECT)
		return;
	accord->offer = offer;
	accord->serial++;
	if (accord->stopped && context->place != ROOT)
		owe_state(accord, ROOT);
}

void accord_tree_broken(struct ttp_context *context)
{
	struct accord *accord = &context->accord;

	if (accord->serial == accord->agreed_serial)
		accord_offer(context, (struct context_offer){ .route = TTP_ROUTE_BROKEN });
	stop(context, accord->epoch + 1);
}

/* On the hosts, another reason for having no tree is not worth the slots that are in flight. */
static bool is_outdated(const struct ttp_context *context)
{
	const struct accord *accord = &context->accord;

	return accord->serial != accord->agreed_serial &&
	       (context->state.route == TTP_ROUTE_SWITCHES ||
		accord->offer.route == TTP_ROUTE_SWITCHES);
}

static void start(struct ttp_context *context, const struct note *note)
{
	struct accord *accord = &context->accord;
	struct context_offer offer = note->offer;

	context->state.route = offer.route;
	context->state.first_route = note->first_route;
	context->state.reroutes += accord->joined;
	accord->joined = true;
	accord->stopped = false;
	accord->agreed_serial = note->serial;
	accord->reach = note->reach;
	context->held_up_since = NEVER;
	/* If our offer has changed meanwhile, accord_run() stops again. */
	if (is_outdated(context))
		return;
	offer.first_switch = accord->offer.first_switch;
	if (!window_rewind(&context->window, note->slot))
		context_fail(context, -EBADMSG, ROOT);
	else if (offer.route != TTP_ROUTE_DIRECT)
		route_start(context, &offer, accord->epoch);
}

static struct note state_for(const struct ttp_context *context, uint32_t place)
{
	const struct accord *accord = &context->accord;

	if (context->place != ROOT)
		return (struct note){ .kind = CONTEXT_REPORT,
				      .slot = context->window.have,
				      .serial = accord->serial,
				      .offer = accord->offer };
	return (struct note){ .kind = accord->stopped ? CONTEXT_STOP : CONTEXT_START,
			      .slot = accord->base,
			      .reach = accord->reach,
			      .serial = accord->partners[place].serial,
			      .offer = accord->chosen,
			      .first_route = context->state.first_route };
}

/* Returns false if waiting may give a better answer. */
static bool choose(const struct ttp_context *context, struct context_offer *chosen)
{
	const struct accord *accord = &context->accord;
	bool unanimous = !same_offer(&accord->offer, &accord->spent);

	*chosen = (struct context_offer){ .route = TTP_ROUTE_BROKEN };
	for (uint32_t place = 0; place < context->member_count; place++) {
		const struct context_offer *offer = &accord->partners[place].offer;

		unanimous &=
			offer->route == TTP_ROUTE_SWITCHES && same_offer(offer, &accord->offer);
		if (offer->route == ROUTE_PENDING) {
			chosen->route = TTP_ROUTE_NO_MANAGER;
		} else if (offer->route != TTP_ROUTE_SWITCHES && offer->route != TTP_ROUTE_BROKEN) {
			chosen->route = offer->route;
			return true;
		}
	}
	if (unanimous)
		*chosen = accord->offer;
	return unanimous;
}

static void decide(struct ttp_context *context)
{
	struct accord *accord = &context->accord;

	accord->partners[ROOT].offer = accord->offer;
	accord->partners[ROOT].serial = accord->serial;
	if (accord->decide_at == NEVER)
		accord->decide_at = context->now + (accord->joined ? PATIENCE : PATIENCE_AT_JOIN);
	if (!choose(context, &accord->chosen) && context->now < accord->decide_at)
		return;
	if (accord->chosen.route == TTP_ROUTE_SWITCHES)
		accord->spent = accord->chosen;
	else if (accord->spent.generation && context->claim >= 0)
		claim_renew(context->claim, accord->spent.generation);
	if (!accord->joined)
		context->state.first_route = accord->chosen.route;
	accord->base = accord->reach = context->window.have;
	for (uint32_t place = ROOT + 1; place < context->member_count; place++) {
		uint32_t have = accord->partners[place].have;

		if (slot_before(have, accord->base))
			accord->base = have;
		if (slot_before(accord->reach, have))
			accord->reach = have;
	}

	struct note note = state_for(context, ROOT);

	start(context, &note);
	owe_state_to_all(context);
}

static void part_with(struct ttp_context *context, uint32_t place, struct ending ending)
{
	struct accord *accord = &context->accord;
	struct partner *partner = &accord->partners[place];

	if (partner->gone)
		return;
	partner->gone = true;
	/* Senders do not depend on each other. */
	if (context->kind == TTP_CONTEXT_DELIVER && context->place == ROOT && accord->joined &&
	    ++accord->gone < context->member_count - 1)
		return;
	context_end(context, ending);
	if (context->place == ROOT)
		accord_say_farewell(context);
}

/* Before the root has answered, whoever has its service may be nobody, or an earlier context. */
static void note_failure(struct ttp_context *context, uint32_t place, int error)
{
	bool absent = error == -ECONNREFUSED || error == -EPIPE || error == -ECONNRESET;

	if (absent && !context->accord.partners[place].met)
		owe_state(&context->accord, place);
	else
		part_with(context, place,
			  (struct ending){ .error = error == -ECONNREFUSED ? -EPIPE : error,
					   .culprit = (int)place });
}

static int send_note(struct ttp_context *context, struct ttp_address to, struct note note)
{
	uint8_t bytes[NOTE_BYTES];

	note.member = (uint16_t)context->place;
	note.fingerprint = context->fingerprint;
	note.epoch = context->accord.epoch;
	note_write(bytes, &note);
	return ttp_send(context->endpoint, to, bytes, sizeof(bytes), 0);
}

static void pay(struct ttp_context *context, uint32_t place, bool *owed, struct note note)
{
	int error = send_note(context, address_of(context, place), note);

	*owed = error == -EAGAIN;
	context->accord.owes |= *owed;
	if (error && error != -EAGAIN)
		note_failure(context, place, error);
}

static void pay_all(struct ttp_context *context)
{
	context->accord.owes = false;
	for (uint32_t place = 0; place < partner_count(context); place++) {
		struct partner *partner = &context->accord.partners[place];

		if (partner->owes_state && !partner->gone)
			pay(context, place, &partner->owes_state, state_for(context, place));
		if (partner->owes_settled && !partner->owes_state && !partner->gone)
			pay(context, place, &partner->owes_settled,
			    (struct note){ .kind = CONTEXT_SETTLED });
		if (partner->owes_farewell && !partner->owes_state && !partner->gone)
			pay(context, place, &partner->owes_farewell,
			    (struct note){ .kind = CONTEXT_FAREWELL, .ending = context->ending });
	}
}

void accord_say_farewell(struct ttp_context *context)
{
	struct accord *accord = &context->accord;

	if (accord->has_said_farewell)
		return;
	accord->has_said_farewell = accord->owes = true;
	for (uint32_t place = 0; place < partner_count(context); place++)
		accord->partners[place].owes_farewell = accord->partners[place].met;
}

void accord_slot_back(struct ttp_context *context)
{
	struct accord *accord = &context->accord;

	if (!accord->stopped && !slot_before(context->window.echoed, accord->reach))
		accord->changing = false;
}

/* With no slot to come back, only notes can show that no member has left before its start. */
static void follow(struct ttp_context *context)
{
	struct accord *accord = &context->accord;
	struct window *window = &context->window;

	if (!context->route.running || window_unsent(window) || window->echoed != window->have)
		return;
	if (context->place == ROOT && accord->followers < context->member_count - 1)
		return;
	accord->has_followed = accord->owes = true;
	accord->changing = context->place != ROOT;
	for (uint32_t place = 0; place < partner_count(context); place++)
		accord->partners[place].owes_settled = place != context->place;
}

void accord_run(struct ttp_context *context)
{
	struct accord *accord = &context->accord;

	if (likely(!context->ending.error)) {
		if (unlikely(is_outdated(context)) && !accord->stopped)
			stop(context, accord->epoch + 1);
		if (unlikely(accord->stopped) && context->place == ROOT &&
		    accord->reports == context->member_count - 1)
			decide(context);
		if (unlikely(accord->changing) && !accord->has_followed)
			follow(context);
	}
	if (unlikely(accord->owes))
		pay_all(context);
}

static void hear_report(struct ttp_context *context, const struct note *note)
{
	struct accord *accord = &context->accord;
	struct partner *partner = &accord->partners[note->member];

	if (!accord->stopped && note->epoch == accord->epoch + 1 && !context->ending.error)
		stop(context, note->epoch);
	if (!accord->stopped || note->epoch != accord->epoch)
		return;
	if (!partner->met) {
		partner->met = true;
		partner->owes_farewell = accord->has_said_farewell;
		owe_state(accord, note->member);
	}
	accord->reports += partner->epoch != note->epoch;
	partner->epoch = note->epoch;
	partner->have = note->slot;
	partner->serial = note->serial;
	partner->offer = note->offer;
}

static void hear_settled(struct ttp_context *context, const struct note *note)
{
	struct accord *accord = &context->accord;
	struct partner *partner = &accord->partners[note->member];

	if (accord->stopped || note->epoch != accord->epoch)
		return;
	accord->followers += !partner->settled;
	partner->settled = true;
	accord->changing &= context->place == ROOT;
}

static void hear_root(struct ttp_context *context, const struct note *note)
{
	struct accord *accord = &context->accord;

	accord->partners[ROOT].met = true;
	if (note->kind == CONTEXT_STOP && note->epoch > accord->epoch) {
		stop(context, note->epoch);
	} else if (note->kind == CONTEXT_START && note->epoch == accord->epoch && accord->stopped) {
		accord->partners[ROOT].owes_state = false;
		start(context, note);
	}
}

static void hear_other_definition(struct ttp_context *context, struct ttp_address from,
				  const struct note *note)
{
	int place = context_place_of(context, from);
	struct ending ending = { .error = -EBADE, .culprit = place };

	if (note->kind == CONTEXT_REPORT)
		send_note(context, from,
			  (struct note){ .kind = CONTEXT_FAREWELL,
					 .ending = { .error = -EBADE, .culprit = -1 } });
	if (place >= 0 && !context->accord.joined &&
	    (note->kind == CONTEXT_REPORT || note->ending.error == -EBADE)) {
		context_end(context, ending);
		accord_say_farewell(context);
	}
}

void accord_hear(struct ttp_context *context, struct ttp_address from, const struct note *note)
{
	if (note->fingerprint != context->fingerprint) {
		hear_other_definition(context, from, note);
		return;
	}
	if (note->member >= partner_count(context) || note->member == context->place ||
	    !same_address(from, context->members[note->member]))
		return;
	if (note->kind == CONTEXT_FAREWELL) {
		struct ending ending = note->ending;

		if (ending.culprit >= (int)context->member_count)
			ending.culprit = -1;
		if (context->accord.partners[note->member].met)
			part_with(context, note->member, ending);
	} else if (note->kind == CONTEXT_SETTLED) {
		hear_settled(context, note);
	} else if (context->place != ROOT) {
		hear_root(context, note);
	} else if (note->kind == CONTEXT_REPORT) {
		hear_report(context, note);
	}
}

void accord_sender_gone(struct ttp_context *context, struct ttp_address from, int error)
{
	int place = context_place_of(context, from);

	if (place >= 0 && (uint32_t)place < partner_count(context) &&
	    from.channel == note_channel(context) && context->accord.partners[place].met)
		note_failure(context, (uint32_t)place, error);
}

int accord_awaited(const struct ttp_context *context)
{
	const struct accord *accord = &context->accord;

	for (uint32_t place = ROOT + 1; place < partner_count(context); place++)
		if (accord->stopped ? accord->partners[place].epoch != accord->epoch
				    : !accord->partners[place].settled)
			return (int)place;
	return -1;
}

void accord_tick(struct ttp_context *context)
{
	if (context->place == ROOT || context->accord.partners[ROOT].met)
		return;

	int error = ttp_connect(context->endpoint, address_of(context, ROOT), 0);

	if (error && error != -EAGAIN)
		note_failure(context, ROOT, error);
}
