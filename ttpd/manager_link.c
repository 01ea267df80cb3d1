/*
 * The node keeps a connection to every manager, and follows the one with the highest epoch. So it
 * need not notice that a leader has gone quiet: the next one says when it has been elected.
 */
#include "ttpd/manager_link.h"

#include <errno.h>
#include <event2/dns.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/headroom.h"
#include "config.h"
#include "ttpd/context_link.h"
#include "ttpd/lifecycle.h"
#include "ttpd/manager_call.h"
#include "ttpd/requests.h"
#include "ttpd/slice.h"
#include "ttpd/stored.h"

/* Of managers that do not share a store, the first in the list is preferred. */
#define HEAD_START (100 * MSEC)

struct contact {
	struct manager_call call;
	bool greeted; /* it has our hello, and has not said that it stands by */
	uint64_t
		spare_in; /* an epoch in which dialling it is of no use while another is followed */
};

struct manager_link {
	struct daemon *daemon;
	struct dialler dialler;
	struct contact contacts[MANAGERS_MAX];
	unsigned count;
	struct contact *followed; /* or NULL */
	struct saving *saving;
	struct json_object *ack; /* waits for that */
	/* The newest leader known, which no older one of the same store may follow. */
	char store[NODE_NAME_MAX + 1];
	uint64_t epoch;
	char problem[CALL_REASON_MAX];
};

static struct manager_link *link_of(struct manager_call *call)
{
	return container_of(call->dialler, struct manager_link, dialler);
}

static struct contact *contact_of(struct manager_call *call)
{
	return container_of(call, struct contact, call);
}

/* A second address of the leader must not displace the first. */
static bool is_wanted(struct manager_call *call)
{
	return !link_of(call)->followed || contact_of(call)->spare_in != link_of(call)->epoch;
}

static void on_lost(struct manager_call *call, const char *reason)
{
	struct manager_link *link = link_of(call);
	bool followed = link->followed == contact_of(call);

	contact_of(call)->greeted = false;
	if (followed) {
		json_object_put(link->ack);
		link->ack = NULL;
		link->followed = NULL;
	}
	snprintf(link->problem, sizeof(link->problem), "%s", call->last_failure);
	if (reason && link->followed)
		log_info("not connected to the manager at %s: %s", call->address->text, reason);
	else if (reason)
		log_warning("%s the manager at %s: %s; %s", followed ? "lost" : "cannot reach",
			    call->address->text, reason,
			    link->daemon->tables->id
				    ? "traffic goes on as it is"
				    : "this node passes nothing until it has a slice");
}

static void greet(struct manager_call *call)
{
	const struct manager_link *link = link_of(call);
	const struct daemon *daemon = link->daemon;
	const struct tables *tables = daemon->tables;
	struct json_object *hello = channel_message("hello");
	const char *role = tables->is_switch ? "switch" : "endpoint";

	json_set_uint(hello, "version", MANAGER_PROTOCOL_VERSION);
	json_set_uint(hello, "min-version", MANAGER_PROTOCOL_VERSION);
	json_set_string(hello, "software", PACKAGE_VERSION);
	json_set_uint(hello, "workers", daemon->workers.count);
	json_set_string(hello, "pending-restart", lifecycle_pending_restart(daemon));
	json_set_string(hello, "name", daemon->settings->node);
	if (tables->id || daemon->settings->id)
		json_set_uint(hello, "id", tables->id ? tables->id : daemon->settings->id);
	json_set_string(hello, "role", tables->id ? role : daemon->settings->role);
	json_set_bool(hello, "waits", true);
	json_set_bool(hello, "keys", true);
	if (*link->store) {
		json_set_string(hello, "store", link->store);
		json_set_uint(hello, "epoch", link->epoch);
	}
	json_object_object_add(hello, "ports", json_object_get(daemon->reported));
	context_link_report(daemon->contexts, json_set_object(hello, "contexts"));
	channel_send(call->channel, hello);
	contact_of(call)->greeted = true;
}

static void note_leader(struct manager_link *link, struct json_object *message,
			struct json_error *error)
{
	const char *store = json_get_string(message, "store", NODE_NAME_MAX, "", error);
	uint64_t epoch = json_get_uint(message, "epoch", 0, UINT64_MAX, 0, error);

	if (!strcmp(store, link->store) && epoch < link->epoch)
		json_fail(error, "it has epoch %ju, and this node has already followed epoch %ju",
			  (uintmax_t)epoch, (uintmax_t)link->epoch);
	if (json_failed(error))
		return;
	snprintf(link->store, sizeof(link->store), "%s", store);
	link->epoch = epoch;
}

static void take_welcome(struct manager_call *call, struct json_object *message)
{
	struct manager_link *link = link_of(call);
	struct contact *former = link->followed == contact_of(call) ? NULL : link->followed;
	struct json_error error = { 0 };
	uint64_t version = json_need_uint(message, "version", 0, UINT32_MAX, &error);

	if (version != MANAGER_PROTOCOL_VERSION)
		json_fail(&error, "it speaks protocol version %u, and this ttpd version %d",
			  (unsigned)version, MANAGER_PROTOCOL_VERSION);
	if (former && strcmp(json_get_string(message, "store", NODE_NAME_MAX, "", &error),
			     link->store) != 0) {
		contact_of(call)->spare_in = link->epoch;
		json_fail(&error, "this node follows a manager of another store");
	}
	note_leader(link, message, &error);
	if (json_failed(&error)) {
		call_hang_up(call, error.text);
		return;
	}
	json_object_put(link->ack);
	link->ack = NULL;
	link->followed = contact_of(call);
	link->followed->spare_in = link->epoch;
	if (former)
		call_hang_up(&former->call, "this node follows a newer leader");
	log_info("connected to the manager at %s", call->address->text);
	call->last_failure[0] = '\0';
}

static void take_standby(struct manager_call *call)
{
	struct manager_link *link = link_of(call);

	if (link->followed == contact_of(call)) {
		call_hang_up(call, "it has stepped down");
		return;
	}
	contact_of(call)->greeted = false;
	call_succeeded(call);
	call->last_failure[0] = '\0';
	snprintf(link->problem, sizeof(link->problem), "only a standby answers");
	log_info("the manager at %s stands by", call->address->text);
}

/* A slice is stored before it is acknowledged, or a restart could bring back a former pod. */
static void acknowledge(void *context)
{
	struct manager_link *link = context;

	stored_finish(link->saving);
	link->saving = NULL;
	if (stored_state() == STORED_OUTDATED && !json_object_object_get(link->ack, "error"))
		json_set_string(link->ack, "error",
				"the slice is in force, but the node's disk takes no writes, and a "
				"restart would bring the old one back");
	if (link->ack)
		channel_send(link->followed->call.channel, link->ack);
	link->ack = NULL;
}

static void take_slice(struct manager_link *link, struct json_object *message)
{
	struct daemon *daemon = link->daemon;
	struct json_error error = { 0 };

	note_leader(link, message, &error);
	if (json_failed(&error)) {
		call_hang_up(&link->followed->call, error.text);
		return;
	}

	/* Only a new connection brings a slice while the last is still being written. */
	acknowledge(link);

	struct json_object *slice = slice_merge(daemon->slice, message, &error);
	struct json_object *ack = channel_message("ack");
	bool is_new = slice && !json_object_equal(slice, daemon->slice);

	/* A slice is never refused for want of it: it may take the node out of a pod. */
	headroom_restore();
	if (is_new ? daemon_apply(daemon, slice, &error) == 0
		   : slice && stored_state() != STORED_CURRENT)
		link->saving = stored_save(daemon, acknowledge, link);
	json_object_put(slice);
	json_set_uint(ack, "generation",
		      json_get_uint(message, "generation", 0, UINT64_MAX, 0, &error));
	if (json_failed(&error)) {
		json_set_string(ack, "error", error.text);
		if (log_allowed(&daemon->log_limit))
			log_error("the manager's slice is refused: %s", error.text);
	} else {
		call_succeeded(&link->followed->call);
	}
	link->ack = ack;
	if (!link->saving)
		acknowledge(link);
}

static void on_message(struct manager_call *call, struct json_object *message)
{
	struct manager_link *link = link_of(call);
	struct json_error error = { 0 };
	const char *type = json_get_string(message, "type", NAME_MAX, "", &error);
	bool followed = link->followed == contact_of(call);

	if (!strcmp(type, "welcome"))
		take_welcome(call, message);
	else if (!strcmp(type, "standby"))
		take_standby(call);
	else if (!strcmp(type, "elected") && !contact_of(call)->greeted)
		greet(call);
	else if (!strcmp(type, "slice") && followed)
		take_slice(link, message);
	else if (!strcmp(type, "contexts") && followed)
		context_link_take(link->daemon->contexts, message);
	else if (!strcmp(type, "request") && followed)
		requests_answer(link->daemon, call->channel, message);
	else if (!strcmp(type, "request"))
		channel_answer(call->channel, message);
}

static int prepare_tls(struct manager_link *link)
{
	const char *dir = link->daemon->settings->tls_dir;

	if (!dir[0])
		return 0;
	/* Without a name server it still knows /etc/hosts, and numeric addresses. */
	link->dialler.dns = evdns_base_new(link->daemon->events, EVDNS_BASE_DISABLE_WHEN_INACTIVE);
	if (link->dialler.dns)
		evdns_base_resolv_conf_parse(link->dialler.dns, DNS_OPTIONS_ALL,
					     "/etc/resolv.conf");
	return tls_open(&link->dialler.tls, dir);
}

int manager_link_start(struct manager_link **started, struct daemon *daemon)
{
	const struct settings *settings = daemon->settings;
	struct manager_link *link = calloc(1, sizeof(*link));
	struct json_error ignored = { 0 };
	int err = -ENOMEM;

	if (link) {
		link->daemon = daemon;
		link->dialler = (struct dialler){ .events = daemon->events,
						  .wanted = is_wanted,
						  .connected = greet,
						  .message = on_message,
						  .lost = on_lost };
		note_leader(link, daemon->slice, &ignored);
		err = prepare_tls(link);
	}
	for (; !err && link->count < settings->manager_count; link->count++)
		err = call_start(&link->contacts[link->count].call, &link->dialler,
				 &settings->managers[link->count], link->count * HEAD_START);
	if (err == -ENOMEM)
		log_error("out of memory");
	if (err)
		manager_link_stop(link);
	else
		*started = link;
	return err;
}

void manager_link_stop(struct manager_link *link)
{
	if (!link)
		return;
	stored_finish(link->saving);
	json_object_put(link->ack);
	for (unsigned i = 0; i < link->count; i++)
		call_stop(&link->contacts[i].call);
	if (link->dialler.dns)
		evdns_base_free(link->dialler.dns, 0);
	tls_close(link->dialler.tls);
	free(link);
}

bool manager_link_connected(const struct manager_link *link)
{
	return link->followed;
}

/* A manager whose welcome is on its way must hear what has changed since the hello. */
void manager_link_send(struct manager_link *link, struct json_object *message)
{
	for (unsigned i = 0; i < link->count; i++)
		if (link->contacts[i].greeted)
			channel_send(link->contacts[i].call.channel, json_object_get(message));
	json_object_put(message);
}

void manager_link_report(struct manager_link *link, struct json_object *rows)
{
	struct json_object *message = channel_message("state");

	json_object_object_add(message, "ports", json_object_get(rows));
	manager_link_send(link, message);
}

void manager_link_report_restart(struct manager_link *link)
{
	const char *reason = lifecycle_pending_restart(link->daemon);
	struct json_object *message = channel_message("state");

	json_set_string(message, "pending-restart", reason ? reason : "");
	manager_link_send(link, message);
}

const char *manager_link_problem(const struct manager_link *link)
{
	return link->followed || !*link->problem ? NULL : link->problem;
}

struct tls *manager_link_tls(const struct manager_link *link)
{
	return link->dialler.tls;
}
