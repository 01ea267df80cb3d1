/* `doctor`: what its checks share. None of them changes anything. */
#pragma once

#include <string.h>
#include <sys/types.h>

#include "cli/fabric/manager.h"
#include "ttpd/settings.h"

enum finding_level {
	FINDING_OK,
	FINDING_NOTE,	 /* worth knowing, or could not be checked */
	FINDING_WARNING, /* it works, but worse than it could, or not for long */
	FINDING_PROBLEM,
};

/* A port to examine, and what is wanted of it. */
struct examined_port {
	char name[IFNAMSIZ];
	enum pause_choice pause;
	struct json_object *status; /* from the daemon, or NULL */
};

struct examination {
	struct json_object *findings;
	struct json_object *stats; /* NULL unless a ttpd has answered */
	bool daemon_hidden;	   /* one runs, and has not */
	pid_t daemon_pid;	   /* 0 if unknown */
	struct settings *settings; /* NULL without a good file */
	uint32_t fabric_mtu;	   /* 0 if unknown */
	unsigned port_count;
	struct examined_port ports[PORTS_MAX];
};

/* `subject` may be NULL. Every finding but FINDING_OK is followed by a remedy(). */
void finding(struct examination *exam, enum finding_level level, const char *check,
	     const char *subject, const char *format, ...) PRINTF_LIKE(5);
void remedy(struct examination *exam, const char *format, ...) PRINTF_LIKE(2);

/* Finds the daemon, its settings and its ports. `config` may be NULL, and `names` ends with NULL.
 */
void survey(struct examination *exam, const char *config, char **names);
/* The file that a process was given with --config. False if it has none, or does not let us see. */
bool config_of_process(pid_t pid, char path[PATH_MAX]);
/* The process that listens on a socket of the run directory, or a negative errno. */
pid_t listener_of(const char *socket_name);
/* The packaged file of a daemon, unless it is absent or TTP_RUNDIR points away from the host's. */
const char *packaged_config(const char *path);

void check_host(struct examination *exam);
/* Of the running daemon, or else of its settings. */
unsigned worker_count(const struct examination *exam);
void check_workers(struct examination *exam);
void check_ports(struct examination *exam);
/* `node` is the name that it must have, or NULL for a manager's. Returns whether we can use it. */
bool check_credentials(struct examination *exam, const char *dir, const char *node);
void check_managers(struct examination *exam);

static inline bool uses_packet_sockets(const struct examination *exam)
{
	for (unsigned i = 0; i < exam->port_count; i++)
		if (!strcmp(json_text(exam->ports[i].status, "mode", ""), "packet"))
			return true;
	return exam->settings && exam->settings->io == IO_PACKET;
}

#define TTPD_CONFIG	 "/etc/ttp/ttpd.json"
#define FABRICMGR_CONFIG "/etc/ttp/fabricmgr.json"
