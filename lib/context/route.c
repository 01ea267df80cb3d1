#include "lib/context/route.h"

#include <errno.h>

#include "lib/context/context.h"
#include "lib/context/words.h"

/* The junction's sides are the member itself, its children, and its parent. */
#define OWN_SIDE 0U

static uint32_t parent_side(const struct route *route)
{
	return route->child_count + 1;
}

static uint32_t place_at(const struct ttp_context *context, uint32_t side)
{
	return side == parent_side(&context->route) ? (context->place - 1) / ROUTE_CHILDREN
						    : context->place * ROUTE_CHILDREN + side;
}

static uint32_t last_side(const struct ttp_context *context)
{
	return parent_side(&context->route) - (context->place == ROOT);
}

int route_init(struct ttp_context *context)
{
	struct route *route = &context->route;
	uint32_t first_child = context->place * ROUTE_CHILDREN + 1;

	if (first_child >= context->member_count || context->kind == TTP_CONTEXT_DELIVER)
		return 0;
	route->child_count = MIN(context->member_count - first_child, ROUTE_CHILDREN);
	return junction_init(&route->junction, route->child_count + 1, context->id,
			     context->place == ROOT);
}

void route_stop(struct ttp_context *context, uint32_t epoch)
{
	struct route *route = &context->route;

	route->running = route->on_switches = route->blocked = false;
	route->generation = epoch;
	if (route->child_count)
		junction_reset(&route->junction, epoch);
}

void route_start(struct ttp_context *context, const struct context_offer *offer, uint32_t epoch)
{
	struct route *route = &context->route;

	route->running = true;
	route->on_switches = offer->route == TTP_ROUTE_SWITCHES;
	route->generation = route->on_switches ? offer->generation : epoch;
	if (route->on_switches)
		route->uplink = (struct ttp_address){ .node = offer->first_switch,
						      .service = offer->service };
	else if (context->place != ROOT)
		route->uplink = context->members[place_at(context, parent_side(route))];
	route_tick(context);
}

static struct ttp_address address_at(const struct ttp_context *context, uint32_t side)
{
	return side == parent_side(&context->route) ? context->route.uplink
						    : context->members[place_at(context, side)];
}

/* Returns whether the call had succeeded. */
static bool check(struct ttp_context *context, uint32_t side, int error)
{
	struct route *route = &context->route;

	if (!error || error == -EAGAIN)
		return !error;
	if (route->on_switches) {
		accord_tree_broken(context);
	} else {
		route->lost_sides |= 1U << side;
		context_end(context,
			    (struct ending){ .error = error == -ECONNREFUSED ? -EPIPE : error,
					     .culprit = (int)place_at(context, side) });
	}
	return false;
}

void route_tick(struct ttp_context *context)
{
	struct route *route = &context->route;
	uint32_t side = route->on_switches ? parent_side(route) : OWN_SIDE + 1;
	uint32_t last = route->on_switches ? side : last_side(context);

	for (; side <= last && route->running; side++)
		if (!(route->lost_sides & 1U << side))
			check(context, side,
			      ttp_connect(context->endpoint, address_at(context, side), 0));
}

int route_send(struct ttp_context *context, struct ttp_address to, const struct slot *slot)
{
	memcpy(slot_write_header(context->outgoing, &slot->header), slot->data, slot->length);

	int error =
		ttp_send(context->endpoint, to, context->outgoing, SLOT_HEADER + slot->length, 0);

	context->route.blocked |= error == -EAGAIN;
	return error;
}

/* What is for a member that has gone counts as sent: its siblings may still need what follows. */
static bool send_to(struct ttp_context *context, uint32_t side, const struct slot *slot)
{
	return context->route.lost_sides & 1U << side ||
	       check(context, side, route_send(context, address_at(context, side), slot)) ||
	       context->route.lost_sides & 1U << side;
}

static void take_result(struct ttp_context *context, const struct slot *slot)
{
	int error = window_return(&context->window, slot, context->member_count);

	if (error == -EBADMSG && context->route.on_switches)
		accord_tree_broken(context);
	else if (error)
		context_fail(context, error, -1);
	else if (unlikely(context->accord.changing))
		accord_slot_back(context);
}

static void feed_junction(struct ttp_context *context, uint32_t side, const struct slot *slot)
{
	struct route *route = &context->route;
	uint8_t *data = junction_expect(&route->junction, side, &slot->header, slot->length);

	if (!data) {
		context_fail(context, -EBADMSG, (int)place_at(context, side));
		return;
	}
	memcpy(data, slot->data, slot->length);
	junction_accept(&route->junction, side, &route->tally);
}

static bool uses_junction(const struct route *route)
{
	return route->child_count && !route->on_switches;
}

bool route_holds_back(const struct ttp_context *context)
{
	const struct window *window = &context->window;

	/* The root of a copy must have heard that its children have room. */
	return window->sent != window->next ||
	       (context->kind == TTP_CONTEXT_COPY && uses_junction(&context->route) &&
		window->have != window->next);
}

void route_receive(struct ttp_context *context, struct ttp_address from, struct slot *slot)
{
	struct route *route = &context->route;
	bool from_above = route->running && same_address(from, route->uplink);

	if (slot->header.generation != route->generation)
		return;
	if (uses_junction(route)) {
		for (uint32_t side = OWN_SIDE + 1; side <= last_side(context); side++)
			if (same_address(from, context->members[place_at(context, side)]))
				feed_junction(context, side, slot);
	} else if (from_above) {
		if (slot->header.flags & SLOT_WORDS && !slot->header.fault)
			slot->header.fault = words_check(slot, context->id, &route->tally.words);
		take_result(context, slot);
	}
}

void route_sender_gone(struct ttp_context *context, struct ttp_address from)
{
	if (context->route.on_switches && same_address(from, context->route.uplink))
		accord_tree_broken(context);
}

static void send_own(struct ttp_context *context)
{
	struct route *route = &context->route;
	struct slot *slot;

	while (route->running && (slot = window_unsent(&context->window))) {
		slot->header.generation = route->generation;
		if (uses_junction(route))
			feed_junction(context, OWN_SIDE, slot);
		else if (!send_to(context, parent_side(route), slot))
			return;
		context->window.sent++;
	}
}

/* The member gets a result last, so that it never leaves with one that its children lack. */
static void empty_junction(struct ttp_context *context)
{
	struct route *route = &context->route;
	struct junction *junction = &route->junction;
	uint32_t passed_on = junction->sides[parent_side(route)].in;

	for (uint32_t side = OWN_SIDE + 1; side <= last_side(context); side++) {
		while (junction_has_next(junction, side)) {
			struct slot slot = junction_next(junction, side);

			if (!send_to(context, side, &slot))
				break;
			junction_sent(junction, side);
		}
		if (side != parent_side(route) && slot_before(junction->sides[side].out, passed_on))
			passed_on = junction->sides[side].out;
	}
	while (junction->sides[OWN_SIDE].out != passed_on && route->running) {
		struct slot slot = junction_next(junction, OWN_SIDE);

		take_result(context, &slot);
		junction_sent(junction, OWN_SIDE);
	}
}

void route_run(struct ttp_context *context)
{
	struct route *route = &context->route;

	route->blocked = false;
	do {
		send_own(context);
		if (!route->running || !uses_junction(route))
			return;
		empty_junction(context);
	} while (route->running && window_unsent(&context->window));
}
