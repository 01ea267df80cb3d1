#include "common/suggest.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "common/util.h"

static bool same(char a, char b)
{
	return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Edits from one to the other, in any letter case. Swapping two neighbours is one edit. */
static unsigned distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
	unsigned cost[SUGGEST_NAME_MAX + 1][SUGGEST_NAME_MAX + 1];

	for (size_t i = 0; i <= a_length; i++) {
		for (size_t j = 0; j <= b_length; j++) {
			unsigned best = (unsigned)MAX(i, j);

			if (i && j) {
				best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
				best = MIN(best, cost[i - 1][j - 1] + !same(a[i - 1], b[j - 1]));
			}
			if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1]))
				best = MIN(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = best;
		}
	}
	return cost[a_length][b_length];
}

void suggest_start(struct suggestion *suggestion, const char *typed)
{
	/* One edit in three letters is still the same word. */
	unsigned too_far = (unsigned)CLAMP((strlen(typed) + 1) / 3, 1, 3) + 1;

	*suggestion = (struct suggestion){ .typed = typed, .distance = too_far };
}

void suggest_consider(struct suggestion *suggestion, const char *candidate)
{
	size_t typed_length = strlen(suggestion->typed), length = strlen(candidate);

	if (!typed_length || typed_length > SUGGEST_NAME_MAX || length > SUGGEST_NAME_MAX)
		return;
	unsigned edits = distance(suggestion->typed, typed_length, candidate, length);

	if (typed_length >= 3 && strncasecmp(suggestion->typed, candidate, typed_length) == 0)
		edits = MIN(edits, 1);
	if (edits >= suggestion->distance)
		return;
	suggestion->distance = edits;
	snprintf(suggestion->text, sizeof(suggestion->text), "; did you mean '%s'?", candidate);
}

const char *suggest_text(const struct suggestion *suggestion)
{
	return suggestion->text;
}
