#include "fabricmgr/health/maintenance.h"

#include <errno.h>
#include <stdio.h>

#include "fabricmgr/backend.h"
#include "fabricmgr/events.h"
#include "fabricmgr/health/decisions.h"
#include "fabricmgr/health/health.h"
#include "fabricmgr/health/reach.h"
#include "fabricmgr/health/work.h"
#include "model/model.h"

enum task {
	DRAIN,
	RESTORE,
	RESET,
};

struct maintenance {
	struct work work;
	enum task task;
	char subject[FABRIC_NAME_MAX + sizeof("link ")];
	struct cut cut;	     /* a pair that loses its last path without the links */
	uint32_t unsteered;  /* links that are left out because neither end is managed */
	struct drain before; /* for taking the decision back */
	bool storing;
	int store_err;
	char store_error[STORE_ERROR_MAX];
};

static struct maintenance *maintenance_of(struct job *job)
{
	return container_of(job, struct maintenance, work.job);
}

static struct drain drain_of(const struct manager *manager, const struct work *work)
{
	const struct drain *drain = work->link ? &link_status(manager, work->link)->drain
					       : decisions_node_drain(manager, work->node);

	return drain ? *drain : (struct drain){ 0 };
}

static int set_drain(struct work *work, const struct drain *drain)
{
	if (work->node)
		return decisions_drain_node(work->job.manager, work->node, drain);
	link_status(work->job.manager, work->link)->drain = *drain;
	return 0;
}

static void on_stored(void *context, int err, const char *cause)
{
	struct maintenance *m = context;

	m->storing = false;
	m->store_err = err;
	snprintf(m->store_error, sizeof(m->store_error), "%s", cause);
}

static bool store(struct job *job, bool first)
{
	struct maintenance *m = maintenance_of(job);

	if (first) {
		m->storing = true;
		decisions_store(job->manager, on_stored, m);
	}
	return !m->storing;
}

/* Nothing is done before the decision is stored. */
static bool decide(struct job *job, bool first)
{
	struct maintenance *m = maintenance_of(job);
	struct drain drain = { .set = m->task == DRAIN, .since_ms = wall_clock_ms() };

	if (first) {
		m->before = drain_of(job->manager, &m->work);
		if (m->before.set == drain.set)
			return true;
		job->changed = true;
		snprintf(drain.user, sizeof(drain.user), "%s", restconf_user(job->call));
	}
	if (first && set_drain(&m->work, &drain))
		on_stored(m, -ENOMEM, "out of memory");
	else if (!store(job, first))
		return false;
	if (m->store_err) {
		set_drain(&m->work, &m->before);
		decisions_changed(job->manager);
		job->err = m->store_err;
		fabric_fail(&job->error, "%s: %s", store_verdict(m->store_err), m->store_error);
	}
	return true;
}

/* A link that is sound and in use needs no restoring, and one that is drained stays so. */
static bool needs_restoring(const struct maintenance *m, const struct fabric_link *link)
{
	const struct link_status *status = link_status(m->work.job.manager, link);

	if (decisions_drain(m->work.job.manager, link, NULL))
		return false;
	return status->shunned ||
	       (m->work.link && (link_is_faulty(status) || link_is_held(status)));
}

static bool begin(struct job *job, UNUSED bool first)
{
	static const char *const verbs[] = { "drains", "restores", "resets" };
	struct maintenance *m = maintenance_of(job);
	struct work *work = &m->work;
	uint32_t count = 0;

	for (uint32_t i = 0; i < work->link_count; i++)
		if (m->task != RESTORE || needs_restoring(m, work->links[i]))
			work->links[count++] = work->links[i];
	work->link_count = count;
	for (uint32_t i = 0; i < count; i++)
		link_status(job->manager, work->links[i])->in_work = true;
	job->changed |= m->task != DRAIN && count;
	if (job->changed)
		events_add(job->manager,
			   m->cut.from && m->task == DRAIN ? EVENT_WARNING : EVENT_INFO,
			   "maintenance", work->link ? work->link->name : work->node->name,
			   "%s %s %s%s", restconf_user(job->call), verbs[m->task], m->subject,
			   m->cut.from && m->task == DRAIN ? " by force, which cuts a pod" : "");
	return true;
}

/* A last path is reset under its traffic, which is then replayed. */
static bool halt_if_spared(struct job *job, bool first)
{
	return maintenance_of(job)->cut.from || work_halt(job, first);
}

/* The work on a whole node says nothing about a cable of its that was found bad. */
static bool forget(struct job *job, bool first)
{
	struct maintenance *m = maintenance_of(job);

	if (!m->work.link_count || (m->task == RESTORE && m->work.node))
		return true;
	for (uint32_t i = 0; first && i < m->work.link_count; i++)
		health_forget(job->manager, m->work.links[i]);
	links_settle(job->manager);
	return store(job, first);
}

static void end_work_on(struct manager *manager, const struct fabric_link *link)
{
	link_status(manager, link)->in_work = false;
	links_review(manager, link);
}

static bool leave_drained(struct job *job, UNUSED bool first)
{
	struct work *work = &maintenance_of(job)->work;
	uint32_t count = 0;

	for (uint32_t i = 0; i < work->link_count; i++)
		if (decisions_drain(job->manager, work->links[i], NULL))
			end_work_on(job->manager, work->links[i]);
		else
			work->links[count++] = work->links[i];
	work->link_count = count;
	return true;
}

/* Whether an end that the manager cannot tell to stop may still be sending. */
static bool is_unchecked(const struct manager *manager, const struct fabric_port *port)
{
	const struct port_report *far = link_end_report(manager, port->far);

	if (!port->node->managed)
		return port->node->pod && !(far && far->state == LINK_DOWN);
	return !link_end_report(manager, port) && (!far || far->state == LINK_DRAINING);
}

static void conclude_drain(struct maintenance *m)
{
	struct job *job = &m->work.job;

	for (uint32_t i = 0; i < 2 * m->work.link_count && !job->incomplete; i++) {
		const struct fabric_port *port = &m->work.links[i / 2]->ends[i % 2];

		job->incomplete = is_unchecked(job->manager, port);
		if (job->incomplete)
			job_say(job, "%s is %s, and may still be sending", port->node_name,
				port->node->managed ? "not connected" : "unmanaged");
	}
	if (m->unsteered) {
		job->incomplete = true;
		job_say(job, "%u of its links lead to unmanaged nodes, whose traffic has not moved",
			m->unsteered);
	}
	if (job->incomplete)
		job_say(job, "%s is not known to be idle, so unplugging it may lose frames",
			m->subject);
	else
		job_say(job, "%s is drained%s: it is safe to %s", m->subject,
			job->changed ? "" : " already",
			m->work.link ? "pull the cable" : "turn it off");
}

static void conclude_return(struct maintenance *m)
{
	struct job *job = &m->work.job;
	const struct work *work = &m->work;
	uint32_t count = work->link ? 1 : work->node->port_count, unwell = 0;
	char reason[LINK_TEXT_MAX];

	if (job->changed)
		job_say(job, "%s is %s%s", m->subject, job->incomplete ? "only partly " : "",
			m->task == RESET ? "reset" : "restored");
	else
		job_say(job, "%s has nothing to undo", m->subject);
	for (uint32_t i = 0; i < count; i++) {
		const struct fabric_link *link =
			work->link ? work->link : work->node->ports[i]->link;
		enum link_state state = link_status(job->manager, link)->state;

		if (state > LINK_STANDBY && !unwell++)
			job_say(job, "link %s is still %s%s%s", link->name, link_state_name(state),
				*link_reason(job->manager, link, reason) ? ": " : "", reason);
	}
	if (unwell > 1)
		job_say(job, "see 'ttpcli link list' for %u more", unwell - 1);
}

static bool conclude(struct job *job, UNUSED bool first)
{
	struct maintenance *m = maintenance_of(job);

	for (uint32_t i = 0; i < m->work.link_count; i++)
		end_work_on(job->manager, m->work.links[i]);
	links_reconsider(job->manager);
	links_settle(job->manager);
	if (m->task == DRAIN)
		conclude_drain(m);
	else
		conclude_return(m);
	return true;
}

static job_step *const *const procedures[] = {
	[DRAIN] = (job_step *const[]){ decide, begin, work_shun, work_halt, conclude, NULL },
	[RESTORE] = (job_step *const[]){ decide, begin, work_reset_ports, job_await_replies, forget,
					 work_resume, work_welcome, conclude, NULL },
	[RESET] = (job_step *const[]){ begin, work_shun, halt_if_spared, work_reset_ports,
				       job_await_replies, forget, leave_drained, work_resume,
				       work_welcome, conclude, NULL },
};

static void release(struct job *job)
{
	struct maintenance *m = maintenance_of(job);

	free(m->work.links);
	free(m->work.waves);
	free(m);
}

static int find_subject(struct maintenance *m, const struct fabric *fabric,
			const struct lyd_node *input, struct fabric_error *error)
{
	struct work *work = &m->work;

	if (model_child(input, "node"))
		work->node = fabric_need_node(fabric, model_string(input, "node"), error);
	else
		work->link = fabric_need_link(fabric, model_string(input, "link"), error);
	if (!work->node && !work->link)
		return -ENOENT;
	uint32_t count = work->link ? 1 : work->node->port_count;

	snprintf(m->subject, sizeof(m->subject), "%s %s", work->link ? "link" : "node",
		 work->link ? work->link->name : work->node->name);
	work->links = calloc(count + 1, sizeof(struct fabric_link *));
	if (!work->links)
		return -ENOMEM;
	for (uint32_t i = 0; i < count; i++) {
		const struct fabric_link *link =
			work->link ? work->link : work->node->ports[i]->link;

		if (link_is_steerable(link) || m->task != DRAIN)
			work->links[work->link_count++] = link;
		else
			m->unsteered++;
	}
	if (m->unsteered && !work->link_count)
		return fabric_fail(error,
				   "no ttpd sends on %s, so nothing here can move its traffic; use "
				   "the switches' own tools",
				   m->subject);
	return work_plan_waves(work, fabric);
}

/* A link that was removed for loss counts as a path: it would be brought back. */
static bool is_path(const struct manager *manager, const struct fabric_port *sender, bool full_size)
{
	const struct link_status *status = link_status(manager, sender->link);

	return link_is_alive(manager, sender) &&
	       !(full_size && direction_is_impassable(&status->from[side_of(sender)]));
}

static int find_cut(struct maintenance *m, const struct manager *manager, bool full_size)
{
	const struct fabric *fabric = manager->plan.fabric;
	const struct work *work = &m->work;
	struct cut *cuts = calloc(fabric->pod_count + 1, sizeof(*cuts));
	bool *usable = malloc(direction_count(fabric) + 1);
	struct reach *reach = cuts && usable ? reach_new(fabric) : NULL;

	for (uint32_t i = 0; reach && i < direction_count(fabric); i++)
		usable[i] = is_path(manager, direction_sender(fabric, i), full_size);
	if (reach)
		reach_set_baseline(reach, usable);
	for (uint32_t i = 0; reach && i < direction_count(fabric); i++) {
		const struct fabric_port *port = direction_sender(fabric, i);

		if (port->link == work->link || port->node == work->node ||
		    port->far->node == work->node)
			usable[i] = false;
	}
	if (reach && reach_is_cut(reach, usable, cuts))
		for (uint32_t i = 0; !m->cut.from; i++)
			m->cut = cuts[i];
	int err = reach ? 0 : -ENOMEM;

	reach_free(reach);
	free(usable);
	free(cuts);
	return err;
}

static int prepare(struct maintenance *m, struct manager *manager, const struct lyd_node *input,
		   struct fabric_error *error)
{
	const char *verb = strchr(input->schema->name, '-') + 1;

	m->task = !strcmp(verb, "drain") ? DRAIN : !strcmp(verb, "restore") ? RESTORE : RESET;
	m->work.job.step = procedures[m->task];
	m->work.job.release = release;
	int err = find_subject(m, manager->plan.fabric, input, error);

	if (!err)
		err = find_cut(m, manager, false);
	bool only_large = !m->cut.from;

	if (!err && only_large)
		err = find_cut(m, manager, true);
	if (err || m->task != DRAIN || !m->cut.from || model_bool(input, "force"))
		return err;
	fabric_fail(error,
		    "draining %s would cut pod %s: %s would have no path to %s%s; bring up another "
		    "path first, or use --force",
		    m->subject, m->cut.from->pod_name, m->cut.from->name, m->cut.to->name,
		    only_large ? " that passes large frames" : "");
	return -EBUSY;
}

void maintenance_run(struct manager *manager, struct restconf_call *call,
		     const struct lyd_node *input)
{
	struct maintenance *m = calloc(1, sizeof(*m));
	struct fabric_error error = { 0 };
	int err = m ? prepare(m, manager, input, &error) : -ENOMEM;

	if (!err) {
		job_start(&m->work.job, manager, call, input, manager->plan.fabric->node_count);
		return;
	}
	if (m)
		release(&m->work.job);
	backend_fail(call, err, &error);
}
