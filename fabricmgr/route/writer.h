/*
 * Prints a slice's message. A change can touch 100,000 rows, so they are printed straight into it,
 * hashed there, and taken back if the node has them already. The model allows no name that needs
 * escaping.
 */
#pragma once

#include <net/if.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* A name padded with zeros, or a zero and an id. Rows are made in memcmp() order. */
struct slice_row {
	uint8_t key[IFNAMSIZ];
	uint64_t hash;
};

struct writer {
	const struct plan *plan;
	const struct fabric_node *node;
	char *text;
	size_t length, room;
	bool failed, keyless;

	const struct slice_row *old, *old_end;
	struct slice_row *rows;
	uint32_t count;
	size_t row_start;
	uint32_t settled; /* rows of peers that have been members since this revision are right */
};

/* False if there is no memory, which sets `failed` for good. */
bool writer_grow(struct writer *w, size_t needed);
/* A row is keyed by `name`, or by `id` if that is NULL. */
void writer_begin_row(struct writer *w, const char *name, uint32_t id);
void writer_end_row(struct writer *w);
/* Deletes the old rows that sort before `row`, or all that are left. */
void writer_delete_before(struct writer *w, const struct slice_row *row);

static inline void put_bytes(struct writer *w, const char *bytes, size_t count)
{
	if (w->length + count >= w->room && !writer_grow(w, count))
		return;
	memcpy(w->text + w->length, bytes, count);
	w->length += count;
}

static inline void put(struct writer *w, const char *text)
{
	put_bytes(w, text, strlen(text));
}

static inline void put_number(struct writer *w, uint64_t number)
{
	char digits[20], *at = digits + sizeof(digits);

	do
		*--at = (char)('0' + number % 10);
	while (number /= 10);
	put_bytes(w, at, (size_t)(digits + sizeof(digits) - at));
}

/* Every value is followed by a comma. The closing bracket replaces the last. */
static inline void close_with(struct writer *w, const char *bracket)
{
	if (!w->failed && w->text[w->length - 1] == ',')
		w->length--;
	put(w, bracket);
	put(w, ",");
}

static inline void put_key(struct writer *w, const char *key)
{
	put(w, "\"");
	put(w, key);
	put(w, "\":");
}

static inline void open_member(struct writer *w, const char *key, const char *bracket)
{
	put_key(w, key);
	put(w, bracket);
}

static inline void put_item(struct writer *w, uint64_t number)
{
	put_number(w, number);
	put(w, ",");
}

static inline void put_uint(struct writer *w, const char *key, uint64_t number)
{
	put_key(w, key);
	put_item(w, number);
}

static inline void put_string(struct writer *w, const char *key, const char *text)
{
	open_member(w, key, "\"");
	put(w, text);
	put(w, "\",");
}

static inline void put_bool(struct writer *w, const char *key, bool flag)
{
	open_member(w, key, flag ? "true," : "false,");
}
