#include "ttpd/session/sharing.h"

#include "ttpd/session/dealer.h"

static size_t sharing_size(unsigned count)
{
	return sizeof(struct sharing) + count * sizeof(struct share);
}

/* The link leads nowhere until another run of records follows, and is unpublished until then. */
static void end_run(struct share *share)
{
	struct inbox *inbox = &share->app->inbox;

	inbox_add(inbox, &(struct record){ .type = RECORD_LINK }, NULL);
	share->sharing->last_link = inbox->open;
	share->app->published = share->linked = inbox_publish(inbox);
	share->linked_at = inbox->head;
}

static void open_share(struct sessions *sessions, struct sharing *sharing, struct app *lead,
		       uint32_t service)
{
	unsigned number = sessions->part.number;
	struct share *share = &sharing->shares[number];
	struct app *app = number == LEAD ? lead : &share->own;

	if (number != LEAD) {
		app->theirs = lead->theirs;
		app->ours = lead->ours;
		app->memory = &share->memory;
		app->user = lead->user;
		/* It cannot fail: there is a place, and every worker has the same services. */
		app_open(sessions, app, lead->raw, service);
	}
	app->inbox.memory += number * INBOX_SHARE;
	app->inbox.block_count = INBOX_SHARE_BLOCKS;
	app->results = share->results;
	app->share = share;
	share->sharing = sharing;
	share->app = app;
}

static uint32_t service_of(const struct sessions *sessions, const struct app *app)
{
	uint32_t channels = 0;

	for (unsigned vc = 0; vc < VC_COUNT; vc++)
		channels |= (uint32_t)(sessions->raw_listeners[vc] == app) << vc;
	return app->raw ? channels : app->service;
}

static int open_shares(struct sessions *sessions, struct app *app)
{
	const struct part *part = &sessions->part;

	for (unsigned number = LEAD + 1; number < part->count; number++)
		if (!app_has_place(part->of[number]))
			return -EUSERS;
	struct sharing *sharing = memory_reserve(sharing_size(part->count));

	if (!sharing)
		return -ENOMEM;
	sharing->count = part->count;
	sharing->users = part->count;
	sharing->publishing = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
	sharing->outlet.theirs = app->theirs;
	sharing->outlet.ours = app->ours;
	sharing->outlet.memory = &sharing->outlet_memory;
	dealer_init(&sharing->dealer, app);
	for (unsigned number = 0; number < part->count; number++)
		open_share(part->of[number], sharing, app, service_of(sessions, app));
	/* The chain starts where the lead's inbox does. */
	end_run(app->share);
	return 0;
}

int sharing_open(struct sessions *sessions, struct app *app)
{
	crew_halt(sessions->part.member);

	int error = open_shares(sessions, app);

	crew_resume(sessions->part.member);
	return error;
}

void sharing_set_area(struct sessions *sessions, struct app *app, struct application_area *theirs)
{
	struct sharing *sharing = app->share->sharing;

	crew_halt(sessions->part.member);
	sharing->outlet.theirs = sharing->dealer.intake.theirs = theirs;
	for (unsigned number = 0; number < sharing->count; number++)
		sharing->shares[number].app->theirs = theirs;
	crew_resume(sessions->part.member);
}

/* The others have copies of the lead's table, in which a region's owner is their own share. */
static void copy_region(struct sessions *sessions, struct sharing *sharing, uint32_t index,
			bool exported)
{
	const struct pool *table = &sessions->regions.pool;

	for (unsigned number = LEAD + 1; number < sharing->count; number++) {
		struct pool *other = &sessions->part.of[number]->regions.pool;

		other->touched = table->touched;

		struct region *copy = pool_item(other, index);

		*copy = *(const struct region *)pool_item(table, index);
		copy->owner = exported ? sharing->shares[number].app : NULL;
	}
}

void sharing_serve_regions(struct sessions *sessions, struct app *app, int fd)
{
	crew_halt(sessions->part.member);

	const struct region *region = regions_serve(&sessions->regions, app, fd);

	if (region)
		copy_region(sessions, app->share->sharing,
			    pool_index(&sessions->regions.pool, region), region->owner);
	crew_resume(sessions->part.member);
}

void sharing_close(struct sessions *sessions, struct app *app, int error)
{
	struct sharing *sharing = app->share->sharing;
	const struct part *part = &sessions->part;

	if (app->closed)
		return;
	crew_halt(part->member);
	/* One that has slept would start its timers in the past. */
	for (unsigned number = 0; number < part->count; number++)
		part->of[number]->now = MAX(part->of[number]->now, sessions->now);
	if (!error)
		dealer_finish(sessions, sharing);
	list_for_each(region, &app->memory->regions, struct region, in_owner)
		copy_region(sessions, sharing, pool_index(&sessions->regions.pool, region), false);
	for (unsigned number = 0; number < part->count; number++) {
		/* What has arrived can be read after the daemon has gone. */
		sharing_publish(sharing->shares[number].app);
		part_nudge(part, number);
	}
	for (unsigned number = 0; number < part->count; number++)
		app_close(part->of[number], sharing->shares[number].app, error);
	crew_resume(part->member);
}

static void link_records(struct share *share)
{
	struct sharing *sharing = share->sharing;
	struct record *link = sharing->last_link;
	uint32_t before = share->linked;

	if (share->app->inbox.written == before)
		return;
	link->channel = (uint8_t)(share - sharing->shares);
	link->sender = share->linked_at;
	end_run(share);
	/* The old link is published with the run, and the new one is not. */
	sharing->outlet.inbox.written += share->linked - before;
}

static void copy_results(struct share *share)
{
	struct app *outlet = &share->sharing->outlet;
	uint32_t results = share->app->memory->results;

	/* Only an application that never waits for them can have more. It must not hold us up. */
	if (unlikely(results - share->results_shown > PIECES_MAX))
		share->results_shown = results - PIECES_MAX;
	while (share->results_shown != results)
		outlet->ours->results[outlet->memory->results++ % PIECES_MAX] =
			share->results[share->results_shown++ % PIECES_MAX];
}

bool sharing_publish(struct app *app)
{
	struct share *share = app->share;
	struct sharing *sharing = share->sharing;

	pthread_mutex_lock(&sharing->publishing);
	if (app->events & EVENT_RECEIVE)
		link_records(share);
	if (app->events & EVENT_RESULT)
		copy_results(share);
	if (unlikely(app->recalled != share->recall_shown))
		sharing->outlet.recalled = share->recall_shown = app->recalled;
	sharing->outlet.events = app->events;
	app->events = 0;

	bool asleep = app_publish(&sharing->outlet);

	pthread_mutex_unlock(&sharing->publishing);
	return asleep;
}

bool sharing_remove(struct sessions *sessions, struct app *app)
{
	struct sharing *sharing = app->share->sharing;

	app_remove(sessions, app);
	if (--sharing->users)
		return false;
	pthread_mutex_destroy(&sharing->dealer.lock);
	pthread_mutex_destroy(&sharing->publishing);
	memory_release(sharing, sharing_size(sharing->count));
	return true;
}
