#include "fabricmgr/route/writer.h"

#include <stdlib.h>

#include "common/bytes.h"
#include "common/util.h"

bool writer_grow(struct writer *w, size_t needed)
{
	size_t room = 2 * (w->room + needed) + 4 * KIB;
	char *text = w->failed ? NULL : realloc(w->text, room);

	w->failed = !text;
	if (text) {
		w->text = text;
		w->room = room;
	}
	return text;
}

static void put_row_key(struct writer *w, const struct slice_row *row)
{
	put(w, "\"");
	if (row->key[0])
		put(w, (const char *)row->key);
	else
		put_number(w, get24(row->key + 1));
	put(w, "\":");
}

void writer_delete_before(struct writer *w, const struct slice_row *row)
{
	for (; w->old < w->old_end && (!row || memcmp(w->old->key, row->key, IFNAMSIZ) < 0);
	     w->old++) {
		put_row_key(w, w->old);
		put(w, "null,");
	}
}

void writer_begin_row(struct writer *w, const char *name, uint32_t id)
{
	struct slice_row *row = &w->rows[w->count];

	*row = (struct slice_row){ 0 };
	if (name)
		memcpy(row->key, name, strnlen(name, IFNAMSIZ - 1));
	else
		put24(row->key + 1, id);
	writer_delete_before(w, row);
	w->row_start = w->length;
	put_row_key(w, row);
	put(w, "{");
}

static uint64_t hash_text(const char *text, size_t length)
{
	uint64_t hash = length, word;

	for (; length >= sizeof(word); text += sizeof(word), length -= sizeof(word)) {
		memcpy(&word, text, sizeof(word));
		hash = mix64(hash) ^ word;
	}
	word = 0;
	memcpy(&word, text, length);
	return mix64(hash) ^ word;
}

void writer_end_row(struct writer *w)
{
	struct slice_row *row = &w->rows[w->count++];

	close_with(w, "}");
	if (w->failed)
		return;
	row->hash = hash_text(w->text + w->row_start, w->length - w->row_start);
	if (w->old == w->old_end || memcmp(w->old->key, row->key, IFNAMSIZ) != 0)
		return;
	if (w->old++->hash == row->hash)
		w->length = w->row_start;
}
