/*
 * An operation that takes several steps, each of which may wait for nodes. At its deadline the
 * steps that are left are taken without waiting, and the nodes that held it up are named.
 */
#pragma once

#include "fabricmgr/links.h"
#include "fabricmgr/requests.h"

struct job;

/* Called again and again until it returns true. `first` tells the first call. */
typedef bool job_step(struct job *job, bool first);

struct job_request {
	char node[FABRIC_NAME_MAX + 1];
	struct request request;
};

struct job {
	struct manager *manager;
	struct restconf_call *call;
	uint64_t deadline, step_began;
	bool changed;
	bool incomplete;
	char message[2 * LINK_TEXT_MAX];
	int err; /* set by a step, with `error`, to end the job */
	struct fabric_error error;

	job_step *const *step;		 /* the list ends with NULL */
	void (*report)(struct job *job); /* adds to `output`; NULL for a maintenance-outcome */
	void (*release)(struct job *job);
	struct lyd_node *output;
	struct json_object *late, *away; /* sets of names */
	struct job_request *requests;
	uint32_t request_count;
	bool begun;
	struct event *timer;
	struct list in_manager;
};

/*
 * `job` is zeroed, but for what the steps need. They may make up to `requests` requests. The call
 * is ended, and `release` is called, when the job is over or cannot start.
 */
void job_start(struct job *job, struct manager *manager, struct restconf_call *call,
	       const struct lyd_node *input, uint32_t requests);
/* Their calls are left to restconf_free(). */
void jobs_close(struct manager *manager);

bool job_is_overdue(const struct job *job);
/* For a node that has yet to do its part: true while there is time, and then it is noted as late.
 */
bool job_waits_for(struct job *job, const char *node);
/* The managed node if it is connected. If it is not, it is noted as away. */
struct node *job_node(struct job *job, const struct fabric_node *config);
/* Takes `params`. */
void job_request(struct job *job, struct node *node, const char *method,
		 struct json_object *params);
/* A step. */
bool job_await_replies(struct job *job, bool first);

/* Adds a sentence to the outcome. */
void job_say(struct job *job, const char *format, ...) __attribute__((format(printf, 2, 3)));
