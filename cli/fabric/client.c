#include "cli/fabric/client.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "cli/daemon.h"
#include "cli/fabric/finder.h"
#include "common/json.h"
#include "common/rundir.h"
#include "common/tls.h"
#include "common/util.h"

#define CONNECT_TIMEOUT_MS 5000L
#define REQUEST_TIMEOUT_MS 30000L
#define REPLY_MAX	   (128UL * MIB)
/* The manager writes to a quiet stream every 15 s. */
#define STREAM_SILENCE_S 60
/* A request follows the leadership to so many managers. */
#define ATTEMPTS_MAX 3

#define MEDIA_DATA  "application/yang-data+json"
#define MEDIA_PATCH "application/yang-patch+json"

struct request {
	const char *method, *resource, *path;
	const char *type; /* of the body */
	struct json_object *body;
	const char *etag;

	bool (*handle)(void *context, struct json_object *notification); /* for a stream */
	void *context;
	bool opened, stopped, overtaken;
	time_t heard;

	struct client *client;
	char *reply;
	size_t length, capacity;
};

__attribute__((format(printf, 3, 4))) static int fail(struct client *client, int err,
						      const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(client->error, sizeof(client->error), format, args);
	va_end(args);
	return err;
}

static int open_common(struct client *client)
{
	*client = (struct client){ .curl = curl_easy_init(),
				   .root = "http://localhost/restconf",
				   .timeout_ms = REQUEST_TIMEOUT_MS };
	if (!client->curl)
		return fail(client, -ENOMEM, "out of memory");
	curl_easy_setopt(client->curl, CURLOPT_NOPROXY, "*");
	curl_easy_setopt(client->curl, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS);
	return 0;
}

int client_open_local(struct client *client, const char *dir)
{
	struct sockaddr_un address;
	int err = open_common(client);

	if (err)
		return err;
	if (rundir_address(&address, dir, FABRICMGR_SOCKET))
		return fail(client, -ENAMETOOLONG,
			    "'%s' is too long for a socket's path; shorten TTP_RUNDIR", dir);
	snprintf(client->place, sizeof(client->place), "%s", address.sun_path);
	curl_easy_setopt(client->curl, CURLOPT_UNIX_SOCKET_PATH, address.sun_path);
	return 0;
}

static int use_file(struct client *client, CURLoption option, const char *dir, const char *name)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", dir, name);
	if (access(path, R_OK))
		return fail(client, -errno,
			    "%s: %s; --tls takes a directory from 'ttpcli cert issue'", path,
			    strerror(errno));
	curl_easy_setopt(client->curl, option, path);
	return 0;
}

static int use_credentials(struct client *client, const char *dir, bool with_certificate)
{
	int err = use_file(client, CURLOPT_CAINFO, dir, TLS_CA_FILE);

	/* Only the fabric's CA may vouch for its manager. */
	curl_easy_setopt(client->curl, CURLOPT_CAPATH, NULL);
	if (!err && with_certificate)
		err = use_file(client, CURLOPT_SSLCERT, dir, TLS_CERTIFICATE_FILE);
	if (!err && with_certificate)
		err = use_file(client, CURLOPT_SSLKEY, dir, TLS_KEY_FILE);
	return err;
}

static void aim_at(struct client *client, const char *url)
{
	snprintf(client->place, sizeof(client->place), "%s", url);
	snprintf(client->root, sizeof(client->root), "%s/restconf", url);
}

int client_open_remote(struct client *client, const struct client_remote *remote)
{
	struct json_error error = { 0 };
	struct manager_urls urls;
	int err = open_common(client);

	if (err)
		return err;
	client->remote = true;
	if (manager_urls_parse(&urls, remote->url, &error))
		return fail(client, -EINVAL, "%s", error.text);
	aim_at(client, urls.url[0]);
	if (remote->user) {
		curl_easy_setopt(client->curl, CURLOPT_USERNAME, remote->user);
		curl_easy_setopt(client->curl, CURLOPT_PASSWORD, remote->password);
	}
	if (remote->tls_dir)
		err = use_credentials(client, remote->tls_dir, !remote->user);
	if (err || urls.count == 1)
		return err;
	client->finder = finder_new(&urls, client->curl);
	return client->finder ? 0 : fail(client, -ENOMEM, "out of memory");
}

void client_close(struct client *client)
{
	finder_free(client->finder);
	client->finder = NULL;
	curl_easy_cleanup(client->curl);
	client->curl = NULL;
}

/* What an object has under its only name. */
static struct json_object *only_member(struct json_object *object)
{
	if (!json_object_is_type(object, json_type_object))
		return NULL;
	struct lh_entry *first = json_object_get_object(object)->head;

	return first ? lh_entry_v(first) : NULL;
}

/* The server puts each JSON event on one line. */
static bool take_events(struct request *request)
{
	char *line = request->reply, *end;
	bool more = request->opened || request->handle(request->context, NULL);

	request->opened = true;
	for (; more && (end = strchr(line, '\n')); line = end + 1) {
		*end = '\0';
		struct json_object *event =
			strncmp(line, "data: ", 6) ? NULL : json_tokener_parse(line + 6);

		more = !only_member(event) || request->handle(request->context, only_member(event));
		json_object_put(event);
	}
	request->length -= (size_t)(line - request->reply);
	memmove(request->reply, line, request->length + 1);
	request->stopped = !more;
	return more;
}

static size_t on_data(char *data, UNUSED size_t size, size_t length, void *context)
{
	struct request *request = context;
	long status = 0;

	if (request->length + length >= request->capacity) {
		size_t capacity = 2 * (request->length + length) + 1;
		char *grown = capacity < 2 * REPLY_MAX ? realloc(request->reply, capacity) : NULL;

		if (!grown)
			return 0;
		request->reply = grown;
		request->capacity = capacity;
	}
	memcpy(request->reply + request->length, data, length);
	request->length += length;
	request->reply[request->length] = '\0';
	request->heard = time(NULL);
	curl_easy_getinfo(request->client->curl, CURLINFO_RESPONSE_CODE, &status);
	return request->handle && status == 200 && !take_events(request) ? 0 : length;
}

static int on_progress(void *context, UNUSED curl_off_t a, UNUSED curl_off_t b, UNUSED curl_off_t c,
		       UNUSED curl_off_t d)
{
	struct request *request = context;
	time_t silence = time(NULL) - request->heard;

	/* A manager that is frozen or cut off does not say that it has been replaced. */
	if (request->client->finder && silence)
		request->overtaken = finder_overtaken(request->client->finder);
	return request->overtaken || (request->handle && silence > STREAM_SILENCE_S);
}

static int explain_local(struct client *client, CURLcode code)
{
	if (code != CURLE_COULDNT_CONNECT)
		return fail(client, -EIO, "no answer from the manager at %s: %s", client->place,
			    curl_easy_strerror(code));
	if (access(client->place, W_OK) && errno == EACCES)
		return fail(client, -EACCES,
			    "you may not use %s; run as root, or join the group ttp-admin",
			    client->place);
	return fail(client, -ECONNREFUSED,
		    "fabricmgr is not running at %s; start it, set TTP_RUNDIR, or use --server URL",
		    client->place);
}

static int explain_remote(struct client *client, CURLcode code, const char *detail)
{
	const char *remedy = "";

	if (code == CURLE_COULDNT_CONNECT)
		remedy = "; is fabricmgr running there with --listen?";
	else if (code == CURLE_PEER_FAILED_VERIFICATION)
		remedy = "; give --tls a directory with the fabric's ca.pem, and use a host name "
			 "that is in the manager's certificate";
	else if (client->refused || code == CURLE_SEND_ERROR || code == CURLE_RECV_ERROR)
		remedy = "; your certificate may have expired, or be from another CA";
	return fail(client, -EIO, "%scannot talk to %s: %s%s",
		    client->finder ? "found no leader; " : "", client->place,
		    *detail ? detail : curl_easy_strerror(code), remedy);
}

/* The first error-message, wherever an error body or a patch's status has it. */
static const char *find_message(struct json_object *value)
{
	const char *found = NULL;

	for (size_t i = 0; i < json_length(value) && !found; i++)
		found = find_message(json_object_array_get_idx(value, i));
	if (!json_object_is_type(value, json_type_object))
		return found;
	found = json_text(value, "error-message", NULL);
	for (struct lh_entry *member = json_object_get_object(value)->head; member && !found;
	     member = member->next)
		found = find_message(lh_entry_v(member));
	return found;
}

static int explain_refusal(struct client *client, struct json_object *reply)
{
	const char *message = find_message(reply);

	if (client->status == 413 && !message)
		return fail(client, -EMSGSIZE, "the request is larger than the manager takes");
	if (!message)
		return fail(client, -EPROTO,
			    "%s answered with HTTP status %ld, and not as RESTCONF", client->place,
			    client->status);
	return fail(client, -EREMOTEIO, "%s%s", message,
		    client->status == 401 ? " (see --tls and --user)" : "");
}

static struct curl_slist *add_header(struct curl_slist *headers, const char *name,
				     const char *value)
{
	char line[128];

	if (!value)
		return headers;
	snprintf(line, sizeof(line), "%s: %s", name, value);
	return curl_slist_append(headers, line);
}

static CURLcode perform(struct request *request, char detail[CURL_ERROR_SIZE])
{
	struct client *client = request->client;
	CURL *curl = client->curl;
	struct curl_slist *headers =
		add_header(NULL, "Accept", request->handle ? "text/event-stream" : MEDIA_DATA);
	char url[2048];

	headers = add_header(headers, "Content-Type", request->type);
	headers = add_header(headers, "If-Match", request->etag);
	snprintf(url, sizeof(url), "%s%s%s", client->root, request->resource, request->path);
	curl_easy_setopt(curl, CURLOPT_URL, url);
	if (request->body)
		curl_easy_setopt(curl, CURLOPT_POSTFIELDS, json_print(request->body));
	else
		curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L);
	curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, request);
	curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
	curl_easy_setopt(curl, CURLOPT_XFERINFODATA, request);
	curl_easy_setopt(curl, CURLOPT_NOPROGRESS, (long)(!request->handle && !client->finder));
	curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, request->handle ? 0 : client->timeout_ms);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail);

	CURLcode code = curl_easy_perform(curl);

	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);
	curl_slist_free_all(headers);
	return code;
}

/* Whether it failed in a way that another manager may mend, and cannot have changed anything. */
static bool may_repeat(const struct request *request, CURLcode code)
{
	long status = 0, sent = 0;

	curl_easy_getinfo(request->client->curl, CURLINFO_RESPONSE_CODE, &status);
	curl_easy_getinfo(request->client->curl, CURLINFO_REQUEST_SIZE, &sent);
	return !request->opened && (code ? !sent || !request->body : status == 503);
}

static CURLcode perform_at_leader(struct request *request, char detail[CURL_ERROR_SIZE])
{
	struct client *client = request->client;
	CURLcode code = CURLE_OK;

	for (int attempt = 0; attempt < ATTEMPTS_MAX; attempt++) {
		const char *url;

		if (!client->found) {
			client->found = finder_find(client->finder, &url);
			if (attempt && !client->found)
				break;
			aim_at(client, url);
		}
		bool led = client->found;

		free(request->reply);
		request->reply = NULL;
		request->length = request->capacity = 0;
		request->overtaken = false;
		request->heard = time(NULL);
		code = perform(request, detail);
		client->found &= !code && !request->handle && !may_repeat(request, code);
		if (!led || !may_repeat(request, code))
			break;
	}
	return code;
}

/* Takes the request's body. `value`, if wanted, is never NULL on success. */
static int exchange(struct client *client, struct request *request, struct json_object **value)
{
	char detail[CURL_ERROR_SIZE] = "";
	struct curl_header *etag;
	int err = 0;

	request->client = client;
	request->heard = time(NULL);

	CURLcode code =
		client->finder ? perform_at_leader(request, detail) : perform(request, detail);
	struct json_object *reply = request->reply ? json_tokener_parse(request->reply) : NULL;

	curl_easy_getinfo(client->curl, CURLINFO_RESPONSE_CODE, &client->status);
	snprintf(client->etag, sizeof(client->etag), "%s",
		 curl_easy_header(client->curl, "ETag", 0, CURLH_HEADER, -1, &etag) ? ""
										    : etag->value);
	client->refused = client->status == 401 || client->status == 403 || strstr(detail, "alert");
	if (request->stopped)
		err = 0;
	else if (code && client->finder && !client->refused && !request->handle &&
		 !may_repeat(request, code))
		err = fail(client, -EIO,
			   "%s %s before it answered; if this was a change, it may have been made: "
			   "see "
			   "'ttpcli config history'",
			   client->place,
			   request->overtaken ? "was replaced as the leader" : "was lost");
	else if (code)
		err = client->remote ? explain_remote(client, code, detail)
				     : explain_local(client, code);
	else if (client->status / 100 != 2 || (value && request->length && !only_member(reply)))
		err = explain_refusal(client, reply);
	if (value && !err)
		*value = reply ? json_object_get(only_member(reply)) : json_object_new_object();
	json_object_put(reply);
	json_object_put(request->body);
	free(request->reply);
	return err;
}

int client_get(struct client *client, const char *path, struct json_object **value)
{
	return exchange(client,
			&(struct request){ .method = "GET", .resource = "/data/", .path = path },
			value);
}

int client_invoke(struct client *client, const char *operation, struct json_object *input,
		  struct json_object **output)
{
	struct request request = { .method = "POST",
				   .resource = "/operations/ttp-fabric:",
				   .path = operation,
				   .type = MEDIA_DATA,
				   .body = json_object_new_object() };

	json_object_object_add(request.body, "ttp-fabric:input",
			       input ? input : json_object_new_object());
	return exchange(client, &request, output);
}

int client_patch(struct client *client, struct json_object *edits, const char *etag)
{
	struct request request = { .method = "PATCH",
				   .resource = "/data/",
				   .path = CLIENT_CONFIG,
				   .type = MEDIA_PATCH,
				   .body = json_object_new_object(),
				   .etag = etag };
	struct json_object *patch = json_set_object(request.body, "ietf-yang-patch:yang-patch");

	json_set_string(patch, "patch-id", "ttpcli");
	json_object_object_add(patch, "edit", edits);
	return exchange(client, &request, NULL);
}

int client_follow(struct client *client,
		  bool (*handle)(void *context, struct json_object *notification), void *context)
{
	struct request request = { .method = "GET",
				   .resource = "/streams/NETCONF/json",
				   .path = "",
				   .handle = handle,
				   .context = context };
	int err = exchange(client, &request, NULL);

	return err || request.stopped ? err : fail(client, -EPIPE, "the manager ended the stream");
}
