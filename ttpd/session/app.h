/* One attached application: its shared memory, and our own record of what is in it. */
#pragma once

#include "common/list.h"
#include "ttpd/session/flow.h"
#include "ttpd/session/inbox.h"
#include "ttpd/session/memory/piece.h"
#include "ttpd/session/users.h"

struct app {
	struct application_area *theirs;
	struct daemon_area *ours;
	struct app_memory *memory;
	struct user *user;
	struct piece_result *results;
	struct share *share; /* NULL unless several workers serve it: see sharing.h */
	bool is_intake;	     /* of a dealer, which only passes submissions on */
	struct list all;
	bool closed; /* it stays until it has drained */
	bool raw;
	uint16_t service;

	uint32_t consumed, published, requested, recalled;
	uint32_t growth_taken; /* bytes of the entry at `consumed`, while that was growing */
	unsigned events;       /* since the last publication */
	uint32_t woken;	       /* the last of its tickets that we answered */

	struct list inbounds;
	uint32_t inbound_count;
	uint32_t credit_lent; /* beyond each sender's minimum; if raw, what is in the inbox */
	uint32_t credit_peak;
	uint32_t loan_count, run_count;
	struct inbox inbox;

	uint32_t flow_count, slots_used;
	struct extent extents[SEND_BLOCKS];
	struct flow *flows[FLOWS_MAX];
};

/*
 * `app` is zeroed but for its user, its two areas and its `memory`, which is zeroed too. `service`
 * is as in a library_request. Returns 0, -EADDRINUSE, -EINVAL or -EUSERS.
 */
int app_open(struct sessions *sessions, struct app *app, bool raw, uint32_t service);
bool app_has_place(const struct sessions *sessions);
/* Frees the service. With an error, the application is told, and its submissions are ignored. */
void app_close(struct sessions *sessions, struct app *app, int error);

/* Whether it is closed, and nothing under way needs its memory. */
static inline bool app_is_drained(const struct app *app)
{
	return app->closed && !app->flow_count && !app->memory->piece_count;
}

/* For a drained application: after this its memory may go. */
void app_remove(struct sessions *sessions, struct app *app);
struct app *app_find(const struct sessions *sessions, uint16_t service);

/* Whether app_poll() has anything to do. */
static inline bool app_has_news(const struct app *app)
{
	return !app->closed && (load_acquire(&app->theirs->submitted) !=
					submitted_word(app->consumed, app->growth_taken) ||
				load_acquire(&app->theirs->requested) != app->requested ||
				load_acquire(&app->theirs->records_taken) != app->inbox.read);
}

/* Takes in what it has submitted and taken. One that breaks the rules is closed. */
void app_poll(struct sessions *sessions, struct app *app);
/* The steps of that, for a dealer. Each returns false if the application breaks the rules. */
bool app_take_submissions(struct sessions *sessions, struct app *app, uint32_t limit);
bool app_submit(struct sessions *sessions, struct app *app, const struct submission *entry);
bool app_take_receipts(struct sessions *sessions, struct app *app, uint32_t taken);
/* Gives up the slot. What its flow has queued still goes. */
void app_end_flow(struct sessions *sessions, struct app *app, uint32_t slot);

/* Shows it its events. Returns whether it is asleep, and must be woken. */
bool app_publish(struct app *app);

/* NULL unless the span lies in a region of its own with those rights. Valid for this turn only. */
uint8_t *app_span(const struct sessions *sessions, const struct app *app, const struct span *span,
		  unsigned rights);

void app_report_flow_error(struct app *app, uint16_t slot, int error);
