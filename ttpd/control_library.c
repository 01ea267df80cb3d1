/* What libttp asks on the control socket: one request of fixed size on each connection. */
#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "ttpd/claims.h"
#include "ttpd/control_client.h"
#include "ttpd/members.h"

static void attach(struct datapath *datapath, void *argument)
{
	struct client *client = argument;

	endpoint_attach(datapath->endpoint, client->socket, &client->request);
	client->socket = -1;
}

static int check_library_request(const struct tables *tables, const struct library_request *request)
{
	if (memcmp(request->magic, LIBRARY_MAGIC, sizeof(request->magic)) != 0 ||
	    request->version != LIBRARY_VERSION)
		return -EPROTO;
	if (!tables->id)
		return -ENETDOWN;
	if (request->operation == LIBRARY_ATTACH || request->operation == LIBRARY_CLAIM)
		return tables->is_switch ? -EOPNOTSUPP : 0;
	if (request->operation == LIBRARY_POD_NODES)
		return 0;
	if (request->operation != LIBRARY_RESOLVE ||
	    !memchr(request->name, 0, sizeof(request->name)))
		return -EINVAL;
	return tables_resolve(tables, request->name) ? 0 : -ENOENT;
}

static void send_pod_nodes(const struct client *client)
{
	struct {
		struct library_reply reply;
		uint32_t ids[LIBRARY_POD_MAX];
	} answer = { .reply.version = LIBRARY_VERSION };

	answer.reply.node = members_list(client->daemon, answer.ids);
	send(client->socket, &answer, sizeof(answer.reply) + answer.reply.node * sizeof(uint32_t),
	     MSG_NOSIGNAL);
}

void control_library_answer(struct client *client)
{
	const struct daemon *daemon = client->daemon;
	const struct library_request *request = &client->request;
	struct library_reply reply = { .error = check_library_request(daemon->tables, request),
				       .version = LIBRARY_VERSION };

	if (daemon->restarting)
		reply.error = -ENOTCONN;
	if (!reply.error && request->operation == LIBRARY_ATTACH) {
		worker_call(daemon->worker, attach, client);
	} else if (!reply.error && request->operation == LIBRARY_CLAIM) {
		claims_add(daemon->claims, client->socket, request);
		client->socket = -1;
	} else if (!reply.error && request->operation == LIBRARY_POD_NODES) {
		send_pod_nodes(client);
	} else {
		reply.node = reply.error ? 0 : tables_resolve(daemon->tables, request->name);
		send(client->socket, &reply, sizeof(reply), MSG_NOSIGNAL);
	}
}
