#include "fabricmgr/store/etcd/content.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/util.h"
#include "fabricmgr/store/gzip.h"

#define PAGE_EVENTS 256

struct key {
	char text[ETCD_KEY_MAX];
};

/* Padded, so that the order of keys is that of their numbers. */
static struct key numbered(const char *folder, uint32_t number)
{
	struct key key;

	snprintf(key.text, sizeof(key.text), "%s%010u", folder, number);
	return key;
}

static uint32_t number_of(const struct pair *pair)
{
	return (uint32_t)strtoul(strrchr(pair->key, '/') + 1, NULL, 10);
}

static struct key record_key(const char *name)
{
	struct key key;

	snprintf(key.text, sizeof(key.text), KEY_RECORDS "%s", name);
	return key;
}

const char *content_error(int err)
{
	return err == -ENOMEM ? "out of memory"
			      : "the store in etcd is damaged; restore it from a backup";
}

static int read_text(const struct mirror *mirror, const char *key, char **text)
{
	const struct pair *pair = mirror_find(mirror, key);

	*text = NULL;
	return pair ? replica_text(mirror, pair, text) : -ENOENT;
}

static int read_json(const struct mirror *mirror, const struct pair *pair, enum json_type type,
		     struct json_object **value)
{
	char *text;
	int err = replica_text(mirror, pair, &text);

	*value = NULL;
	if (err)
		return err;
	*value = json_tokener_parse(text);
	free(text);
	return json_object_is_type(*value, type) ? 0 : -EBADMSG;
}

int content_config(const struct mirror *mirror, uint32_t revision, char **config)
{
	return read_text(mirror, numbered(KEY_CONFIGS, revision).text, config);
}

int content_get(const struct mirror *mirror, const char *key, char **value)
{
	return read_text(mirror, record_key(key).text, value);
}

int content_history(const struct mirror *mirror, unsigned limit, store_revision_visitor *visit,
		    void *context)
{
	struct span all = mirror_under(mirror, KEY_REVISIONS);
	size_t count = (size_t)(all.end - all.first);
	int err = 0;

	for (size_t i = count - MIN(count, MIN(limit, STORE_REVISIONS_KEPT)); !err && i < count;
	     i++) {
		struct json_object *object;

		err = read_json(mirror, &all.first[i], json_type_object, &object);
		if (!err)
			visit(context, &(struct store_revision){
					       .number = number_of(&all.first[i]),
					       .time_ms = message_number(object, "time-ms"),
					       .user = json_text(object, "user", ""),
					       .summary = json_text(object, "summary", ""),
					       .owned_only = json_flag(object, "owned-only") });
		json_object_put(object);
	}
	return err;
}

static struct store_event event_at(struct json_object *page, size_t index)
{
	struct json_object *object = json_object_array_get_idx(page, index);

	return (struct store_event){ .sequence = (uint32_t)message_number(object, "sequence"),
				     .time_ms = message_number(object, "time-ms"),
				     .warning = json_flag(object, "warning"),
				     .kind = json_text(object, "kind", ""),
				     .subject = json_text(object, "subject", ""),
				     .message = json_text(object, "message", "") };
}

int content_events(const struct mirror *mirror, uint32_t after, unsigned limit,
		   store_event_visitor *visit, void *context)
{
	struct span pages = mirror_under(mirror, KEY_EVENTS);
	int err = 0;

	for (const struct pair *pair = pages.first; !err && limit && pair < pages.end; pair++) {
		struct json_object *page;

		if (number_of(pair) < after / PAGE_EVENTS)
			continue;
		err = read_json(mirror, pair, json_type_array, &page);
		for (size_t i = 0; !err && limit && i < json_length(page); i++) {
			const struct store_event event = event_at(page, i);

			if (event.sequence <= after)
				continue;
			visit(context, &event);
			limit--;
		}
		json_object_put(page);
	}
	return err;
}

static int stage_text(struct replica *replica, struct batch *batch, const char *key,
		      const char *text)
{
	size_t length = 0;
	void *packed = text ? gzip_pack(text, &length) : NULL;

	return replica_stage(replica, batch, key, packed, length);
}

/* Takes the value. */
static int stage_json(struct replica *replica, struct batch *batch, const char *key,
		      struct json_object *value)
{
	int err = stage_text(replica, batch, key, value ? json_print(value) : NULL);

	json_object_put(value);
	return err;
}

static int stage_revision(struct replica *replica, struct batch *batch,
			  const struct store_revision *revision, const char *config)
{
	struct json_object *object = json_object_new_object();

	json_set_uint(object, "time-ms", revision->time_ms);
	json_set_string(object, "user", revision->user);
	json_set_string(object, "summary", revision->summary);
	json_set_bool(object, "owned-only", revision->owned_only);
	int err =
		stage_json(replica, batch, numbered(KEY_REVISIONS, revision->number).text, object);

	return err ? err
		   : stage_text(replica, batch, numbered(KEY_CONFIGS, revision->number).text,
				config);
}

/* A page with the events that it has before `sequence`. A write may be repeated. */
static struct json_object *open_page(const struct mirror *mirror, uint32_t sequence)
{
	const struct pair *pair =
		mirror_find(mirror, numbered(KEY_EVENTS, sequence / PAGE_EVENTS).text);
	struct json_object *page = NULL;

	if (!pair || read_json(mirror, pair, json_type_array, &page)) {
		json_object_put(page);
		return json_object_new_array();
	}
	for (size_t n = json_length(page); n && event_at(page, n - 1).sequence >= sequence; n--)
		json_object_array_del_idx(page, n - 1, 1);
	return page;
}

static void append_event(struct json_object *page, const struct store_event *event)
{
	struct json_object *object = json_append_object(page);

	json_set_uint(object, "sequence", event->sequence);
	json_set_uint(object, "time-ms", event->time_ms);
	json_set_bool(object, "warning", event->warning);
	json_set_string(object, "kind", event->kind);
	json_set_string(object, "subject", event->subject);
	json_set_string(object, "message", event->message);
}

static int write_events(struct replica *replica, const struct store_event *event, unsigned count)
{
	const struct store_event *end = event + count;
	struct store_status status = replica->head.status;
	struct batch batch = { 0 };
	int err = 0;

	while (!err && event < end) {
		uint32_t number = event->sequence / PAGE_EVENTS;
		struct json_object *page = open_page(&replica->mirror, event->sequence);

		for (; page && event < end && event->sequence / PAGE_EVENTS == number; event++) {
			append_event(page, event);
			status.sequence = event->sequence;
		}
		err = stage_json(replica, &batch, numbered(KEY_EVENTS, number).text, page);
		if (!err && (batch.count == BATCH_MAX || event == end))
			err = replica_commit(replica, &batch, &status);
	}
	batch_clear(&batch);
	return err;
}

int content_write(struct replica *replica, const struct store_write *write)
{
	struct store_status status = replica->head.status;
	struct batch batch = { 0 };
	int err = 0;

	if (write->events)
		return write_events(replica, write->events, write->event_count);
	if (write->config) {
		status.revision = write->revision.number;
		err = stage_revision(replica, &batch, &write->revision, write->config);
	}
	if (!err && write->record.key)
		err = stage_text(replica, &batch, record_key(write->record.key).text,
				 write->record.value);
	if (!err && write->second.key)
		err = stage_text(replica, &batch, record_key(write->second.key).text,
				 write->second.value);
	if (!err)
		err = replica_commit(replica, &batch, &status);
	batch_clear(&batch);
	return err;
}

static int remove_below(struct replica *replica, const char *folder, uint32_t number)
{
	for (;;) {
		struct span all = mirror_under(&replica->mirror, folder);

		if (all.first == all.end || number_of(all.first) >= number)
			return 0;
		int err = replica_remove(replica, all.first->key);

		if (err)
			return err;
	}
}

static uint32_t oldest_to_keep(const struct mirror *mirror)
{
	struct span configs = mirror_under(mirror, KEY_CONFIGS);
	size_t bytes = 0, kept = 0;

	for (const struct pair *pair = configs.end; pair > configs.first; kept++) {
		bytes += replica_size(mirror, --pair);
		if (kept == STORE_REVISIONS_KEPT || (kept && bytes > HISTORY_BYTES_MAX))
			return number_of(pair) + 1;
	}
	return 0;
}

/* Parts are left over when their value is replaced or removed, or its write has failed. */
static int remove_stray_parts(struct replica *replica)
{
	const struct mirror *mirror = &replica->mirror;
	struct span parts = mirror_under(mirror, KEY_PARTS);
	size_t count = (size_t)(parts.end - parts.first);
	bool *used = calloc(count + 1, sizeof(*used));
	char folder[ETCD_KEY_MAX];
	int err = 0;

	for (size_t i = 0; used && count && i < mirror->count; i++) {
		const struct pair *pair = &mirror->pairs[i];

		if ((pair >= parts.first && pair < parts.end) || !replica_parts(pair, folder))
			continue;
		for (struct span own = mirror_under(mirror, folder); own.first < own.end;
		     own.first++)
			used[own.first - parts.first] = true;
	}
	/* From the end, so that the others stay where they are. */
	while (used && !err && count--)
		if (!used[count])
			err = replica_remove(replica, parts.first[count].key);
	free(used);
	return err;
}

int content_trim(struct replica *replica)
{
	uint32_t oldest = oldest_to_keep(&replica->mirror),
		 sequence = replica->head.status.sequence;
	int err = replica_settle(replica);

	if (!err)
		err = remove_below(replica, KEY_REVISIONS, oldest);
	if (!err)
		err = remove_below(replica, KEY_CONFIGS, oldest);
	if (!err && sequence > STORE_EVENTS_KEPT)
		err = remove_below(replica, KEY_EVENTS,
				   (sequence - STORE_EVENTS_KEPT) / PAGE_EVENTS);
	if (!err)
		err = remove_stray_parts(replica);
	return err ? err : replica_settle(replica);
}
