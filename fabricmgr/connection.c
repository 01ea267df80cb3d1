#include "fabricmgr/connection.h"

#include <event2/bufferevent_ssl.h>
#include <event2/listener.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "common/channel.h"
#include "common/clock.h"
#include "common/frame.h"
#include "common/listen.h"
#include "common/log.h"
#include "common/rundir.h"
#include "config.h"
#include "fabricmgr/contexts/contexts.h"
#include "fabricmgr/events.h"
#include "fabricmgr/leadership.h"
#include "fabricmgr/nodes.h"
#include "fabricmgr/requests.h"
#include "fabricmgr/telemetry/counters.h"
#include "model/model.h"

#define CONNECTIONS_MAX 8192
#define HELLO_TIMEOUT	(10 * SEC)
#define PATROL_MS	1000
/* A host that has lost power sends no FIN. */
#define KEEPALIVE_S	5
#define PEER_TIMEOUT_MS 20000

struct connections {
	struct manager *manager;
	struct tls *tls;
	struct evconnlistener *local, *remote;
	struct sockaddr_un path;
	struct list all;
	unsigned count;
	struct event *patrol;
	struct log_limit refusals;
};

struct connection {
	struct connections *server;
	struct channel *channel;
	struct node *node; /* NULL before its hello */
	SSL *tls;
	uint64_t opened_at;
	bool waiting; /* it said hello to a standby, and will say it again */
	char from[INET6_ADDRSTRLEN + IF_NAMESIZE];
	struct list in_server;
};

static void destroy(struct connection *connection)
{
	channel_finish(connection->channel);
	list_remove(&connection->in_server);
	connection->server->count--;
	free(connection);
}

static void drop(struct connection *connection, const char *reason)
{
	struct manager *manager = connection->server->manager;
	struct node *node = connection->node;

	if (node) {
		events_add(manager, EVENT_WARNING, "node-disconnected", node->name,
			   "node %s disconnected: %s", node->name, reason);
		contexts_lose(manager, node);
		node_leave(manager, node);
	} else if (!manager_serves(manager) || connection->waiting) {
		log_debug("dropped a node at %s: %s", connection->from, reason);
	} else if (log_allowed(&connection->server->refusals)) {
		events_add(manager, EVENT_WARNING, "node-refused", connection->from,
			   "refused a node at %s: %s", connection->from, reason);
	}
	destroy(connection);
}

static void refuse(struct connection *connection, const char *reason)
{
	struct json_object *message = channel_message("error");

	json_set_string(message, "message", reason);
	channel_send(connection->channel, message);
	drop(connection, reason);
}

static int check_certificate(struct connection *connection, const char *name,
			     struct json_error *error)
{
	struct tls_identity identity;
	int err = tls_peer(connection->server->tls, connection->tls, &identity);

	if (err)
		return json_fail(error, "the certificate of %s is %s; issue a new one", name,
				 err == -EKEYREVOKED   ? "revoked"
				 : err == -EKEYEXPIRED ? "expired"
						       : "not one of this fabric's");
	if (identity.kind != TLS_NODE || strcmp(identity.name, name) != 0)
		return json_fail(error, "the certificate is for %s %s, not for node %s",
				 tls_kind_name(identity.kind), identity.name, name);
	return 0;
}

static int check_name(const struct manager *manager, const char *name, struct json_error *error)
{
	const struct lysc_node *leaf =
		lys_find_path(manager->yang, NULL, "/" MODEL_MODULE ":fabric/node/name", 0);
	struct fabric_error cause;

	if (!lyd_value_validate(manager->yang, leaf, name, strlen(name), NULL, NULL, NULL))
		return 0;
	model_take_error(manager->yang, &cause);
	return json_fail(error, "\"%s\" is no node's name: %.150s", name, cause.message);
}

static int check_hello(struct connection *connection, struct json_object *hello,
		       struct json_error *error)
{
	uint64_t newest = json_need_uint(hello, "version", 1, UINT16_MAX, error);
	uint64_t oldest = json_get_uint(hello, "min-version", 1, newest, newest, error);

	if (oldest > MANAGER_PROTOCOL_VERSION)
		return json_fail(error,
				 "the node needs protocol version %u, and this fabricmgr speaks "
				 "version %u; upgrade fabricmgr",
				 (unsigned)oldest, MANAGER_PROTOCOL_VERSION);
	const char *name = json_need_string(hello, "name", FABRIC_NAME_MAX, error);

	if (json_failed(error) || check_name(connection->server->manager, name, error))
		return -EINVAL;
	return connection->tls ? check_certificate(connection, name, error) : 0;
}

static void welcome(struct connection *connection)
{
	const struct store_status *stored = &connection->server->manager->stored;
	struct json_object *message = channel_message("welcome");

	json_set_uint(message, "version", MANAGER_PROTOCOL_VERSION);
	json_set_string(message, "software", PACKAGE_VERSION);
	json_set_string(message, "store", stored->identity);
	json_set_uint(message, "epoch", stored->epoch);
	channel_send(connection->channel, message);
}

/* A node that cannot wait must go on to the next manager in its list. */
static int keep_waiting(struct connection *connection, struct json_object *hello,
			struct json_error *error)
{
	if (!json_get_bool(hello, "waits", false, error))
		return json_fail(error, "%.250s", leadership_refusal(connection->server->manager));
	connection->waiting = true;
	channel_send(connection->channel, channel_message("standby"));
	return 0;
}

void connections_invite(struct connections *connections)
{
	list_for_each(connection, &connections->all, struct connection, in_server)
		if (connection->waiting)
			channel_send(connection->channel, channel_message("elected"));
}

static int take_hello(struct connection *connection, struct json_object *hello,
		      struct json_error *error)
{
	struct manager *manager = connection->server->manager;

	if (check_hello(connection, hello, error))
		return -EINVAL;
	leadership_hear(manager, json_get_string(hello, "store", SIZE_MAX, "", error),
			json_get_uint(hello, "epoch", 0, UINT64_MAX, 0, error));
	if (leadership_role(manager) == STORE_STANDBY)
		return keep_waiting(connection, hello, error);
	connection->waiting = false;
	const char *name = json_need_string(hello, "name", FABRIC_NAME_MAX, error);
	struct node *node = nodes_find(manager, name);

	if (node && node->connection)
		refuse(node->connection, "another ttpd has connected under the same name");
	node = connection->node = node_arrive(manager, name, connection);
	if (!node)
		return json_fail(error, "the manager is out of memory");
	report_text(node->software, sizeof(node->software), hello, "software", error);
	node->workers = (uint16_t)json_get_uint(hello, "workers", 1, UINT16_MAX, 0, error);
	node->knows_keys = json_get_bool(hello, "keys", false, error);
	report_text(node->role, sizeof(node->role), hello, "role", error);
	node->id = (uint32_t)json_get_uint(hello, "id", 0, NODE_ID_MAX, 0, error);
	welcome(connection);
	events_add(manager, EVENT_INFO, "node-connected", name, "node %s connected from %s%s", name,
		   connection->from,
		   node_config(manager, node) ? "" : ", and is not in the fabric");
	if (node_report(manager, node, hello, error))
		return -EINVAL;
	return contexts_hear(manager, node, json_get(hello, "contexts", json_type_object, error),
			     error);
}

/* `ttpcli doctor` asks whether a node would be let in. That displaces nobody, and is no event. */
static void answer_check(struct connection *connection, struct json_object *check)
{
	struct json_error error = { 0 };

	if (check_hello(connection, check, &error)) {
		struct json_object *message = channel_message("error");

		json_set_string(message, "message", error.text);
		channel_send(connection->channel, message);
	} else {
		welcome(connection);
	}
	destroy(connection);
}

static void on_message(void *context, struct json_object *message)
{
	struct connection *connection = context;
	struct manager *manager = connection->server->manager;
	struct json_error error = { 0 };
	const char *type = json_need_string(message, "type", SIZE_MAX, &error);

	if (!strcmp(type, "error")) {
		drop(connection, json_get_string(message, "message", SIZE_MAX, "no cause", &error));
		return;
	}
	if (!connection->node && !strcmp(type, "check")) {
		answer_check(connection, message);
		return;
	}
	/* What it sent before it knew that it would have to wait, its next hello has again. */
	if (connection->waiting && strcmp(type, "hello") != 0) {
		if (!strcmp(type, "request"))
			channel_answer(connection->channel, message);
		return;
	}
	if (!connection->node != !strcmp(type, "hello"))
		json_fail(&error, "a node sends one hello, and sends it first");
	else if (!connection->node)
		take_hello(connection, message, &error);
	else if (!strcmp(type, "ack"))
		node_acknowledge(manager, connection->node, message, &error);
	else if (!strcmp(type, "state"))
		node_report(manager, connection->node, message, &error);
	else if (!strcmp(type, "counters"))
		counters_take(connection->node, message, &error);
	else if (!strcmp(type, "contexts"))
		contexts_hear(manager, connection->node, message, &error);
	else if (!strcmp(type, "reply"))
		requests_take_reply(connection->node, message, &error);
	else if (!strcmp(type, "request"))
		channel_answer(connection->channel, message);
	if (json_failed(&error))
		refuse(connection, error.text);
}

static void on_closed(void *context, const char *reason)
{
	struct connection *connection = context;

	channel_close(connection->channel);
	connection->channel = NULL;
	drop(connection, reason);
}

static const struct channel_handlers handlers = { .message = on_message, .closed = on_closed };

void connection_send(struct connection *connection, const char *message)
{
	channel_send_text(connection->channel, message, strlen(message));
}

static struct bufferevent *start_tls(struct connection *connection, evutil_socket_t fd)
{
	int on = 1, idle = KEEPALIVE_S, timeout = PEER_TIMEOUT_MS;

	setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on));
	setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &idle, sizeof(idle));
	setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &idle, sizeof(idle));
	setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &timeout, sizeof(timeout));
	connection->tls = tls_accept(connection->server->tls, true);
	if (!connection->tls)
		return NULL;
	struct bufferevent *stream = bufferevent_openssl_socket_new(
		connection->server->manager->base, fd, connection->tls, BUFFEREVENT_SSL_ACCEPTING,
		BEV_OPT_CLOSE_ON_FREE);

	if (stream)
		bufferevent_openssl_set_allow_dirty_shutdown(stream, 1);
	return stream;
}

static void on_accept(struct evconnlistener *listener, evutil_socket_t fd, struct sockaddr *address,
		      int size, void *context)
{
	struct connections *server = context;
	bool full = server->count == CONNECTIONS_MAX;
	struct connection *connection = full ? NULL : malloc(sizeof(*connection));
	struct bufferevent *stream = NULL;

	if (full && log_allowed(&server->refusals))
		log_warning("refused a node: %d are connected already", CONNECTIONS_MAX);
	if (connection)
		*connection = (struct connection){ .server = server,
						   .opened_at = clock_now(),
						   .from = "this host" };
	if (connection && listener == server->remote) {
		getnameinfo(address, (socklen_t)size, connection->from, sizeof(connection->from),
			    NULL, 0, NI_NUMERICHOST);
		stream = start_tls(connection, fd);
	} else if (connection) {
		stream = bufferevent_socket_new(server->manager->base, fd, BEV_OPT_CLOSE_ON_FREE);
	}
	if (stream)
		connection->channel =
			channel_open(stream, NODE_TO_MANAGER_MAX, &handlers, connection);
	else
		close(fd);
	if (!connection || !connection->channel) {
		free(connection);
		return;
	}
	list_append(&server->all, &connection->in_server);
	server->count++;
}

/* Out of descriptors, the listener would spin. The patrol turns it on again. */
static void on_accept_error(struct evconnlistener *listener, UNUSED void *context)
{
	log_warning("cannot accept a node: %s; raise the limit on open files", strerror(errno));
	evconnlistener_disable(listener);
}

static void on_patrol(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
	struct connections *server = context;
	uint64_t now = clock_now();

	list_for_each(connection, &server->all, struct connection, in_server) {
		struct json_error error = { 0 };

		if (!connection->node && !connection->waiting &&
		    now - connection->opened_at > HELLO_TIMEOUT)
			drop(connection, "it sent no hello");
		else if (connection->node && connection->tls &&
			 check_certificate(connection, connection->node->name, &error))
			refuse(connection, error.text);
	}
	evconnlistener_enable(server->local);
	if (server->remote)
		evconnlistener_enable(server->remote);
}

static int serve(struct connections *server, int fd, struct evconnlistener **listener)
{
	if (fd < 0)
		return fd;
	*listener = evconnlistener_new(server->manager->base, on_accept, server,
				       LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, fd);
	if (!*listener) {
		close(fd);
		return -ENOMEM;
	}
	evconnlistener_set_error_cb(*listener, on_accept_error);
	return 0;
}

int connections_open(struct connections **opened, struct manager *manager, const char *listen,
		     struct tls *tls)
{
	const struct timeval period = timeval_ms(PATROL_MS);
	struct connections *server = malloc(sizeof(*server));

	if (!server)
		return -ENOMEM;
	*server = (struct connections){ .manager = manager, .tls = tls };
	list_init(&server->all);
	server->patrol = event_new(manager->base, -1, EV_PERSIST, on_patrol, server);
	int err = server->patrol && !event_add(server->patrol, &period) ? 0 : -ENOMEM;

	if (!err)
		err = serve(server, listen_unix(rundir(), MANAGER_NODES_SOCKET, &server->path),
			    &server->local);
	if (!err && listen)
		err = serve(server, listen_tcp(listen, MANAGER_NODES_PORT), &server->remote);
	if (err)
		connections_close(server);
	else
		*opened = server;
	return err;
}

void connections_close(struct connections *connections)
{
	if (!connections)
		return;
	list_for_each(connection, &connections->all, struct connection, in_server) {
		channel_close(connection->channel);
		free(connection);
	}
	if (connections->remote)
		evconnlistener_free(connections->remote);
	if (connections->local)
		evconnlistener_free(connections->local);
	if (connections->path.sun_path[0])
		unlink(connections->path.sun_path);
	if (connections->patrol)
		event_free(connections->patrol);
	free(connections);
}
