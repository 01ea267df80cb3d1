#include "model/range.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS_MAX 9

struct expansion {
	const char *list;
	int (*visit)(void *context, const char *name);
	void *context;
	struct fabric_error *error;
	unsigned count;
	char name[FABRIC_NAME_MAX + 1];
};

static int malformed(const struct expansion *e, const char *cause)
{
	return fabric_fail(e->error, "\"%.100s\" %s; write it like gpu[01-64,70]", e->list, cause);
}

/* Returns the number's width, or 0 if there is none. */
static int read_number(const char **at, unsigned long *number)
{
	size_t width = strspn(*at, "0123456789");

	if (width > DIGITS_MAX)
		return 0;
	*number = strtoul(*at, NULL, 10);
	*at += width;
	return (int)width;
}

static int expand(struct expansion *e, size_t length, const char *rest);

/* NOLINTNEXTLINE(misc-no-recursion): each level lengthens a bounded name */
static int expand_brackets(struct expansion *e, size_t length, const char *at)
{
	const char *close = strchr(at, ']');
	size_t room = sizeof(e->name) - length;

	if (!close)
		return malformed(e, "lacks a closing bracket");
	while (at++ < close) {
		unsigned long first, last;
		int width = read_number(&at, &first), last_width = width;

		if (!width)
			return malformed(e, "needs numbers in its brackets");
		last = first;
		if (*at == '-') {
			at++;
			last_width = read_number(&at, &last);
		}
		if (!last_width || (*at != ',' && at != close))
			return malformed(e, "needs numbers in its brackets");
		if (last < first)
			return malformed(e, "has a range that runs backwards");
		for (unsigned long number = first; number <= last; number++) {
			size_t added =
				(size_t)snprintf(e->name + length, room, "%0*lu", width, number);
			int err = added < room ? expand(e, length + added, close + 1)
					       : malformed(e, "gives too long a name");

			if (err)
				return err;
		}
	}
	return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): each level lengthens a bounded name */
static int expand(struct expansion *e, size_t length, const char *rest)
{
	size_t plain = strcspn(rest, "[], \t\n");

	if (length + plain > FABRIC_NAME_MAX)
		return malformed(e, "gives too long a name");
	memcpy(e->name + length, rest, plain);
	length += plain;
	if (rest[plain] == '[')
		return expand_brackets(e, length, rest + plain);
	if (rest[plain] == ']')
		return malformed(e, "lacks an opening bracket");
	if (++e->count > RANGE_NAMES_MAX)
		return malformed(e, "gives more than 65536 names");
	e->name[length] = '\0';
	return e->visit(e->context, e->name);
}

static bool separates(char c)
{
	return c == ',' || c == ' ' || c == '\t' || c == '\n';
}

int range_expand(const char *list, int (*visit)(void *context, const char *name), void *context,
		 struct fabric_error *error)
{
	struct expansion e = { .list = list, .visit = visit, .context = context, .error = error };

	for (const char *at = list; *at;) {
		if (separates(*at)) {
			at++;
			continue;
		}
		int err = expand(&e, 0, at);

		if (err)
			return err;
		for (bool inside = false; *at && (inside || !separates(*at)); at++)
			inside = *at == '[' || (inside && *at != ']');
	}
	return e.count ? 0 : malformed(&e, "names no node");
}
