#include "fabricmgr/health/job.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "common/clock.h"
#include "fabricmgr/backend.h"
#include "fabricmgr/output.h"
#include "model/model.h"

#define POLL_MS 2

static void destroy(struct job *job)
{
	list_remove(&job->in_manager);
	for (uint32_t i = 0; i < job->request_count; i++)
		request_cancel(&job->requests[i].request);
	if (job->timer)
		event_free(job->timer);
	free(job->requests);
	json_object_put(job->late);
	json_object_put(job->away);
	lyd_free_all(job->output);
	job->release(job);
}

static void list_names(struct lyd_node *output, const char *list, struct json_object *names)
{
	json_object_object_foreach(names, name, value)
		if (value)
			output_string(output, list, name);
}

static void report_outcome(struct job *job)
{
	output_bool(job->output, "changed", job->changed);
	output_bool(job->output, "complete", !job->incomplete);
	list_names(job->output, "late", job->late);
	list_names(job->output, "away", job->away);
}

static void finish(struct job *job)
{
	struct restconf_call *call = job->call;
	struct lyd_node *output = job->output;

	output_clean(job->message);
	output_string(output, "message", job->message);
	(job->report ? job->report : report_outcome)(job);
	job->output = NULL;
	destroy(job);
	restconf_done(call, output);
}

static void fail(struct job *job)
{
	backend_fail(job->call, job->err, &job->error);
	destroy(job);
}

static void on_poll(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
	struct job *job = context;

	for (; *job->step && !job->err; job->step++, job->begun = false) {
		bool first = !job->begun;

		if (first)
			job->step_began = clock_now();
		job->begun = true;
		if (!(*job->step)(job, first)) {
			timer_ensure(job->timer, POLL_MS);
			return;
		}
	}
	if (job->err)
		fail(job);
	else
		finish(job);
}

void job_start(struct job *job, struct manager *manager, struct restconf_call *call,
	       const struct lyd_node *input, uint32_t requests)
{
	job->manager = manager;
	job->call = call;
	job->deadline = clock_now() + model_uint(input, "timeout-ms") * MSEC;
	job->output = output_root(manager->yang, input->schema->name);
	job->late = json_object_new_object();
	job->away = json_object_new_object();
	job->requests = calloc(requests + 1, sizeof(*job->requests));
	job->timer = evtimer_new(manager->base, on_poll, job);
	list_append(&manager->jobs, &job->in_manager);
	if (!job->output || !job->late || !job->away || !job->requests || !job->timer)
		job->err = -ENOMEM;
	on_poll(-1, 0, job);
}

void jobs_close(struct manager *manager)
{
	list_for_each(job, &manager->jobs, struct job, in_manager)
		destroy(job);
}

bool job_is_overdue(const struct job *job)
{
	return clock_now() >= job->deadline;
}

static void note_late(struct job *job, const char *node)
{
	json_set_bool(job->late, node, true);
	job->incomplete = true;
}

bool job_waits_for(struct job *job, const char *node)
{
	if (!job_is_overdue(job))
		return true;
	note_late(job, node);
	return false;
}

struct node *job_node(struct job *job, const struct fabric_node *config)
{
	struct node *node = config->managed ? nodes_find(job->manager, config->name) : NULL;

	if (node && node->connection)
		return node;
	if (config->managed)
		json_set_bool(job->away, config->name, true);
	return NULL;
}

void job_request(struct job *job, struct node *node, const char *method, struct json_object *params)
{
	struct job_request *request = &job->requests[job->request_count++];

	memcpy(request->node, node->name, sizeof(request->node));
	request_send(&request->request, node, method, params);
}

bool job_await_replies(struct job *job, UNUSED bool first)
{
	bool explained = false;

	for (uint32_t i = 0; i < job->request_count; i++)
		if (job->requests[i].request.pending && job_waits_for(job, job->requests[i].node))
			return false;
	for (uint32_t i = 0; i < job->request_count; i++) {
		const struct job_request *failed = &job->requests[i];

		if (!*failed->request.error)
			continue;
		note_late(job, failed->node);
		if (!explained)
			job_say(job, "%s has not done it: %s", failed->node, failed->request.error);
		explained = true;
	}
	return true;
}

void job_say(struct job *job, const char *format, ...)
{
	char sentence[sizeof(job->message)];
	size_t length = strlen(job->message);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(sentence, sizeof(sentence), format, arguments);
	va_end(arguments);
	if (snprintf(job->message + length, sizeof(job->message) - length, "%s%s",
		     length ? "; " : "", sentence) < 0)
		job->message[length] = '\0';
}
