#include "ttpd/link/link.h"

#include <string.h>

#include "common/util.h"

/* Between hellos where nobody is known to listen. */
#define LONELY_MS 1000
/* A standalone node's silent neighbour may have been replaced by a device without hellos. */
#define FORGET_MS 30000
/* Enough for a handshake, and a bound on what a flood of hellos can draw from us. */
#define EXTRA_HELLOS_MAX   4
#define HURRIED_HELLOS_MAX 12
/* A node that has been late by some time may next be late by this many times that. */
#define STALL_MARGIN	 8
#define PATIENCE_MAX_MS	 3000
#define PATIENCE_FADE_MS 20000
/* For the way there and back, and a neighbour that is busy. */
#define ECHO_SLACK_MS 200

static void forget_neighbour(struct link *link)
{
	link->heard = false;
	link->neighbour = (struct hello){ 0 };
	link->missed = link->ticks_without_hello = 0;
	link->muted = false;
}

void link_configure(struct link *link, const struct link_plan *plan, uint32_t instance)
{
	/* A port in no link believes any hello. */
	if (link->guarded && link->plan.expect == EXPECT_NOTHING)
		forget_neighbour(link);
	link->muted &= link->guarded;
	link->plan = *plan;
	link->instance = instance;
	link->hello_wanted = true;
}

void link_set_carrier(struct link *link, bool carrier)
{
	if (link->carrier == carrier)
		return;
	link->carrier = carrier;
	link->hello_wanted = true;
	link->extra_hellos = link->hurried_hellos = link->claim.life_ms = 0;
	forget_neighbour(link);
}

static bool same_news(const struct hello *a, const struct hello *b)
{
	return a->flags == b->flags && a->id == b->id && a->instance == b->instance &&
	       a->heard_instance == b->heard_instance && a->mtu == b->mtu &&
	       !strcmp(a->node, b->node) && !strcmp(a->port, b->port);
}

bool link_hear(struct link *link, const struct hello *hello)
{
	bool news = !link->heard || link->muted || !same_news(&link->neighbour, hello);

	if (hello->instance != link->neighbour.instance || hello->heard_instance != link->instance)
		link->hello_wanted |= news;
	link->heard = true;
	link->neighbour = *hello;
	link->muted = false;
	link->ticks_without_hello = link->claim.life_ms = 0;
	return link_alive(link) || news;
}

static uint64_t silence_ms(const struct link *link, const struct hello *hello)
{
	return (uint64_t)link->plan.misses * MAX(link->plan.hello_ms, hello->interval_ms);
}

/* An overloaded port loses hellos, so other frames count. Anybody can send those, so not for long.
 */
static bool is_silent(const struct link *link)
{
	uint64_t limit = silence_ms(link, &link->neighbour), tick = link->plan.hello_ms;

	return link->heard &&
	       (link->missed * tick >= limit ||
		(link->guarded && link->ticks_without_hello * tick > limit + LINK_GRACE_MS));
}

/* A node without a slice has no id yet, and a standalone one has no name. */
bool link_is_stranger(const struct link *link, const struct hello *hello)
{
	return (hello->id && hello->id != link->plan.id) ||
	       (hello->node[0] && strcmp(hello->node, link->plan.node) != 0) ||
	       strcmp(hello->port, link->plan.port) != 0;
}

static bool is_stranger(const struct link *link)
{
	return link_is_stranger(link, &link->neighbour);
}

unsigned link_echo_ms(const struct link *link, const struct hello *hello)
{
	unsigned more = link_condition(link) == LINK_UP ? LINK_GRACE_MS : 0;

	return (unsigned)MIN(silence_ms(link, hello) + link->plan.hello_ms + ECHO_SLACK_MS + more,
			     UINT32_MAX);
}

bool link_note_claim(struct link *link, const struct hello *hello, bool tagged)
{
	struct claim *claim = &link->claim;

	if ((link->heard && !is_silent(link)) || (claim->life_ms && claim->tagged && !tagged))
		return false;

	bool news = !claim->life_ms || claim->tagged != tagged || !same_news(&claim->hello, hello);

	claim->life_ms = link->plan.misses * MAX(link->plan.hello_ms, LONELY_MS);
	claim->tagged = tagged;
	claim->hello = *hello;
	return news;
}

static unsigned interval_ms(const struct link *link)
{
	bool listened_to = link->heard || link->plan.expect == EXPECT_MANAGED;

	return MAX(link->plan.hello_ms, listened_to ? 0 : LONELY_MS);
}

void link_tick(struct link *link, uint64_t late_ms)
{
	unsigned faded = howmany(link->patience_ms * MIN(link->plan.hello_ms, PATIENCE_FADE_MS),
				 PATIENCE_FADE_MS);

	link->patience_ms =
		MAX(link->patience_ms - faded, MIN(late_ms * STALL_MARGIN, PATIENCE_MAX_MS));
	if (link->heard && !link->alive)
		link->missed++;
	link->alive = false;
	link->extra_hellos = link->hurried_hellos = 0;
	link->ticks_since_hello++;
	link->ticks_without_hello += link->heard;
	link->claim.life_ms -= MIN(link->claim.life_ms, link->plan.hello_ms);
	link->muted = link->guarded && is_silent(link);
	if (!is_silent(link))
		return;
	/* The right neighbour is remembered for good, so that its link stays a last resort. */
	if (link->plan.expect == EXPECT_MANAGED && !is_stranger(link))
		return;
	if (link->plan.expect != EXPECT_ANYONE || link->missed >= FORGET_MS / link->plan.hello_ms)
		forget_neighbour(link);
}

bool link_next_hello(struct link *link, struct hello *hello)
{
	uint8_t flags = (link_accepts(link) ? HELLO_READY : 0) | (is_silent(link) ? HELLO_DEAF : 0);
	unsigned patience_ms = link->leaving ? PATIENCE_MAX_MS : link->patience_ms;
	bool due =
		link->leaving || link->ticks_since_hello * link->plan.hello_ms >= interval_ms(link);
	bool wanted = (link->hello_wanted || flags != link->flags_sent) &&
		      link->extra_hellos < EXTRA_HELLOS_MAX;
	bool hurried = link->hurried && link->hurried_hellos < HURRIED_HELLOS_MAX;

	link->leaving = false;
	if (!link->carrier || !(due || wanted || hurried))
		return false;
	link->hurried_hellos += !due && hurried;
	link->extra_hellos += !due && !hurried;
	link->hurried = false;
	link->ticks_since_hello = 0;
	link->hello_wanted = false;
	link->flags_sent = flags;

	hello->type = HELLO_LINK;
	hello->flags |= flags;
	hello->instance = link->instance;
	hello->heard_instance = link->neighbour.instance;
	hello->interval_ms = (uint16_t)MAX(interval_ms(link), patience_ms / link->plan.misses);
	return true;
}

static enum link_condition health(const struct link *link)
{
	if (is_silent(link))
		return LINK_SILENT;
	return link->neighbour.flags & HELLO_DEAF ? LINK_UNHEARD : LINK_UP;
}

enum link_condition link_condition(const struct link *link)
{
	if (!link->carrier)
		return LINK_NO_CARRIER;
	if (link->paused)
		return LINK_WAITING;
	if (link->plan.expect == EXPECT_NOTHING)
		return LINK_UNPLANNED;
	if (link->plan.expect == EXPECT_UNMANAGED)
		return LINK_UP;
	if (link->plan.expect == EXPECT_ANYONE)
		return health(link);
	if (link->heard && is_stranger(link))
		return LINK_MISWIRED;
	if (!link->heard || link->neighbour.heard_instance != link->instance)
		return LINK_WAITING;
	return link->neighbour.flags & HELLO_READY ? health(link) : LINK_REFUSED;
}

bool link_accepts(const struct link *link)
{
	if (link->plan.expect == EXPECT_MANAGED)
		return link->heard && !is_stranger(link);
	return link->plan.expect != EXPECT_NOTHING;
}
