/* The linker sends gateway_call() here, so nothing is ever dialled, and usleep() too. */
#include "tests/fuzz/etcd.h"

#include <errno.h>
#include <limits.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <unistd.h>

#include "fabricmgr/store/etcd/content.h"
#include "fabricmgr/store/gzip.h"
#include "fabricmgr/store/transfer.h"

#define CALLS_MAX 20
#define PAIRS_MAX 24

enum form {
	FORM_PLAIN,
	FORM_PACKED,
	FORM_REPLY, /* the rest is the reply itself */
	FORM_EXPORT,
	FORM_COUNT,
};

static const struct store_etcd settings = { .endpoints = "http://127.0.0.1:1" };
static struct gateway *gateway;
static struct json_object *answer;
static unsigned calls;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
__typeof__(gateway_call) __wrap_gateway_call;
__typeof__(usleep) __wrap_usleep;

int __wrap_usleep(useconds_t duration UNUSED)
{
	return 0;
}

int __wrap_gateway_call(struct gateway *caller, const char *method UNUSED,
			struct json_object *request, const struct gateway_pace *pace UNUSED,
			struct json_object **reply)
{
	json_object_put(request);
	*reply = ++calls > CALLS_MAX ? NULL : json_object_get(answer);
	return *reply ? 0 : gateway_fail(caller, -EREMOTEIO, "no more");
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

void etcd_prepare(void)
{
	require(!gateway_open(&gateway, &settings, NULL));
}

static void set_encoded(struct json_object *pair, const char *name, const void *bytes,
			size_t length)
{
	unsigned char *text = malloc(length / 3 * 4 + 5);

	EVP_EncodeBlock(text, bytes, (int)length);
	json_set_string(pair, name, (const char *)text);
	free(text);
}

static void add_pair(struct json_object *pairs, bool packed, struct reader *input)
{
	struct json_object *pair = json_append_object(pairs);
	char *name = read_text(input), *text = read_text(input), *key;
	size_t length = strlen(text);
	void *value = packed ? gzip_pack(text, &length) : NULL;

	require(asprintf(&key, STORE_ETCD_PREFIX "%s", name) > 0);
	set_encoded(pair, "key", key, strlen(key));
	set_encoded(pair, "value", value ? value : text, length);
	json_set_string(pair, "mod_revision", "5");
	free(value);
	free(key);
	free(text);
	free(name);
}

/* One reply that suits both a range and a transaction. Returns whether to copy the store out. */
static bool make_answer(struct reader *input)
{
	struct json_object *pairs = json_object_new_array();
	bool export = false;

	answer = NULL;
	while (input->left && !answer && json_length(pairs) < PAIRS_MAX) {
		enum form form = read8(input) % FORM_COUNT;

		if (form == FORM_REPLY) {
			char *text = read_text(input);

			answer = json_tokener_parse(text);
			free(text);
		} else if (form == FORM_EXPORT) {
			export = true;
		} else {
			add_pair(pairs, form == FORM_PACKED, input);
		}
	}
	if (!answer) {
		answer = json_object_new_object();
		json_set_string(json_set_object(answer, "header"), "revision", "9");
		json_set_bool(answer, "succeeded", true);
		json_object_object_add(answer, "kvs", json_object_get(pairs));
		json_object_object_add(
			json_set_object(json_append_object(json_set_array(answer, "responses")),
					"response_range"),
			"kvs", json_object_get(pairs));
	}
	json_object_put(pairs);
	return export;
}

static void read_revision(void *total, const struct store_revision *revision)
{
	*(size_t *)total += strlen(revision->user) + strlen(revision->summary);
}

static void read_event(void *total, const struct store_event *event)
{
	*(size_t *)total += strlen(event->kind) + strlen(event->subject) + strlen(event->message);
}

static void use_replica(struct replica *replica)
{
	const struct mirror *mirror = &replica->mirror;
	const struct store_event event = { replica->head.status.sequence + 1, .kind = "k",
					   .subject = "s", .message = "m" };
	size_t total = 0;
	char *text;

	for (size_t i = 1; i < mirror->count; i++)
		require(strcmp(mirror->pairs[i - 1].key, mirror->pairs[i].key) < 0);
	if (!content_config(mirror, replica->head.status.revision, &text))
		free(text);
	if (!content_get(mirror, "r", &text))
		free(text);
	content_history(mirror, UINT_MAX, read_revision, &total);
	content_events(mirror, 0, UINT_MAX, read_event, &total);
	content_write(replica, &(struct store_write){ .events = &event, .event_count = 1 });
	content_trim(replica);
}

void etcd_run(struct reader *input)
{
	struct replica replica = { .gateway = gateway, .lock = PTHREAD_MUTEX_INITIALIZER };
	bool export = make_answer(input);
	struct control control;

	calls = 0;
	if (!control_read(&control, gateway, &(struct gateway_pace){ 0 }) &&
	    !mirror_sync(&replica.mirror, gateway, KEY_DATA, control.revision)) {
		replica_adopt(&replica, &control.head);
		use_replica(&replica);
	}
	replica_clear(&replica);
	if (export) {
		char directory[PATH_MAX];

		snprintf(directory, sizeof(directory), "%s/copy", fuzz_directory());
		calls = 0;
		transfer_from_etcd(&settings, directory);
		fuzz_remove(directory);
	}
	json_object_put(answer);
}

static void seed_pair(enum form form, const char *key, const char *value)
{
	SEED(form);
	seed_text(key);
	seed_json(value);
}

/* The layout of docs/standby.md. */
static void seed_store(bool in_parts)
{
	seed_pair(FORM_PLAIN, KEY_HEAD,
		  "{'format':1,'identity':'5f0c2e6b1d9a4477','epoch':3,'revision':1,'sequence':1,"
		  "'writer':'w','serial':1,'leader':'m','origin':'','importing':false}");
	seed_pair(FORM_PLAIN, KEY_LEADER, "w");
	seed_pair(FORM_PLAIN, KEY_MANAGERS "m", "{'url':'u','software':'s'}");
	seed_pair(FORM_PACKED, KEY_REVISIONS "0000000001",
		  "{'time-ms':1,'user':'u','summary':'s','owned-only':false}");
	seed_pair(FORM_PACKED, KEY_EVENTS "0000000000",
		  "[{'sequence':1,'time-ms':1,'warning':true,'kind':'k','subject':'s','message':''}"
		  "]");
	seed_pair(FORM_PACKED, KEY_RECORDS "r", "{}");
	seed_pair(in_parts ? FORM_PLAIN : FORM_PACKED, KEY_CONFIGS "0000000001",
		  in_parts ? PARTS_MARK "w-1" : "{}");
	seed_pair(FORM_PACKED, KEY_PARTS "w-1/00000", "{}");
}

void etcd_sow(uint8_t first)
{
	SEED(first);
	seed_store(false);
	seed_end();
	SEED(first, FORM_EXPORT);
	seed_store(true);
	seed_end();
	SEED(first, FORM_REPLY);
	seed_json(
		"{'header':{'revision':'2'},'succeeded':true,'kvs':[{'mod_revision':'2','key':"
		"'L3R0cC1mYWJyaWMvZGF0YS94','value':'eA=='}],'responses':[{'response_range':{}}]}");
	seed_end();
}
