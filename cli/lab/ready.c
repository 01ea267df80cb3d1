/* Waits until a lab, or a part that was started again, carries traffic. */
#include <string.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/daemon.h"
#include "cli/fabric/client.h"
#include "cli/lab/lab.h"
#include "cli/output.h"
#include "common/clock.h"
#include "common/rundir.h"

#define START_LIMIT (30 * SEC)
/* Added for each node, since they all share this machine's cores. */
#define NODE_LIMIT (SEC / 2)
/* For links after a restart. One that stays down has a fault of the user's making. */
#define SETTLE_LIMIT (3 * SEC)
#define PAUSE_MIN_US 2000
#define PAUSE_MAX_US 50000

struct wait {
	const struct lab *lab;
	const char *node; /* the one to wait for, or NULL for all */
	char missing[512];
};

/* Says whether the wait is over, and if not, what is missing. */
typedef bool condition(struct wait *wait);

__attribute__((format(printf, 2, 3))) static bool not_yet(struct wait *wait, const char *format,
							  ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(wait->missing, sizeof(wait->missing), format, args);
	va_end(args);
	return false;
}

static bool manager_answers(struct wait *wait)
{
	return lab_socket_answers(wait->lab, FABRICMGR_SOCKET) ||
	       not_yet(wait, "the manager does not answer");
}

static bool bridges_forward(struct wait *wait)
{
	return !lab_bridges_learning(wait->lab) ||
	       not_yet(wait, "a bridge has a port that does not forward");
}

/* A node that has a slice, from its disk or the manager, serves applications. */
static bool node_answers(struct wait *wait)
{
	struct json_object *stats;
	int err = daemon_query(lab_path(wait->lab, wait->node, NULL).text, "stats", &stats);
	bool ready = !err && json_number(stats, "id");

	json_object_put(stats);
	return ready || not_yet(wait, "%s does not answer, or has no slice", wait->node);
}

static bool is_working(const char *state)
{
	return strcmp(state, "up") == 0 || strcmp(state, "standby") == 0;
}

static bool ports_work(struct wait *wait)
{
	struct json_object *stats;
	bool ready = !daemon_query(lab_path(wait->lab, wait->node, NULL).text, "stats", &stats);
	struct json_object *ports = json_object_object_get(stats, "ports");

	for (size_t i = 0; i < json_length(ports); i++) {
		struct json_object *port = json_object_array_get_idx(ports, i);
		bool is_cut = !json_flag(port, "carrier") &&
			      strcmp(json_text(port, "mode", ""), "closed") != 0;

		ready &= is_cut || is_working(json_text(port, "state", ""));
	}
	json_object_put(stats);
	return ready;
}

static bool node_is_current(struct wait *wait, struct json_object *node)
{
	const char *name = json_text(node, "name", "?"), *error = json_text(node, "error", NULL);
	struct json_object *connected = json_object_object_get(node, "connected");

	if (!connected) /* unmanaged */
		return true;
	/* After a restart, those that were killed are not waited for. */
	if (!json_object_get_boolean(connected))
		return (wait->node && !lab_daemon_pid(wait->lab, name)) ||
		       not_yet(wait, "%s has not connected to the manager", name);
	if (error)
		return not_yet(wait, "%s refuses its configuration: %s", name, error);
	return !json_flag(node, "behind") || not_yet(wait, "%s does not have its routes", name);
}

static bool link_works(struct wait *wait, struct json_object *link)
{
	const char *state = json_text(link, "state", "?"), *reason = json_text(link, "reason", "");
	const char *a = json_text(json_object_object_get(link, "a"), "node", "");
	const char *b = json_text(json_object_object_get(link, "b"), "node", "");

	if (wait->node && strcmp(a, wait->node) != 0 && strcmp(b, wait->node) != 0)
		return true;
	/* With all nodes connected, "unknown" is left for links between unmanaged ones. */
	return is_working(state) || strcmp(state, "unknown") == 0 ||
	       not_yet(wait, "the link %s is %s%s%s", json_text(link, "name", "?"), state,
		       *reason ? ": " : "", reason);
}

static bool fabric_works(struct wait *wait)
{
	struct json_object *state = NULL;
	struct client client;
	bool ready = true;

	if (client_open_local(&client, wait->lab->root) ||
	    client_get(&client, CLIENT_STATE "?fields=name;node;link", &state))
		ready = not_yet(wait, "%.400s", client.error);
	struct json_object *nodes = json_object_object_get(state, "node");
	struct json_object *links = json_object_object_get(state, "link");

	for (size_t i = 0; ready && i < json_length(nodes); i++)
		ready = node_is_current(wait, json_object_array_get_idx(nodes, i));
	for (size_t i = 0; ready && i < json_length(links); i++)
		ready = link_works(wait, json_object_array_get_idx(links, i));
	json_object_put(state);
	client_close(&client);
	return ready;
}

enum outcome {
	HOLDS,
	TIMED_OUT,
	BROKEN,
};

static enum outcome poll_until(struct wait *wait, condition *holds, uint64_t limit)
{
	uint64_t deadline = clock_now() + limit;

	for (unsigned pause = PAUSE_MIN_US; !holds(wait);
	     pause = MIN(pause * 5 / 4, PAUSE_MAX_US)) {
		if (lab_interrupted() || lab_daemons_check(wait->lab))
			return BROKEN;
		if (clock_now() > deadline)
			return TIMED_OUT;
		usleep(pause);
	}
	return HOLDS;
}

static int require(const struct lab *lab, const char *node, condition *holds)
{
	uint64_t limit = START_LIMIT + lab->node_count * NODE_LIMIT;
	struct wait wait = { .lab = lab, .node = node };
	enum outcome outcome = poll_until(&wait, holds, limit);

	if (outcome == TIMED_OUT)
		cli_error("gave up after %u s: %s", (unsigned)(limit / SEC), wait.missing);
	return outcome == HOLDS ? CLI_OK : CLI_FAILED;
}

static int hope_for(const struct lab *lab, const char *node, condition *holds, uint64_t limit)
{
	struct wait wait = { .lab = lab, .node = node };

	return poll_until(&wait, holds, limit) == BROKEN ? CLI_FAILED : CLI_OK;
}

int lab_wait_for_manager(const struct lab *lab)
{
	return require(lab, NULL, manager_answers);
}

int lab_wait_for_fabric(const struct lab *lab)
{
	return require(lab, NULL, bridges_forward) || require(lab, NULL, fabric_works);
}

int lab_wait_for_bridges(const struct lab *lab)
{
	return hope_for(lab, NULL, bridges_forward, 2 * SETTLE_LIMIT);
}

int lab_wait_for_restart(const struct lab *lab, const char *name)
{
	bool is_manager = strcmp(name, LAB_MANAGER) == 0;

	if (require(lab, name, is_manager ? manager_answers : node_answers))
		return CLI_FAILED;
	bool has_manager = lab_socket_answers(lab, FABRICMGR_SOCKET);

	return hope_for(lab, name, has_manager ? fabric_works : ports_work, SETTLE_LIMIT);
}
