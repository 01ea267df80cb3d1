/* Entity tags, times of change, and the requests that depend on them (RFC 7232). */
#include <inttypes.h>
#include <string.h>

#include "fabricmgr/restconf/call.h"

#define HTTP_DATE "%a, %d %b %Y %H:%M:%S GMT"
#define ETAG_MAX  32

static struct restconf_running running_of(const struct restconf_call *call)
{
	return call->server->backend.running(call->server->backend.context);
}

static const char *etag(char tag[ETAG_MAX], const struct restconf_call *call, LYD_FORMAT format)
{
	snprintf(tag, ETAG_MAX, "\"%" PRIu64 "%s\"", running_of(call).version,
		 format == LYD_XML ? "-xml" : "");
	return tag;
}

void condition_describe(struct restconf_call *call)
{
	time_t modified = running_of(call).modified;
	char tag[ETAG_MAX], date[64];
	struct tm parts;

	reply_header(call, "ETag", "%s", etag(tag, call, call->format));
	if (gmtime_r(&modified, &parts) && strftime(date, sizeof(date), HTTP_DATE, &parts))
		reply_header(call, "Last-Modified", "%s", date);
}

static bool lists_tag(const char *list, const char *tag, bool weak_too)
{
	for (const char *at = list; *at; at += strcspn(at, ",")) {
		at += strspn(at, ", \t");
		if (weak_too && !strncmp(at, "W/", 2))
			at += 2;
		if (!strncmp(at, tag, strlen(tag)))
			return true;
	}
	return false;
}

/* For an edit the tags of both encodings count: they stand for the same configuration. */
static bool matches(const struct restconf_call *call, const char *list, bool exists, bool weak_too)
{
	bool reading = call->method & (EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
	LYD_FORMAT other = call->format == LYD_XML ? LYD_JSON : LYD_XML;
	char tag[ETAG_MAX];

	if (!strcmp(list, "*"))
		return exists;
	return lists_tag(list, etag(tag, call, call->format), weak_too) ||
	       (!reading && lists_tag(list, etag(tag, call, other), weak_too));
}

/* 1 or 0, or -1 if the header is absent or holds no date, which makes it void. */
static int changed_since(const struct restconf_call *call, const char *header)
{
	const char *date = call_header(call, header);
	struct tm parts = { 0 };

	if (!date || !strptime(date, HTTP_DATE, &parts))
		return -1;
	return running_of(call).modified > timegm(&parts);
}

static int fail(struct restconf_call *call, const char *why)
{
	condition_describe(call);
	fault_set(&call->fault, RESTCONF_STALE, "%s", why);
	return 412;
}

int condition_check(struct restconf_call *call, bool exists)
{
	const char *match = call_header(call, "If-Match");
	const char *none = call_header(call, "If-None-Match");

	if (match ? !matches(call, match, exists, false)
		  : changed_since(call, "If-Unmodified-Since") == 1)
		return fail(call, "the configuration has changed meanwhile; read it again");
	if (!(call->method & (EVHTTP_REQ_GET | EVHTTP_REQ_HEAD)))
		return none && matches(call, none, exists, true)
			       ? fail(call, "the resource exists, and If-None-Match rules that out")
			       : 0;
	if (none ? matches(call, none, exists, true)
		 : changed_since(call, "If-Modified-Since") == 0)
		return HTTP_NOTMODIFIED;
	return 0;
}
