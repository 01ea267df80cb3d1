/*
 * What ttpcli prints. Results go to standard output, and all else to standard error. Control
 * characters in the formatted text are escaped, so a name from outside cannot drive the terminal.
 */
#pragma once

#include <json-c/json.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>

#define PRINTF_LIKE(at) __attribute__((format(printf, at, (at) + 1)))

enum color {
	COLOR_NONE,
	COLOR_GOOD,
	COLOR_WARNING,
	COLOR_BAD,
	COLOR_DIM,
	COLOR_BOLD,
};

/* Each prints one line. cli_error() returns CLI_FAILED. */
int cli_error(const char *format, ...) PRINTF_LIKE(1);
void cli_verror(const char *format, va_list args) __attribute__((format(printf, 1, 0)));
void cli_warning(const char *format, ...) PRINTF_LIKE(1);
/* Says how things go, on standard error. */
void cli_note(const char *format, ...) PRINTF_LIKE(1);
/* A line of the result, on standard output. */
void cli_print(const char *format, ...) PRINTF_LIKE(1);
void cli_print_color(enum color color, const char *format, ...) PRINTF_LIKE(2);

/* Prints indented JSON, and frees it. NULL is taken for lack of memory. Returns the exit status. */
int cli_print_json(struct json_object *json);
/* A JSON number that prints with this many decimals. */
struct json_object *cli_json_decimal(double value, int decimals);

/* True on a terminal, unless NO_COLOR is set or TERM is dumb. */
bool output_has_color(FILE *stream);
const char *output_color_sequence(enum color color);
/* Formats and escapes. The caller frees the result, which is NULL without memory. */
char *output_vformat(const char *format, va_list args) __attribute__((format(printf, 1, 0)));
