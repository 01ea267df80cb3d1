/* The matcher, against a search of two lists. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "lib/libfabric/match.h"

#define SLOTS 300

static struct model {
	struct posted posted[SLOTS];
	struct unexpected messages[SLOTS];
	uint64_t posted_at[SLOTS], arrived_at[SLOTS]; /* 0 for a free slot */
} model;

static bool fits(const struct pattern *pattern, const struct envelope *envelope)
{
	return pattern->envelope.tagged == envelope->tagged &&
	       (pattern->envelope.tag | pattern->ignore) == (envelope->tag | pattern->ignore) &&
	       (!pattern->envelope.source || pattern->envelope.source == envelope->source);
}

static void arrive(struct matcher *matcher, struct envelope envelope, size_t slot, uint64_t now)
{
	struct posted *oldest = NULL;

	for (size_t i = 0; i < SLOTS; i++)
		if (model.posted_at[i] && fits(&model.posted[i].pattern, &envelope) &&
		    (!oldest || model.posted_at[i] < model.posted_at[oldest - model.posted]))
			oldest = &model.posted[i];
	assert_ptr_equal(matcher_find_posted(matcher, &envelope), oldest);
	if (oldest) {
		matcher_remove_posted(matcher, oldest);
		model.posted_at[oldest - model.posted] = 0;
	} else if (!model.arrived_at[slot]) {
		model.messages[slot].envelope = envelope;
		model.arrived_at[slot] = now;
		matcher_add_unexpected(matcher, &model.messages[slot]);
	}
}

static void post(struct matcher *matcher, struct pattern pattern, size_t slot, uint64_t now)
{
	struct unexpected *oldest = NULL;

	for (size_t i = 0; i < SLOTS; i++)
		if (model.arrived_at[i] && fits(&pattern, &model.messages[i].envelope) &&
		    (!oldest || model.arrived_at[i] < model.arrived_at[oldest - model.messages]))
			oldest = &model.messages[i];
	assert_ptr_equal(matcher_find_unexpected(matcher, &pattern), oldest);
	if (oldest) {
		matcher_remove_unexpected(matcher, oldest);
		model.arrived_at[oldest - model.messages] = 0;
		return;
	}
	if (model.posted_at[slot])
		matcher_remove_posted(matcher, &model.posted[slot]);
	model.posted[slot].pattern = pattern;
	model.posted_at[slot] = now;
	matcher_add_posted(matcher, &model.posted[slot]);
}

static void test_the_oldest_that_fits_is_found(void **state UNUSED)
{
	static char sources[3];

	/* From few shapes to far more than have a table. */
	for (uint64_t masks = 1; masks <= 64; masks *= 2) {
		struct matcher matcher;
		uint64_t seed = masks;

		model = (struct model){ 0 };
		matcher_init(&matcher, masks);
		for (uint64_t now = 1; now < 12000; now++) {
			uint64_t dice = random_next(&seed);
			struct envelope envelope = { &sources[dice % 3], dice >> 8 & 0xff,
						     dice >> 16 & 15 };
			size_t slot = (dice >> 20) % SLOTS;

			if ((dice >> 40) % 10 < (now / 1000 % 2 ? 8U : 2U)) {
				arrive(&matcher, envelope, slot, now);
				continue;
			}
			envelope.source = dice >> 50 & 1 ? envelope.source : NULL;
			post(&matcher, (struct pattern){ envelope, (dice >> 52) % masks }, slot,
			     now);
		}
		for (size_t i = 0; i < SLOTS; i++)
			if (model.arrived_at[i])
				matcher_remove_unexpected(&matcher, &model.messages[i]);
		assert_int_equal(matcher.filings.count, 0);
		matcher_destroy(&matcher);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(test_the_oldest_that_fits_is_found) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
