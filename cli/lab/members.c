/* Which of a lab's nodes are in a pod. */
#include <stdlib.h>
#include <string.h>

#include "cli/fabric/manager.h"
#include "cli/lab/lab.h"

static bool is_member(struct json_object *pod, const struct lab_node *node)
{
	json_for_each(member, member_of(pod, "member"))
		if (strcmp(json_object_get_string(member), node->name) == 0)
			return true;
	return false;
}

static int compare_ids(const void *left, const void *right)
{
	const struct lab_node *const *a = left, *const *b = right;

	return ((*a)->id > (*b)->id) - ((*a)->id < (*b)->id);
}

static int add_members(const struct lab *lab, struct json_object *pod, struct lab_members *members)
{
	for (const struct lab_node *node = lab->nodes; node < lab->nodes + lab->node_count;
	     node++) {
		if (!node->managed || !is_member(pod, node))
			continue;
		if (!lab_daemon_pid(lab, node->name))
			return cli_error("ttpd is not running on %s; run 'ttpcli lab start %s', or "
					 "take the node out of the pod",
					 node->name, node->name);
		members->nodes[members->count++] = node;
	}
	if (!members->count)
		return cli_error("no managed endpoint of the lab is in the pod %s; see 'ttpcli pod "
				 "list'",
				 name_of(pod));
	qsort(members->nodes, members->count, sizeof(void *), compare_ids);
	return CLI_OK;
}

/* Pods change while a lab runs, so only its manager knows them. */
int lab_pod_members(const struct lab *lab, const char *name, struct lab_members *members)
{
	struct json_object *state = NULL;
	struct client client;

	members->count = 0;
	if (client_open_local(&client, lab->root) ||
	    client_get(&client, CLIENT_STATE "?fields=pod", &state))
		cli_error("%s", client.error);
	client_close(&client);
	struct json_object *pods = take_list(state, "pod");
	struct json_object *pod = pods ? find_entry(pods, "pod", name) : NULL;
	int status = pod ? add_members(lab, pod, members) : CLI_FAILED;

	json_object_put(pods);
	return status;
}
