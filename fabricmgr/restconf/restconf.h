/*
 * A RESTCONF server (RFC 8040, RFC 8072) over any libyang context. It knows no fabric: data and
 * operations come from a backend, and a gate says who is asking and what they may do.
 * Everything runs on one event loop. The program must ignore SIGPIPE.
 */
#pragma once

#include <event2/event.h>
#include <libyang/libyang.h>
#include <stdbool.h>
#include <time.h>

#include "common/list.h"

#define RESTCONF_USER_MAX 96

struct bufferevent;
struct evbuffer;
struct restconf;
struct restconf_demand;
/*
 * One request that was handed to the backend or the gate. It stays valid, even if its client
 * leaves, until it is ended by exactly one of restconf_done(), restconf_fail() or
 * restconf_admit(). That may happen inside the callback or at any time later.
 */
struct restconf_call;

/* The error tags of RFC 8040 section 7. Each has its HTTP status. */
enum restconf_error {
	RESTCONF_INVALID_VALUE,	   /* 400 */
	RESTCONF_MALFORMED,	   /* 400 */
	RESTCONF_MISSING_ELEMENT,  /* 400 */
	RESTCONF_UNKNOWN_ELEMENT,  /* 400 */
	RESTCONF_UNAUTHENTICATED,  /* 401 access-denied */
	RESTCONF_ACCESS_DENIED,	   /* 403 */
	RESTCONF_NOT_FOUND,	   /* 404 invalid-value */
	RESTCONF_BAD_METHOD,	   /* 405 operation-not-supported */
	RESTCONF_NOT_ACCEPTABLE,   /* 406 invalid-value */
	RESTCONF_IN_USE,	   /* 409 */
	RESTCONF_DATA_EXISTS,	   /* 409 */
	RESTCONF_DATA_MISSING,	   /* 409 */
	RESTCONF_RESOURCE_DENIED,  /* 409 */
	RESTCONF_STALE,		   /* 412 operation-failed */
	RESTCONF_TOO_BIG,	   /* 413 */
	RESTCONF_BAD_MEDIA_TYPE,   /* 415 invalid-value */
	RESTCONF_OPERATION_FAILED, /* 500 */
	RESTCONF_NOT_SUPPORTED,	   /* 501 */
	RESTCONF_BUSY,		   /* 503 resource-denied */
};

struct restconf_running {
	const struct lyd_node
		*tree;	  /* validated, so with its defaults; lent until the next commit */
	uint64_t version; /* the ETag, in decimal; never used again for other content */
	time_t modified;
};

struct restconf_backend {
	void *context;
	struct restconf_running (*running)(void *context);
	/*
	 * Builds the state (config false) trees, which the server frees. Returns 0 or a negative
	 * errno. Whatever the demand (demand.h) does not cover may be left out.
	 */
	int (*state)(void *context, const struct restconf_demand *demand, struct lyd_node **tree);
	/*
	 * Takes over `candidate`, an edited copy of the running tree (NULL if empty) that is
	 * NOT VALIDATED yet. Validates and stores it, and then ends the call. The server starts no
	 * other edit meanwhile.
	 */
	void (*commit)(void *context, struct restconf_call *call, struct lyd_node *candidate);
	/* `input` is the operation's node, validated and with defaults, lent until the call ends.
	 */
	void (*operation)(void *context, struct restconf_call *call, const struct lyd_node *input);
	/* Whether an operation must take turns with the edits. NULL means that none does. */
	bool (*is_edit)(const struct lysc_node *operation);
	/*
	 * May be NULL. For an edit at or below `target` (NULL for the datastore) it may give a copy
	 * of the running tree without parts that the edit cannot touch. The server frees it, and
	 * commit() gets a candidate without those parts. Returns 0 or -ENOMEM.
	 */
	int (*excerpt)(void *context, const struct lysc_node *target, struct lyd_node **tree);
	/*
	 * May be NULL. Asked before any data, operation or event stream is served: a reason refuses
	 * the request with 503. `target` is what the URL names, or NULL.
	 */
	const char *(*unavailable)(void *context, const struct lysc_node *target);
};

/* NULL if out of memory. Copies the backend, and adds the schema of restconf-state to `yang`. */
struct restconf *restconf_new(struct event_base *base, struct ly_ctx *yang,
			      const struct restconf_backend *backend);
/* Calls that have not ended are freed too, and must not be used afterwards. */
void restconf_free(struct restconf *server);

/* Sends a notification tree, which is only lent, to everybody who reads the event stream. */
void restconf_notify(struct restconf *server, const struct lyd_node *notification, time_t when);

/* Who asks, for the history and the log: "root (unix)", "alice (certificate)". */
const char *restconf_user(const struct restconf_call *call);
/* The schema node that the request's URL names, or NULL for the datastore. */
const struct lysc_node *restconf_target(const struct restconf_call *call);
/*
 * Ends a commit or an operation well. `output` is NULL, or the operation's node with its output
 * under it (lyd_new_term(..., output = 1, ...)), which the server frees.
 */
void restconf_done(struct restconf_call *call, struct lyd_node *output);
/* For a long operation: whether the client has closed its connection, or its half of it. */
bool restconf_client_has_left(const struct restconf_call *call);
/* Lets the next edit start while this call stays open. Ending the call does that too. */
void restconf_end_turn(struct restconf_call *call);
/* `path` is NULL, or the instance identifier of the node at fault. */
void restconf_fail(struct restconf_call *call, enum restconf_error error, const char *path,
		   const char *format, ...) __attribute__((format(printf, 4, 5)));
/*
 * For an operation that changes the configuration: may this caller turn the running tree into
 * `candidate`? If not, the call has been ended with 403. Edits of data are checked already.
 */
bool restconf_permit_change(struct restconf_call *call, const struct lyd_node *candidate);

/* A URL outside the API, which whoever the gate admits may read. */
struct restconf_page {
	const char *path;
	/* Ends the call with restconf_page_done() or restconf_fail(), now or later. */
	void (*serve)(struct restconf_page *page, struct restconf_call *call);
	struct list in_server;
};

/* The page must outlive the server. */
void restconf_add_page(struct restconf *server, struct restconf_page *page);
/* Takes the bytes out of `body`. A browser lets the page load only what this server has. */
void restconf_page_done(struct restconf_call *call, const char *type, struct evbuffer *body);

/* Guards one listening socket. */
struct restconf_gate {
	void *context;
	const char *scheme; /* "http" or "https", for the URLs that the server hands out */
	/* Makes the bufferevent, with no socket yet, of a new connection. NULL means plain ones. */
	struct bufferevent *(*connection)(struct event_base *base, void *context);
	/* Ends the call with restconf_admit() or restconf_fail(). `authorization` may be NULL. */
	void (*authenticate)(void *context, struct restconf_call *call, struct bufferevent *peer,
			     const char *authorization);
	/* Asked now and then about an open event stream, whose reader may have lost its rights. */
	bool (*still_admitted)(void *context, struct bufferevent *peer, const char *authorization);
	/* Each returns NULL to allow, or the reason to refuse. */
	const char *(*refuse_edit)(int role);
	const char *(*refuse_change)(int role, const struct lyd_node *running,
				     const struct lyd_node *candidate);
	const char *(*refuse_operation)(int role, const struct lysc_node *operation);
};

/* Serves a listening, non-blocking socket, and owns it even on failure. The gate is copied. */
int restconf_listen(struct restconf *server, int fd, const struct restconf_gate *gate);
/* The path of the request's URL, for a gate that lets only some through. */
const char *restconf_url_path(const struct restconf_call *call);
/* `role` means something only to the gate. */
void restconf_admit(struct restconf_call *call, const char *user, int role);
