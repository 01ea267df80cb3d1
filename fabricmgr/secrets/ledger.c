#include "fabricmgr/secrets/ledger.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/json.h"

#define RECORD_VERSION 1
#define ENTRY_TEXT_MAX (FABRIC_NAME_MAX + 160 + KEYRING_TEXT_MAX)
/* With two secrets that may be in use and one that is on its way, the next would not fit. */
#define STORED_SECRETS_MAX (KEYRING_MAX - 1)

static size_t size_for(uint32_t pods)
{
	return sizeof(struct ledger) + pods * sizeof(struct rotation);
}

struct ledger *ledger_new(const struct fabric *fabric)
{
	struct ledger *ledger = calloc(1, size_for(fabric->pod_count));

	if (ledger)
		ledger->pod_count = fabric->pod_count;
	return ledger;
}

struct ledger *ledger_next(const struct ledger *ledger, const struct fabric *from,
			   const struct fabric *to)
{
	struct ledger *next = ledger_new(to);

	if (!next)
		return NULL;
	next->serial = ledger->serial + 1;
	next->links = ledger->links;
	for (uint32_t i = 0; i < to->pod_count; i++) {
		const struct fabric_pod *pod = fabric_pod(from, to->pods[i].name);

		if (pod)
			next->pods[i] = ledger->pods[pod - from->pods];
	}
	return next;
}

void ledger_free(struct ledger *ledger)
{
	if (ledger)
		explicit_bzero(ledger, size_for(ledger->pod_count));
	free(ledger);
}

static char *print_entry(char *at, const char *name, const struct rotation *rotation)
{
	at += sprintf(at,
		      "\"%s\":{\"target\":%u,\"generation\":%u,\"created-ms\":%ju,\"urgent\":%s,",
		      name, rotation->target, rotation->generation, (uintmax_t)rotation->created_ms,
		      rotation->urgent ? "true" : "false");
	return stpcpy(at + strlen(keyring_print(&rotation->ring, at)), "}");
}

/* Printed by hand, since json-c would leave copies of the secrets in the memory that it frees. */
char *ledger_print(const struct ledger *ledger, const struct fabric *fabric)
{
	size_t entries = 2;

	for (uint32_t i = 0; i < ledger->pod_count; i++)
		entries += ledger->pods[i].generation != 0;

	char *text = malloc(entries * ENTRY_TEXT_MAX), *at = text;

	if (!text)
		return NULL;
	at += sprintf(at, "{\"version\":%d,", RECORD_VERSION);
	at = stpcpy(print_entry(at, "links", &ledger->links), ",\"pods\":{");
	for (uint32_t i = 0; i < ledger->pod_count; i++)
		if (ledger->pods[i].generation)
			at = print_entry(at[-1] == '{' ? at : stpcpy(at, ","), fabric->pods[i].name,
					 &ledger->pods[i]);
	stpcpy(at, "}}");
	return text;
}

void ledger_free_text(char *text)
{
	if (text)
		explicit_bzero(text, strlen(text));
	free(text);
}

static void read_entry(struct rotation *rotation, struct json_object *entry,
		       struct json_error *error)
{
	const struct keyring *ring = &rotation->ring;

	keyring_read(&rotation->ring, entry, error);
	rotation->generation = (uint32_t)json_get_uint(entry, "generation", 0, INT32_MAX, 0, error);
	rotation->target =
		(uint32_t)json_get_uint(entry, "target", 0, rotation->generation, 0, error);
	rotation->created_ms = json_get_uint(entry, "created-ms", 0, INT64_MAX, 0, error);
	rotation->urgent = json_get_bool(entry, "urgent", false, error);
	rotation->starting = rotation->target && !ring->strict;
	rotation->open = rotation_walks(rotation);

	uint32_t newest = ring->count ? ring->secrets[ring->count - 1].id : 0;
	bool announces = rotation->target && rotation->target != ring->send;

	if (ring->count + !announces > STORED_SECRETS_MAX || newest > rotation->generation ||
	    (rotation->target ? newest != rotation->target : ring->strict))
		json_fail(error, "a ring does not lead to its \"target\"");
}

int ledger_read(struct ledger *ledger, const struct fabric *fabric, const char *text,
		struct json_error *error)
{
	struct json_object *record = text ? json_parse(text, strlen(text), error) : NULL;

	if (record && json_need_uint(record, "version", 1, UINT32_MAX, error) > RECORD_VERSION)
		json_fail(error, "they have a newer format");

	struct json_object *pods = json_get(record, "pods", json_type_object, error);

	read_entry(&ledger->links, json_get(record, "links", json_type_object, error), error);
	for (uint32_t i = 0; i < fabric->pod_count; i++) {
		const struct fabric_pod *pod = &fabric->pods[i];

		read_entry(&ledger->pods[i], json_get(pods, pod->name, json_type_object, error),
			   error);
		/* Going on would hand its members a slice for plain text. */
		if (pod->encrypt && !ledger->pods[i].target)
			json_fail(error, "pod %s is encrypted, and has none", pod->name);
	}
	json_object_put(record);
	return json_failed(error) ? -EINVAL : 0;
}
