#include "ttpd/chore.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/util.h"

struct chore {
	pthread_t thread;
	int over; /* an eventfd */
	struct event *event;
	void (*work)(void *context), (*done)(void *context);
	void *context;
};

static void *run(void *argument)
{
	const struct chore *chore = argument;

	chore->work(chore->context);
	eventfd_write(chore->over, 1);
	return NULL;
}

static void on_over(evutil_socket_t fd UNUSED, short what UNUSED, void *argument)
{
	const struct chore *chore = argument;

	chore->done(chore->context);
}

static void release(struct chore *chore)
{
	if (chore->event)
		event_free(chore->event);
	if (chore->over >= 0)
		close(chore->over);
	free(chore);
}

struct chore *chore_start(struct event_base *events, void (*work)(void *context),
			  void (*done)(void *context), void *context)
{
	struct chore *chore = malloc(sizeof(*chore));

	if (!chore)
		return NULL;
	*chore = (struct chore){
		.over = eventfd(0, EFD_CLOEXEC), .work = work, .done = done, .context = context
	};
	if (chore->over >= 0)
		chore->event = event_new(events, chore->over, EV_READ, on_over, chore);
	if (chore->event && !event_add(chore->event, NULL) &&
	    !pthread_create(&chore->thread, NULL, run, chore))
		return chore;
	release(chore);
	return NULL;
}

void chore_finish(struct chore *chore)
{
	if (!chore)
		return;
	pthread_join(chore->thread, NULL);
	release(chore);
}
