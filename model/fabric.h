/* A fabric's configuration as plain C. It knows no libyang; model/model.h fills it in. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/suggest.h"

#define FABRIC_NAME_MAX	   63
#define ENDPOINT_PORTS_MAX 64 /* and the most that a ttpd drives */
#define POD_MEMBERS_MAX	   2048

/* What is wrong with a configuration. */
struct fabric_error {
	char path[256]; /* the instance identifier of the node at fault, or empty */
	char message[512];
	unsigned line; /* in the file, or 0 */
};

/* What contexts may take of one switch. */
struct tree_quota {
	uint32_t trees, buffer_mib;
};

struct fabric_pod {
	char name[FABRIC_NAME_MAX + 1];
	bool owned;
	bool encrypt;
	struct tree_quota tree_quota;

	struct fabric_node **members; /* sorted by id */
	uint32_t member_count;
};

struct fabric_node {
	char name[FABRIC_NAME_MAX + 1];
	char pod_name[FABRIC_NAME_MAX + 1]; /* empty for none */
	char address[INET6_ADDRSTRLEN];	    /* empty for none */
	uint32_t id;
	uint32_t rate_mbps;   /* 0 for no cap */
	uint32_t connections; /* 0 to size the table for the pod */
	bool is_switch;
	bool managed;
	bool two_way;

	struct fabric_pod *pod;	    /* or NULL */
	struct fabric_port **ports; /* sorted by name */
	uint32_t port_count;
};

/* One end of a link. */
struct fabric_port {
	char node_name[FABRIC_NAME_MAX + 1];
	char name[FABRIC_NAME_MAX + 1];
	uint16_t vlan; /* 0 for untagged */
	bool sets_pause, pause;

	uint16_t index; /* for its MAC: unique on the node, and follows from the name */
	struct fabric_node *node;
	struct fabric_link *link;
	struct fabric_port *far;
};

struct fabric_link {
	char name[FABRIC_NAME_MAX + 1];
	struct fabric_port ends[2]; /* a, then b */
	uint32_t rate_mbps;	    /* 0 if not given */
	bool spare;
	bool high_priority;
	bool protect;
};

/* The leaves of the same names in the container "health". */
struct fabric_health {
	uint32_t loss_ppm, corrupt_ppm, clean_s;
	uint32_t flap_penalty, flap_out, flap_back, half_life_s;
	uint32_t max_removed;
	bool report_only, auto_protect;
};

struct fabric_security {
	bool authenticate_links;
	uint32_t rekey_s, grace_s;
};

struct fabric_contexts {
	struct tree_quota per_pod, per_switch;
	uint32_t requests_per_s;
};

/* In each structure, the members after the blank line are set by fabric_resolve(). */
struct fabric {
	char name[FABRIC_NAME_MAX + 1];
	uint32_t mtu, hello_ms, misses;
	struct fabric_health health;
	struct fabric_security security;
	struct fabric_contexts contexts;
	struct fabric_pod *pods; /* these three in the file's order */
	struct fabric_node *nodes;
	struct fabric_link *links;
	uint32_t pod_count, node_count, link_count;

	struct fabric_node **by_id; /* all nodes, sorted */
	struct fabric_index *index;
};

/* Zeroed entries to fill in. NULL if out of memory. */
struct fabric *fabric_new(uint32_t pods, uint32_t nodes, uint32_t links);
/* Follows the names, and checks what YANG cannot check quickly. Returns 0, -EINVAL or -ENOMEM. */
int fabric_resolve(struct fabric *fabric, struct fabric_error *error);
void fabric_free(struct fabric *fabric);

/* Each returns NULL if there is none. */
struct fabric_pod *fabric_pod(const struct fabric *fabric, const char *name);
struct fabric_node *fabric_node(const struct fabric *fabric, const char *name_or_id);
struct fabric_node *fabric_node_by_id(const struct fabric *fabric, uint32_t id);
struct fabric_link *fabric_link(const struct fabric *fabric, const char *name);
struct fabric_port *fabric_port(const struct fabric_node *node, const char *name);

static inline bool fabric_is_unmanaged_switch(const struct fabric_node *node)
{
	return node->is_switch && !node->managed;
}

/* Whether both have an address of the same family, and so talk TTP in UDP. */
bool fabric_over_udp(const struct fabric_node *a, const struct fabric_node *b);

#define FABRIC_WARNING_MAX 256
/* Why a valid node would not work on a real host, or "". */
const char *fabric_node_warning(const struct fabric_node *node, char text[FABRIC_WARNING_MAX]);

/* Each gives "; did you mean 'NAME'?" for a mistyped name, or "". The text lives in `hint`. */
const char *fabric_hint_node(const struct fabric *fabric, const char *typed,
			     struct suggestion *hint);
const char *fabric_hint_pod(const struct fabric *fabric, const char *typed,
			    struct suggestion *hint);

/* As fabric_node(), and says in `error` that there is none. */
const struct fabric_node *fabric_need_node(const struct fabric *fabric, const char *name_or_id,
					   struct fabric_error *error);
/* The same for fabric_link(). */
const struct fabric_link *fabric_need_link(const struct fabric *fabric, const char *name,
					   struct fabric_error *error);

/* Sets the message, and leaves the path and line. Returns -EINVAL. */
int fabric_fail(struct fabric_error *error, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

#define FABRIC_ERROR_TEXT_MAX 1280
/* "FILE: line 7: MESSAGE (at PATH)", without the parts that are unknown. `file` may be NULL. */
const char *fabric_error_text(const struct fabric_error *error, const char *file,
			      char text[FABRIC_ERROR_TEXT_MAX]);
