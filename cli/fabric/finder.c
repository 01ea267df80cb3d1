#include "cli/fabric/finder.h"

#include <stdlib.h>
#include <string.h>

#include "cli/daemon.h"
#include "cli/fabric/client.h"
#include "common/clock.h"

#define QUESTION   "/restconf/data/" CLIENT_STATE "/managers?depth=2"
#define ANSWER_MAX 4096

#define ASK_TIMEOUT_MS 5000L
#define ASK_INTERVAL   (100 * MSEC)
#define POLL_MS	       20
/* How long to wait for the silent once another has answered, and for a standby to take over. */
#define SILENCE_MAX  (1 * SEC)
#define TAKEOVER_MAX (8 * SEC)
/* finder_overtaken() looks for so long, and so often. */
#define GLANCE		(100 * MSEC)
#define GLANCE_INTERVAL (500 * MSEC)

/* From the least to the most worth asking. */
enum verdict {
	SILENT,
	UNREACHABLE,
	FAILED,	  /* for another reason, such as a certificate */
	STRANDED, /* a standby that cannot be elected */
	STANDBY,
	OTHER, /* it refuses us, or is too old for the question */
	CARETAKER,
	LEADER,
};

struct candidate {
	char url[MANAGER_URL_MAX];
	CURL *curl;
	bool asked;
	uint64_t ask_at;
	char answer[ANSWER_MAX];
	size_t length;
	enum verdict verdict;
	uint64_t epoch;
};

struct finder {
	CURLM *multi;
	struct candidate candidates[MANAGER_URLS_MAX];
	unsigned count;
	const struct candidate *chosen;
	uint64_t glance_at;
};

int manager_urls_parse(struct manager_urls *urls, const char *list, struct json_error *error)
{
	urls->count = 0;
	for (const char *at = list; *(at += strspn(at, ", ")); at += strcspn(at, ", ")) {
		int length = (int)strcspn(at, ", ");

		if (strncasecmp(at, "https://", 8) != 0 || length >= MANAGER_URL_MAX)
			return json_fail(error,
					 "'%.*s' is no manager's URL; write https://HOST:PORT",
					 MIN(length, 100), at);
		if (urls->count == MANAGER_URLS_MAX)
			return json_fail(error, "--server takes at most %d URLs", MANAGER_URLS_MAX);
		while (at[length - 1] == '/')
			length--;
		if (length > 9 && !strncmp(at + length - 9, "/restconf", 9))
			length -= 9;
		snprintf(urls->url[urls->count++], MANAGER_URL_MAX, "%.*s", length, at);
	}
	return urls->count ? 0 : json_fail(error, "--server needs a URL: https://HOST:PORT");
}

static size_t on_data(char *data, UNUSED size_t size, size_t length, void *context)
{
	struct candidate *candidate = context;
	size_t taken = MIN(length, ANSWER_MAX - 1 - candidate->length);

	memcpy(candidate->answer + candidate->length, data, taken);
	candidate->length += taken;
	return length;
}

struct finder *finder_new(const struct manager_urls *urls, CURL *model)
{
	struct finder *finder = calloc(1, sizeof(*finder));
	char url[MANAGER_URL_MAX + sizeof(QUESTION)];

	if (!finder)
		return NULL;
	finder->multi = curl_multi_init();
	for (; finder->count < urls->count; finder->count++) {
		struct candidate *candidate = &finder->candidates[finder->count];

		candidate->curl = finder->multi ? curl_easy_duphandle(model) : NULL;
		if (!candidate->curl) {
			finder_free(finder);
			return NULL;
		}
		memcpy(candidate->url, urls->url[finder->count], MANAGER_URL_MAX);
		snprintf(url, sizeof(url), "%s" QUESTION, candidate->url);
		curl_easy_setopt(candidate->curl, CURLOPT_URL, url);
		curl_easy_setopt(candidate->curl, CURLOPT_PRIVATE, candidate);
		curl_easy_setopt(candidate->curl, CURLOPT_TIMEOUT_MS, ASK_TIMEOUT_MS);
		/* Otherwise giving a request up would wait for its name lookup. */
		curl_easy_setopt(candidate->curl, CURLOPT_QUICK_EXIT, 1L);
		curl_easy_setopt(candidate->curl, CURLOPT_WRITEFUNCTION, on_data);
		curl_easy_setopt(candidate->curl, CURLOPT_WRITEDATA, candidate);
	}
	return finder;
}

static void withdraw(struct finder *finder, struct candidate *candidate)
{
	if (candidate->asked)
		curl_multi_remove_handle(finder->multi, candidate->curl);
	candidate->asked = false;
}

void finder_free(struct finder *finder)
{
	if (!finder)
		return;
	for (unsigned i = 0; i < finder->count; i++) {
		withdraw(finder, &finder->candidates[i]);
		curl_easy_cleanup(finder->candidates[i].curl);
	}
	curl_multi_cleanup(finder->multi);
	free(finder);
}

static void judge(struct candidate *candidate)
{
	candidate->answer[candidate->length] = '\0';
	struct json_object *reply = json_tokener_parse(candidate->answer);
	struct json_object *managers = json_object_object_get(reply, "ttp-fabric:managers");
	const char *role = json_text(managers, "role", "");

	candidate->epoch = json_number(managers, "epoch");
	if (!strcmp(role, "standby"))
		candidate->verdict =
			json_text(managers, "store-problem", NULL) ? STRANDED : STANDBY;
	else if (!strcmp(role, "caretaker"))
		candidate->verdict = CARETAKER;
	else
		candidate->verdict = strcmp(role, "leader") ? OTHER : LEADER;
	json_object_put(reply);
}

/* Asks those that are due, and takes the answers that come within a moment. */
static void step(struct finder *finder)
{
	int count;

	for (struct candidate *c = finder->candidates; c < finder->candidates + finder->count;
	     c++) {
		/* Asking again with a wrong password would count against its user. */
		if (c->asked || c == finder->chosen || c->verdict == OTHER ||
		    clock_now() < c->ask_at)
			continue;
		c->length = 0;
		c->asked = !curl_multi_add_handle(finder->multi, c->curl);
	}
	curl_multi_poll(finder->multi, NULL, 0, POLL_MS, NULL);
	curl_multi_perform(finder->multi, &count);
	for (CURLMsg *end; (end = curl_multi_info_read(finder->multi, &count));) {
		CURLcode code = end->data.result;
		struct candidate *candidate;

		curl_easy_getinfo(end->easy_handle, CURLINFO_PRIVATE, &candidate);
		withdraw(finder, candidate);
		candidate->ask_at = clock_now() + ASK_INTERVAL;
		if (!code)
			judge(candidate);
		else
			candidate->verdict = code == CURLE_OPERATION_TIMEDOUT ? SILENT
					     : code == CURLE_COULDNT_CONNECT  ? UNREACHABLE
									      : FAILED;
	}
}

static const struct candidate *best_of(const struct finder *finder)
{
	const struct candidate *best = finder->candidates;

	for (const struct candidate *c = best; c < finder->candidates + finder->count; c++)
		if (c->verdict > best->verdict ||
		    (c->verdict == best->verdict && c->epoch > best->epoch))
			best = c;
	return best;
}

static bool any_is(const struct finder *finder, enum verdict verdict)
{
	for (unsigned i = 0; i < finder->count; i++)
		if (finder->candidates[i].verdict == verdict)
			return true;
	return false;
}

static bool worth_waiting(const struct finder *finder, uint64_t waited)
{
	enum verdict best = best_of(finder)->verdict;

	if (best == LEADER)
		return false;
	if (any_is(finder, STANDBY))
		return waited < TAKEOVER_MAX;
	return any_is(finder, SILENT) &&
	       waited < (best > FAILED ? SILENCE_MAX : ASK_TIMEOUT_MS * MSEC);
}

bool finder_find(struct finder *finder, const char **url)
{
	uint64_t start = clock_now();

	finder->chosen = NULL;
	for (struct candidate *c = finder->candidates; c < finder->candidates + finder->count;
	     c++) {
		withdraw(finder, c);
		c->verdict = SILENT;
		c->ask_at = c->epoch = 0;
	}
	while (worth_waiting(finder, clock_now() - start))
		step(finder);
	finder->chosen = best_of(finder);
	finder->glance_at = clock_now() + GLANCE_INTERVAL;
	*url = finder->chosen->url;
	return finder->chosen->verdict == LEADER;
}

bool finder_overtaken(struct finder *finder)
{
	uint64_t now = clock_now();

	if (now < finder->glance_at)
		return false;
	while (clock_now() < now + GLANCE)
		step(finder);
	finder->glance_at = clock_now() + GLANCE_INTERVAL;

	const struct candidate *best = best_of(finder);

	return best->verdict == LEADER && best->epoch > finder->chosen->epoch;
}
