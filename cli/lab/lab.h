/*
 * A lab: a fabric built from network namespaces on one machine. Its files are under
 * $TTP_RUNDIR/lab, in a directory for each daemon, which is also that node's TTP_RUNDIR.
 *
 * In this directory, a function that returns an int returns the exit status, and has reported
 * any failure, unless its comment says otherwise.
 */
#pragma once

#include <limits.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

#define LAB_NAME_MAX 64
/* A socket's path is no longer, and neither are the parts that lead to one. */
#define LAB_ROOT_MAX 108
/* Each daemon takes tens of MiB. */
#define LAB_NODES_MAX  256
#define LAB_LINKS_MAX  2048
#define LAB_QUEUES_MAX 64
/* What stands for fabricmgr where a node's name may. */
#define LAB_MANAGER	 "manager"
#define LAB_NODES_SOCKET "fabricmgr-nodes.sock"

struct lab_node {
	char name[LAB_NAME_MAX + 1];
	char address[INET6_ADDRSTRLEN + 4]; /* "" if it has none */
	uint32_t id;
	bool is_switch, managed;
};

struct lab_link {
	char name[LAB_NAME_MAX + 1];
	struct lab_end {
		const struct lab_node *node;
		char port[IF_NAMESIZE];
	} ends[2];
	uint64_t rate_mbps; /* 0 for no limit */
};

struct lab {
	char root[LAB_ROOT_MAX]; /* the run directory, absolute */
	bool made_root;		 /* the lab made that directory, and removes it */
	int lock;		 /* held by commands that change the lab; else -1 */

	char name[LAB_NAME_MAX + 1]; /* "" until a plan is loaded */
	bool direct;
	unsigned mtu;
	struct lab_node *nodes;
	struct lab_link *links;
	size_t node_count, link_count;

	/* Only `lab up` knows these. */
	unsigned workers, queues; /* of each daemon, and of each port */
	struct {
		bool wanted;
		uint16_t port; /* 0 for any */
		char url[80];  /* with the password */
	} map;
};

struct lab_text {
	char text[LAB_ROOT_MAX + 3 * LAB_NAME_MAX];
};

/* Finds the run directory, also from inside a node. Call lab_close() whatever it returns. */
int lab_locate(struct lab *lab);
/* Waits for other commands that change this lab. */
int lab_lock(struct lab *lab);
void lab_close(struct lab *lab);

/* ROOT/lab/DAEMON/FILE, or the start of it where the rest is NULL. */
struct lab_text lab_path(const struct lab *lab, const char *daemon, const char *file);
/* The namespace of a node; for NULL, the one that holds the cables. */
struct lab_text lab_namespace(const struct lab *lab, const struct lab_node *node);

int lab_write_file(const char *path, const char *text);
/* Whether a server answers at the socket of that name in the run directory. */
bool lab_socket_answers(const struct lab *lab, const char *name);

static inline bool lab_is_bridge(const struct lab_node *node)
{
	return node->is_switch && !node->managed;
}

/* commands.c */

/* Finds a running lab, for a caller that may enter it. Call lab_close() whatever it returns. */
int lab_open_to_enter(struct lab *lab);
/* Becomes the command, or returns the status that a shell would give. */
int lab_execute(char **command);

/* plan.c: what the lab consists of, from a fabric file or as `lab up` stored it. */

/* Also returns the fabric as fabricmgr should load it, in a string that the caller frees. */
int lab_plan_from_file(struct lab *lab, const char *path, char **text);
#define LAB_PLAN_FILE ".ttp-lab.json"
int lab_plan_store(const struct lab *lab);
/* Whether a lab is here, whole or not. */
bool lab_exists(const struct lab *lab);
/* Returns false, and reports nothing, if there is no plan or it is damaged. */
bool lab_plan_load(struct lab *lab);

/* By name or, for a node, by id. They report an unknown one, and return NULL. */
const struct lab_node *lab_find_node(const struct lab *lab, const char *name);
const struct lab_link *lab_find_link(const struct lab *lab, const char *name);

/* network.c: namespaces, ports and bridges. */

/* Fails if a namespace that the lab needs is taken. */
int lab_network_check(const struct lab *lab);
int lab_network_build(const struct lab *lab);
/* Whether a bridge has a port that is not yet in use. */
bool lab_bridges_learning(const struct lab *lab);
int lab_bridge_set(const struct lab *lab, const struct lab_node *node, bool up);

/* daemons.c: NAME is a managed node's, or LAB_MANAGER. */

int lab_daemon_configure(const struct lab *lab, const struct lab_node *node);
int lab_manager_configure(struct lab *lab);
int lab_daemon_start(const struct lab *lab, const char *name);
int lab_daemon_kill(const struct lab *lab, const char *name);
/* Its process id, or 0 if it does not run. */
int lab_daemon_pid(const struct lab *lab, const char *name);
/* Fails, and shows the end of its log, if a daemon that this process started has exited. */
int lab_daemons_check(const struct lab *lab);
/* Also finds one whose namespace has lost its name. */
int lab_daemons_kill_all(const struct lab *lab);
/* Kills the daemons that this process started. */
void lab_daemons_abandon(void);
struct lab_text lab_daemon_log(const struct lab *lab, const char *name);
/* Moves this process to a node: its namespace, its TTP_RUNDIR, and our programs in PATH. */
int lab_enter(const struct lab *lab, const struct lab_node *node);
/* Where this ttpcli is; in a build tree, the top of that. */
void lab_own_directory(char directory[PATH_MAX]);

/* members.c */

struct lab_members {
	const struct lab_node *nodes[LAB_NODES_MAX];
	unsigned count;
};

/* The managed endpoints that are in a pod now, by id. Fails if there is none, or one is down. */
int lab_pod_members(const struct lab *lab, const char *name, struct lab_members *members);

/* map.c */

struct json_object;
/* Makes the map's user and URL, and adds to the manager's settings. */
int lab_map_configure(struct lab *lab, struct json_object *settings);

/* ready.c: each gives up after a while, and says what it was waiting for. */

int lab_wait_for_manager(const struct lab *lab);
int lab_wait_for_bridges(const struct lab *lab);
/* Until every link is up and every node has its routes. */
int lab_wait_for_fabric(const struct lab *lab);
/* After a restart, when some links may be faulty on purpose. */
int lab_wait_for_restart(const struct lab *lab, const char *name);

/* up.c and down.c */

/* Takes a planned lab, and the text of its fabric. */
int lab_up(struct lab *lab, const char *fabric);
/* Whether the user has asked `lab up` to stop. */
bool lab_interrupted(void);
/* Removes whatever there is of the lab, with or without a plan. */
int lab_down(struct lab *lab);
