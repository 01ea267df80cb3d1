#include "ttpd/session/app.h"

#include <errno.h>

#include "ttpd/session/dealer.h"
#include "ttpd/session/inbound.h"
#include "ttpd/session/outbound.h"
#include "ttpd/session/raw.h"
#include "ttpd/session/services.h"

/* Applications that have exited, and whose last messages wait for a reader. */
#define DRAINING_MAX	   2048
#define SERVICE_FIRST_FREE 49152U
/* Submissions taken from one application before the others, and the ports, have their turn. */
#define SUBMISSION_BATCH 1024U

struct app *app_find(const struct sessions *sessions, uint16_t service)
{
	list_for_each(app, &sessions->apps, struct app, all)
		if (app->service == service && !app->closed && !app->raw)
			return app;
	return NULL;
}

/* The other workers follow the lead. */
static bool may_take(const struct sessions *sessions, const struct app *app, uint16_t service)
{
	return (sessions->part.number != LEAD ||
		service_is_open_to(service, app->user, sessions->now)) &&
	       !app_find(sessions, service);
}

/* In rotation, so that a late reply does not find a stranger behind the number. 0 if none is. */
static uint16_t free_service(struct sessions *sessions, const struct app *app)
{
	const unsigned count = UINT16_MAX + 1 - SERVICE_FIRST_FREE;

	for (unsigned tried = 0; tried < count; tried++) {
		uint16_t service =
			(uint16_t)(SERVICE_FIRST_FREE + sessions->next_service++ % count);

		if (may_take(sessions, app, service))
			return service;
	}
	return 0;
}

bool app_has_place(const struct sessions *sessions)
{
	return sessions->open_count < APPS_MAX && sessions->app_count < APPS_MAX + DRAINING_MAX;
}

int app_open(struct sessions *sessions, struct app *app, bool raw, uint32_t service)
{
	if (!app_has_place(sessions))
		return -EUSERS;
	if (raw) {
		int error = raw_listen(sessions, app, service);

		if (error)
			return error;
	} else if (service > UINT16_MAX) {
		return -EINVAL;
	} else if (service && !may_take(sessions, app, (uint16_t)service)) {
		return -EADDRINUSE;
	} else {
		app->service = service ? (uint16_t)service : free_service(sessions, app);
		if (!app->service)
			return -EADDRINUSE;
	}
	app->raw = raw;
	app->results = app->ours->results;
	list_init(&app->inbounds);
	list_init(&app->memory->regions);
	inbox_init(&app->inbox, app->ours->inbox);
	list_append(&sessions->apps, &app->all);
	sessions->app_count++;
	sessions->open_count++;
	return 0;
}

void app_remove(struct sessions *sessions, struct app *app)
{
	list_remove(&app->all);
	sessions->app_count--;
	user_return(app->user, QUOTA_RING_BYTES, app->credit_peak);
}

static const struct flow_ops *ops_of(const struct app *app)
{
	return app->raw ? &raw_flow_ops : &outbound_flow_ops;
}

void app_end_flow(struct sessions *sessions, struct app *app, uint32_t slot)
{
	struct flow *flow = app->flows[slot];

	if (!flow)
		return;
	app->flows[slot] = NULL;
	flow->ending = true;
	ops_of(app)->changed(sessions, flow);
}

void app_report_flow_error(struct app *app, uint16_t slot, int error)
{
	store_release(&app->ours->states[slot].error, (int16_t)error);
	app->events |= EVENT_SEND | EVENT_RECEIVE;
}

uint8_t *app_span(const struct sessions *sessions, const struct app *app, const struct span *span,
		  unsigned rights)
{
	struct region *region;

	if (region_find(&sessions->regions, span->space, span->key, span->offset, span->length,
			rights, &region) ||
	    region->owner != app)
		return NULL;
	return region->memory + span->offset;
}

static bool open_flow(struct sessions *sessions, struct app *app, const struct submission *entry)
{
	struct flow_state *state = &app->ours->states[entry->flow];
	struct flow_progress *progress = &app->ours->progress[entry->flow];
	struct flow *flow;

	if (entry->channel >= VC_COUNT || entry->open.node > NODE_ID_MAX ||
	    entry->open.service > UINT16_MAX)
		return false;
	app_end_flow(sessions, app, entry->flow);
	store_release(&progress->released, 0);
	store_release(&progress->taken, 0);
	store_release(&state->error, 0);
	store_release(&state->accepted, 0);
	store_release(&state->epoch, entry->open.epoch);

	int error = ops_of(app)->open(sessions, app, entry->open.node,
				      (uint16_t)entry->open.service, entry->channel, &flow);

	if (error) {
		app_report_flow_error(app, entry->flow, error);
		return true;
	}
	flow_attach(flow, app, entry->flow);
	app->slots_used = MAX(app->slots_used, entry->flow + 1U);
	ops_of(app)->changed(sessions, flow);
	return true;
}

static bool append(struct sessions *sessions, struct flow *flow, const struct submission *entry)
{
	bool was_empty = !flow->queued;

	if (!flow_append(flow, entry->append.offset, entry->append.length) ||
	    (entry->operation == SUBMIT_APPEND_SPAN && !flow_append_span(flow, &entry->span)))
		return false;
	if (was_empty)
		ops_of(flow->app)->changed(sessions, flow);
	return true;
}

bool app_submit(struct sessions *sessions, struct app *app, const struct submission *entry)
{
	if (entry->flow >= FLOWS_MAX)
		return false;
	if (unlikely(app->is_intake))
		return dealer_submit(app, entry);
	/* NULL if it has failed, which the application has yet to see. */
	struct flow *flow = app->flows[entry->flow];

	switch (entry->operation) {
	case SUBMIT_OPEN:
		return open_flow(sessions, app, entry);
	case SUBMIT_APPEND:
	case SUBMIT_APPEND_SPAN:
		return !flow || append(sessions, flow, entry);
	case SUBMIT_LEND:
		placement_lend(sessions, app, entry);
		return true;
	case SUBMIT_RECALL:
		placement_recall(sessions, app, entry);
		return true;
	case SUBMIT_FLUSH:
		if (!flow)
			return true;
		flow->flush_due = true;
		flow->flush_at = flow->sent + flow->queued;
		ops_of(app)->changed(sessions, flow);
		return true;
	default:
		return false;
	}
}

/* `growth` is the entry's length so far if it is still growing, and else 0. */
static bool take_entry(struct sessions *sessions, struct app *app, uint32_t growth)
{
	/* A copy, and a barrier, so that what is checked is what is used. */
	struct submission entry = app->theirs->submissions[app->consumed % SUBMISSIONS];
	uint32_t taken = app->growth_taken;

	atomic_signal_fence(memory_order_seq_cst);
	app->consumed += !growth;
	app->growth_taken = growth;
	if (!growth && !taken)
		return app_submit(sessions, app, &entry);
	entry.append.offset += taken;
	entry.append.length = (growth ? growth : entry.append.length) - taken;
	return entry.operation == SUBMIT_APPEND &&
	       (!entry.append.length || app_submit(sessions, app, &entry));
}

bool app_take_submissions(struct sessions *sessions, struct app *app, uint32_t limit)
{
	uint64_t submitted = load_acquire(&app->theirs->submitted);
	uint32_t waiting = (uint32_t)submitted - app->consumed;
	uint32_t growth = (uint32_t)(submitted >> 32);

	if (waiting > SUBMISSIONS)
		return false;
	for (uint32_t left = MIN(waiting, limit); left; left--)
		if (!take_entry(sessions, app, 0))
			return false;
	if (waiting)
		store_release(&app->ours->consumed, app->consumed);
	if (waiting > SUBMISSIONS / 2)
		app->events |= EVENT_SEND;
	if (waiting > limit || growth == app->growth_taken)
		return true;
	return growth > app->growth_taken && take_entry(sessions, app, growth);
}

bool app_take_receipts(struct sessions *sessions, struct app *app, uint32_t taken)
{
	const struct record *record;

	if (taken - app->inbox.read > app->published - app->inbox.read)
		return false;
	while ((record = inbox_pop(&app->inbox, taken))) {
		if (record->type == RECORD_RAW)
			app->credit_lent -= record->cost;
		else if (record->type != RECORD_LINK)
			inbound_record_taken(sessions, record);
	}
	return true;
}

void app_poll(struct sessions *sessions, struct app *app)
{
	if (app_take_submissions(sessions, app, SUBMISSION_BATCH) &&
	    app_take_receipts(sessions, app, load_acquire(&app->theirs->records_taken)) &&
	    pieces_take(sessions, app))
		return;
	sessions->counters[SESSION_APPS_EXPELLED]++;
	app_close(sessions, app, -EPROTO);
}

static void count_unread(struct sessions *sessions, struct app *app)
{
	const struct record *record;

	while ((record = inbox_pop(&app->inbox, app->inbox.written)))
		sessions->counters[SESSION_BYTES_UNREAD] += record_flow_bytes(record);
}

void app_close(struct sessions *sessions, struct app *app, int error)
{
	if (app->closed)
		return;
	/* First, for the error tells the application that its memory is its own again. */
	regions_withdraw_all(&sessions->regions, app);
	if (error)
		store_release(&app->ours->error, error);
	else if (!app->share && app_take_submissions(sessions, app, SUBMISSIONS))
		app_take_receipts(sessions, app, load_acquire(&app->theirs->records_taken));
	app->closed = true;
	sessions->open_count--;
	raw_unlisten(sessions, app);
	if (app->inbound_count)
		service_hold(app->service, app->user, sessions->now);
	inbound_close_app(sessions, app);
	count_unread(sessions, app);
	for (uint32_t slot = 0; slot < app->slots_used; slot++)
		app_end_flow(sessions, app, slot);
}

bool app_publish(struct app *app)
{
	unsigned events = app->events;

	app->events = 0;
	if (events & EVENT_RECEIVE) {
		app->published = inbox_publish(&app->inbox);
		store_release(&app->ours->records, app->published);
		store_release(&app->ours->recalled, app->recalled);
	}
	if (events & EVENT_SEND)
		store_release(&app->ours->send_events, load_acquire(&app->ours->send_events) + 1);
	if (events & EVENT_RESULT)
		store_release(&app->ours->result_count, app->memory->results);
	if (events & EVENT_SIGNAL)
		store_release(&app->ours->signal_events,
			      load_acquire(&app->ours->signal_events) + 1);

	/* Pairs with the fence after the application's ticket: one of us sees the other. */
	atomic_thread_fence(memory_order_seq_cst);
	uint32_t ticket = load_acquire(&app->theirs->ticket);

	if (!(ticket & events) || ticket == app->woken)
		return false;
	app->woken = ticket;
	return true;
}
