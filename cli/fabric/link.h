/* What the commands that show links share. */
#pragma once

#include "cli/command.h"
#include "cli/output.h"

struct short_text {
	char text[80];
};

enum color link_color(const char *state);
/* A direction's figure in frames per million, as a percentage; "-" if it is absent. */
struct short_text link_share(struct json_object *direction, const char *key);
/* The list from the state tree, or NULL once the failure is reported. */
struct json_object *link_get_all(const struct cli *cli);

/* For the result of a test or a training. RESTCONF has its error rates as strings. */
void link_rates_to_numbers(struct json_object *result);
/* One of them with its bounds: "1.2e-03 (9.8e-04 to 1.5e-03)", or "below 3.0e-05". */
struct short_text link_error_rate(struct json_object *direction, const char *name);
