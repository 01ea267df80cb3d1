#include "lib/libfabric/match.h"

#include <stdlib.h>

/* A message's entry under one shape. */
struct filing {
	struct index_node node;
	struct unexpected *message;
	const struct shape *shape;
	struct filing *next; /* of the same message */
};

void matcher_init(struct matcher *matcher, uint64_t seed)
{
	*matcher = (struct matcher){ 0 };
	index_init(&matcher->posted, seed);
	index_init(&matcher->filings, seed);
	list_init(&matcher->shapeless);
	list_init(&matcher->unexpected);
}

void matcher_destroy(struct matcher *matcher)
{
	index_destroy(&matcher->posted);
	index_destroy(&matcher->filings);
}

static bool fits(const struct pattern *pattern, const struct envelope *envelope)
{
	const struct envelope *wanted = &pattern->envelope;

	return wanted->tagged == envelope->tagged &&
	       !((wanted->tag ^ envelope->tag) & ~pattern->ignore) &&
	       (!wanted->source || wanted->source == envelope->source);
}

static uint64_t key_of(const struct matcher *matcher, const struct shape *shape,
		       const struct envelope *envelope)
{
	uint64_t source = shape->directed ? (uintptr_t)envelope->source : 0;
	uint64_t kind = 2 * (uint64_t)(shape - matcher->shapes) + envelope->tagged;

	return mix64((source << 8 | kind) ^ matcher->posted.seed) ^
	       (envelope->tag & ~shape->ignore);
}

/* Under one shape, or under all for NULL. */
static void unfile(struct matcher *matcher, struct unexpected *message, const struct shape *shape)
{
	for (struct filing **link = &message->filings, *filing; (filing = *link);) {
		if (shape && filing->shape != shape) {
			link = &filing->next;
			continue;
		}
		*link = filing->next;
		index_remove(&matcher->filings, &filing->node);
		free(filing);
	}
}

static struct shape *vacant_shape(struct matcher *matcher)
{
	if (matcher->shape_count < SHAPES_MAX)
		return &matcher->shapes[matcher->shape_count++];
	for (unsigned tried = 0; tried < SHAPES_MAX; tried++) {
		struct shape *shape = &matcher->shapes[matcher->next_victim++ % SHAPES_MAX];

		if (shape->posted)
			continue;
		for (struct list *at = shape->filed; at != &matcher->unexpected; at = at->prev)
			unfile(matcher, container_of(at, struct unexpected, link), shape);
		return shape;
	}
	return NULL;
}

static struct shape *shape_of(struct matcher *matcher, const struct pattern *pattern)
{
	bool directed = pattern->envelope.source;
	struct shape *shape;

	for (shape = matcher->shapes; shape < matcher->shapes + matcher->shape_count; shape++)
		if (shape->ignore == pattern->ignore && shape->directed == directed)
			return shape;
	shape = vacant_shape(matcher);
	if (shape)
		*shape = (struct shape){ pattern->ignore, directed, 0, &matcher->unexpected };
	return shape;
}

void matcher_add_posted(struct matcher *matcher, struct posted *posted)
{
	posted->serial = matcher->serial++;
	posted->shape = shape_of(matcher, &posted->pattern);
	if (unlikely(!posted->shape)) {
		list_append(&matcher->shapeless, &posted->node.link);
		return;
	}
	posted->shape->posted++;
	index_add(&matcher->posted, &posted->node,
		  key_of(matcher, posted->shape, &posted->pattern.envelope));
}

void matcher_remove_posted(struct matcher *matcher, struct posted *posted)
{
	if (unlikely(!posted->shape)) {
		list_remove(&posted->node.link);
		return;
	}
	posted->shape->posted--;
	index_remove(&matcher->posted, &posted->node);
}

static struct posted *oldest_posted(const struct matcher *matcher, const struct shape *shape,
				    const struct envelope *envelope)
{
	uint64_t key = key_of(matcher, shape, envelope);

	for (struct index_node *node = NULL; (node = index_find(&matcher->posted, key, node));) {
		struct posted *posted = container_of(node, struct posted, node);

		if (posted->shape == shape && fits(&posted->pattern, envelope))
			return posted;
	}
	return NULL;
}

static struct posted *older(struct posted *one, struct posted *other)
{
	return !one || (other && other->serial < one->serial) ? other : one;
}

struct posted *matcher_find_posted(struct matcher *matcher, const struct envelope *envelope)
{
	struct posted *found = NULL;

	for (unsigned i = 0; i < matcher->shape_count; i++)
		if (matcher->shapes[i].posted)
			found = older(found, oldest_posted(matcher, &matcher->shapes[i], envelope));
	list_for_each(posted, &matcher->shapeless, struct posted, node.link)
		if (fits(&posted->pattern, envelope))
			return older(found, posted);
	return found;
}

void matcher_add_unexpected(struct matcher *matcher, struct unexpected *message)
{
	message->filings = NULL;
	list_append(&matcher->unexpected, &message->link);
}

void matcher_remove_unexpected(struct matcher *matcher, struct unexpected *message)
{
	for (unsigned i = 0; i < matcher->shape_count; i++)
		if (matcher->shapes[i].filed == &message->link)
			matcher->shapes[i].filed = message->link.prev;
	unfile(matcher, message, NULL);
	list_remove(&message->link);
}

static struct unexpected *oldest_filed(const struct matcher *matcher, const struct shape *shape,
				       const struct pattern *pattern)
{
	uint64_t key = key_of(matcher, shape, &pattern->envelope);

	for (struct index_node *node = NULL; (node = index_find(&matcher->filings, key, node));) {
		struct filing *filing = container_of(node, struct filing, node);

		if (filing->shape == shape && fits(pattern, &filing->message->envelope))
			return filing->message;
	}
	return NULL;
}

static bool file(struct matcher *matcher, struct shape *shape, struct unexpected *message)
{
	struct filing *filing = malloc(sizeof(*filing));

	if (!filing)
		return false;
	*filing = (struct filing){ .message = message, .shape = shape, .next = message->filings };
	message->filings = filing;
	index_add(&matcher->filings, &filing->node, key_of(matcher, shape, &message->envelope));
	shape->filed = &message->link;
	return true;
}

struct unexpected *matcher_find_unexpected(struct matcher *matcher, const struct pattern *pattern)
{
	struct list *all = &matcher->unexpected;

	if (list_empty(all))
		return NULL;
	struct shape *shape = shape_of(matcher, pattern);
	struct unexpected *message = shape ? oldest_filed(matcher, shape, pattern) : NULL;

	if (message)
		return message;
	for (struct list *at = (shape ? shape->filed : all)->next; at != all; at = at->next) {
		message = container_of(at, struct unexpected, link);
		if (fits(pattern, &message->envelope))
			return message;
		/* Without memory it is a plain search from here. */
		if (shape && !file(matcher, shape, message))
			shape = NULL;
	}
	return NULL;
}
