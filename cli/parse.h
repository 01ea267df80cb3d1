/* Numbers as users type them. Signs, spaces, trailing text and overflow are all refused. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "cli/command.h"

enum quantity {
	QUANTITY_NUMBER, /* 42, 0x2a */
	QUANTITY_SIZE, /* bytes: 64, 64K, 1.5MiB; K, M and G count in 1,024s, kB and MB in 1,000s */
	QUANTITY_RATE, /* bits a second: 500mbit, 500M, 1Gb/s, 1gbps; the unit is required */
	QUANTITY_DURATION, /* nanoseconds: 2, 0.5s, 10ms, 50us, 1m; seconds with no unit */
	QUANTITY_PERCENT,  /* millionths of the whole: 5%, 0.1%; the sign may be left out */
};

#define PERCENT UINT64_C(10000)

bool parse_quantity(enum quantity kind, const char *text, uint64_t *value);

/* Returns CLI_OK, or reports wrong usage of `what` and returns CLI_USAGE. */
int cli_quantity(const struct cli *cli, const char *what, const char *text, enum quantity kind,
		 uint64_t min, uint64_t max, uint64_t *value);
/* The same for an option. *value keeps its default if the option was not given. */
int cli_option_quantity(const struct cli *cli, const char *name, enum quantity kind, uint64_t min,
			uint64_t max, uint64_t *value);

/* Finds `text` in a list that ends with NULL, or reports wrong usage of `what`. */
int cli_choice(const struct cli *cli, const char *what, const char *text,
	       const char *const *choices, unsigned *index);

struct quantity_text {
	char text[32];
};

/* For people: "1.5 MiB", "2.31 Gb/s", "12.4 us". Use it as format_quantity(...).text. */
struct quantity_text format_quantity(enum quantity kind, uint64_t value);
