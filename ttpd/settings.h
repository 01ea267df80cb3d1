/* How the daemon was started: its command line, and the file that --config names. */
#pragma once

#include "common/listen.h"
#include "common/log.h"
#include "common/settings.h"
#include "ttpd/crew/cpus.h"
#include "ttpd/quota_settings.h"
#include "ttpd/tables.h"

#define STATE_DIR_DEFAULT "/var/lib/ttp"
#define MANAGERS_MAX	  8

enum io_choice {
	IO_AUTO,
	IO_GENERIC,
	IO_PACKET
};

struct settings_port {
	char name[IFNAMSIZ];
	uint32_t vlan; /* wide, to leave no padding: a reload compares ports as memory */
	enum pause_choice pause;
	uint32_t rate_mbps;
};

struct manager_address {
	char text[256];	 /* as given */
	char place[256]; /* a socket's path, or a host */
	uint16_t port;	 /* 0 for a Unix socket */
};

/* A reload compares two of these byte for byte, so none may point to the heap. */
struct settings {
	int argc;
	char **argv;
	const char *file; /* among the arguments, or NULL */

	bool standalone;
	uint32_t id; /* on a managed node, it and the role are only reported for discovery */
	const char *role;
	char node[NODE_NAME_MAX + 1];
	unsigned port_count;
	struct settings_port ports[PORTS_MAX];
	struct ip_address address;
	uint32_t host_mask;

	unsigned manager_count;
	struct manager_address managers[MANAGERS_MAX];
	char slice_file[PATH_MAX], state_dir[PATH_MAX], tls_dir[PATH_MAX]; /* may be empty */
	char key_file[PATH_MAX];					   /* the same */
	char metrics[LISTEN_TEXT_MAX]; /* where to serve them; may be empty */

	uint32_t connections, rate_mbps; /* 0: not set */
	uint32_t workers;
	struct cpus cpus;
	bool two_way, base_only;
	bool busy_poll, no_huge_pages, xdp_forwarding;
	enum io_choice io;
	enum log_level log_level;

	char user[LOGIN_NAME_MAX]; /* to become; may be empty */
	bool no_sandbox;
	struct quotas quotas;
};

extern const char *const io_names[];

/* Each returns 0 or a negative errno, and says why in the error. */
int settings_read_file(struct settings *settings, const char *path, struct json_error *error);
/* IF[,vlan=N][,rate-mbps=N][,pause=on|off] */
int settings_add_port(struct settings *settings, const char *text, struct json_error *error);
/* unix:PATH or tls://HOST[:PORT] */
int settings_add_manager(struct settings *settings, const char *text, struct json_error *error);
/* ADDRESS/LENGTH, once the id is set. */
int settings_set_address(struct settings *settings, const char *text, struct json_error *error);

/* Returns -1 to go on, or the exit status once it has printed help or a fault. */
int settings_from_arguments(struct settings *settings, int argc, char **argv);

/* As the kernel has it. */
bool interface_name_valid(const char *name);
/* Returns 0 or -EINVAL. */
int ip_parse(struct ip_address *address, const char *text);
