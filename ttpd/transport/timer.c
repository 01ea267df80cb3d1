#include "ttpd/transport/timer.h"

void timer_init(struct timer *timer, void (*expire)(struct transport *, struct timer *, uint64_t))
{
	*timer = (struct timer){ .due = NEVER, .expire = expire };
}

/* Joins two heaps, whose roots have no siblings. */
static struct timer *meld(struct timer *a, struct timer *b)
{
	if (!a || !b)
		return a ? a : b;
	struct timer *parent = b->due < a->due ? b : a;
	struct timer *child = parent == a ? b : a;

	child->before = parent;
	child->sibling = parent->child;
	if (parent->child)
		parent->child->before = child;
	parent->child = child;
	return parent;
}

static struct timer *take_first(struct timer **siblings)
{
	struct timer *first = *siblings;

	if (first) {
		*siblings = first->sibling;
		first->sibling = first->before = NULL;
	}
	return first;
}

/* Pairs from the left, then joins from the right: that is what keeps the heap shallow. */
static struct timer *meld_siblings(struct timer *siblings)
{
	struct timer *pairs = NULL, *root = NULL;

	while (siblings) {
		struct timer *first = take_first(&siblings);
		struct timer *pair = meld(first, take_first(&siblings));

		pair->sibling = pairs;
		pairs = pair;
	}
	while (pairs)
		root = meld(root, take_first(&pairs));
	return root;
}

static void unlink_timer(struct timers *timers, struct timer *timer)
{
	if (timer == timers->root)
		timers->root = NULL;
	else if (timer->before->child == timer)
		timer->before->child = timer->sibling;
	else
		timer->before->sibling = timer->sibling;
	if (timer->sibling)
		timer->sibling->before = timer->before;
	timers->root = meld(timers->root, meld_siblings(timer->child));
	timer->child = timer->sibling = timer->before = NULL;
}

void timer_set(struct timers *timers, struct timer *timer, uint64_t due)
{
	if (timer->due != NEVER)
		unlink_timer(timers, timer);
	timer->due = due;
	if (due != NEVER)
		timers->root = meld(timers->root, timer);
}

struct timer *timers_pop(struct timers *timers, uint64_t now)
{
	struct timer *timer = timers->root;

	if (!timer || timer->due > now)
		return NULL;
	timer_set(timers, timer, NEVER);
	return timer;
}
