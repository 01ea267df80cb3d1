#include "lib/wait.h"

#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/clock.h"
#include "lib/internal.h"

#define DAEMON_CHECK_INTERVAL (100 * MSEC)
/* A caller that stays away for longer has work of its own, which a nap would hold up. */
#define IDLE_GAP_MAX	(2 * USEC)
#define IDLE_ROUNDS_MIN 8
#define IDLE_PASSES_MAX 255U

void sleeper_init(struct sleeper *sleeper)
{
	sleeper->poll_fd = sleeper->signal_fd = -1;
}

void sleeper_destroy(struct sleeper *sleeper)
{
	if (sleeper->poll_fd >= 0)
		close(sleeper->poll_fd);
	if (sleeper->signal_fd >= 0)
		close(sleeper->signal_fd);
	sleeper_init(sleeper);
}

static void note_socket_result(struct ttp_endpoint *endpoint, ssize_t result)
{
	if ((!result || (result < 0 && errno != EAGAIN && errno != EINTR)) &&
	    !endpoint_error(endpoint))
		endpoint->error = -ENOTCONN;
}

void wake_daemon(struct ttp_endpoint *endpoint)
{
	/* Pairs with the fence after the daemon's ticket: one of us sees the other. */
	atomic_thread_fence(memory_order_seq_cst);
	uint32_t ticket = load_acquire(&endpoint->theirs->ticket);

	if (likely(!ticket || ticket == endpoint->sleeper.daemon_woken))
		return;
	endpoint->sleeper.daemon_woken = ticket;
	note_socket_result(endpoint, send(endpoint->socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL));
}

void check_daemon(struct ttp_endpoint *endpoint)
{
	struct timespec coarse;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &coarse);
	uint64_t now = (uint64_t)coarse.tv_sec * SEC + (uint64_t)coarse.tv_nsec;

	if (likely(now - endpoint->sleeper.daemon_checked_at < DAEMON_CHECK_INTERVAL))
		return;
	struct pollfd socket = { .fd = endpoint->socket };

	endpoint->sleeper.daemon_checked_at = now;
	if (poll(&socket, 1, 0) > 0)
		note_socket_result(endpoint, 0);
}

static void arm(struct ttp_endpoint *endpoint, unsigned events)
{
	struct sleeper *sleeper = &endpoint->sleeper;

	sleeper->ticket += TICKET_STEP;
	sleeper->armed = events;
	store_release(&endpoint->ours->ticket, sleeper->ticket | events);
	atomic_thread_fence(memory_order_seq_cst);
}

static void drain(struct ttp_endpoint *endpoint, struct wait *wait)
{
	char wake_ups[64];
	eventfd_t count;

	wait->drained = true;
	note_socket_result(endpoint,
			   recv(endpoint->socket, wake_ups, sizeof(wake_ups), MSG_DONTWAIT));
	if (endpoint->sleeper.signalled)
		eventfd_read(endpoint->sleeper.signal_fd, &count);
	endpoint->sleeper.signalled = false;
}

static int sleep_until(struct ttp_endpoint *endpoint, struct wait *wait, uint64_t deadline,
		       uint64_t now)
{
	struct pollfd socket = { .fd = endpoint->socket, .events = POLLIN };
	struct timespec left = { (time_t)((deadline - now) / SEC), (long)((deadline - now) % SEC) };

	if (ppoll(&socket, 1, deadline == NEVER ? NULL : &left, NULL) < 0)
		return -errno;
	drain(endpoint, wait);
	wait->armed = false;
	wait->awake_since = 0;
	return 0;
}

static unsigned events_wanted(const struct ttp_endpoint *endpoint, unsigned events)
{
	return events | (list_empty(&endpoint->flows.posting) ? 0 : EVENT_SEND) |
	       (endpoint->operations.pieces ? EVENT_RESULT : 0);
}

/* Memory operations move on in every call. Those that wait for their results see to it themselves.
 */
static void advance_operations(struct ttp_endpoint *endpoint, const struct wait *wait)
{
	if (unlikely(endpoint->operations.pieces) && !(wait->events & EVENT_RESULT))
		operations_advance(endpoint);
}

/* A caller that polls is about to sleep, so its descriptor must be quiet, and armed. */
static int give_up(struct ttp_endpoint *endpoint, struct wait *wait)
{
	if (endpoint->sleeper.poll_fd < 0) {
		check_daemon(endpoint);
		return endpoint->error ? 0 : -EAGAIN;
	}
	if (wait->drained)
		return -EAGAIN;
	drain(endpoint, wait);
	wait->send_events = load_acquire(&endpoint->theirs->send_events);
	wait->signal_events = load_acquire(&endpoint->theirs->signal_events);
	return 0;
}

/* On the daemon's core, each turn of ours must be followed by one of the daemon's. */
static enum spin_plan plan_wait(struct ttp_endpoint *endpoint)
{
	return share_a_core(&endpoint->ours->core, &endpoint->theirs->core, spin_core())
		       ? SPIN_GIVE_WAY
		       : SPIN_GIVE_WAY_ONCE;
}

static int pause_once(struct ttp_endpoint *endpoint, struct wait *wait)
{
	struct sleeper *sleeper = &endpoint->sleeper;
	uint64_t now = clock_now();

	if (!wait->started_at)
		wait->started_at = now;
	if (!wait->awake_since) {
		wait->awake_since = now;
		spin_begin(&sleeper->spinner, plan_wait(endpoint), now);
	}
	uint64_t deadline =
		wait->timeout_ms < 0 ? NEVER : wait->started_at + (uint64_t)wait->timeout_ms * MSEC;

	if (now >= deadline)
		return -ETIMEDOUT;
	if (wait->armed)
		return sleep_until(endpoint, wait, deadline, now);
	if (!spin(&sleeper->spinner, wait->awake_since, now)) {
		/* One more attempt follows, in case the event came before the daemon saw this. */
		arm(endpoint, events_wanted(endpoint, wait->events));
		wait->armed = wait->drained = true;
	}
	return 0;
}

bool wait_again(struct ttp_endpoint *endpoint, struct wait *wait, int *error)
{
	advance_operations(endpoint, wait);
	*error = endpoint_error(endpoint);
	if (!*error)
		*error = wait->timeout_ms ? pause_once(endpoint, wait) : give_up(endpoint, wait);
	return !*error;
}

static void signal_fd(struct sleeper *sleeper)
{
	sleeper->signalled = true;
	eventfd_write(sleeper->signal_fd, 1);
}

static bool has_news(struct ttp_endpoint *endpoint)
{
	const struct sleeper *sleeper = &endpoint->sleeper;
	const struct daemon_area *theirs = endpoint->theirs;

	return reception_pending(endpoint) || endpoint->flows.completed ||
	       !list_empty(&endpoint->operations.done) ||
	       (sleeper->retry_wanted &&
		load_acquire(&theirs->send_events) != sleeper->retry_events) ||
	       (sleeper->signal_wanted &&
		load_acquire(&theirs->signal_events) != sleeper->signal_events);
}

/* Between calls the descriptor is either readable, or will be when the daemon has news. */
static void settle_fd(struct ttp_endpoint *endpoint, const struct wait *wait, int result)
{
	struct sleeper *sleeper = &endpoint->sleeper;

	if (wait->events & EVENT_SEND) {
		sleeper->retry_wanted = result == -EAGAIN;
		sleeper->retry_events = wait->send_events;
	}
	if (wait->events & EVENT_SIGNAL) {
		sleeper->signal_wanted = result == -EAGAIN;
		sleeper->signal_events = wait->signal_events;
	}
	if (sleeper->signalled)
		return;
	unsigned events =
		events_wanted(endpoint, EVENT_RECEIVE | (sleeper->retry_wanted ? EVENT_SEND : 0) |
						(sleeper->signal_wanted ? EVENT_SIGNAL : 0));

	if (wait->drained || events & ~sleeper->armed) {
		arm(endpoint, events);
		flows_advance(endpoint);
		operations_advance(endpoint);
	}
	if (has_news(endpoint))
		signal_fd(sleeper);
}

void wait_end(struct ttp_endpoint *endpoint, const struct wait *wait, int result)
{
	struct sleeper *sleeper = &endpoint->sleeper;

	advance_operations(endpoint, wait);
	sleeper->idling.wants_room |= result == -EAGAIN && wait->events & EVENT_SEND;
	if (sleeper->poll_fd >= 0) {
		settle_fd(endpoint, wait, result);
	} else if (unlikely(sleeper->armed)) {
		sleeper->armed = 0;
		store_release(&endpoint->ours->ticket, 0);
	}
}

/* Whether somebody has had the core since we last asked. If not, sleeping would only cost time. */
static bool core_is_wanted(struct sleeper *sleeper, uint64_t now)
{
	long before = sleeper->idling.preemptions;

	if (now < sleeper->spinner.banned_until)
		return true;
	sleeper->idling.preemptions = spin_preemptions();
	return sleeper->idling.preemptions != before;
}

static void nap(struct ttp_endpoint *endpoint, uint64_t deadline, uint64_t now)
{
	const struct idling *idling = &endpoint->sleeper.idling;
	struct wait wait = wait_begin(0, EVENT_RECEIVE | (idling->wants_room ? EVENT_SEND : 0));
	unsigned events = events_wanted(endpoint, wait.events);

	arm(endpoint, events);
	if (!has_news(endpoint) && !endpoint_error(endpoint) &&
	    !(events & EVENT_SEND &&
	      load_acquire(&endpoint->theirs->send_events) != idling->send_events))
		sleep_until(endpoint, &wait, deadline, now);
	wait_end(endpoint, &wait, 0);
}

static void idle_once(struct ttp_endpoint *endpoint, unsigned nap_us, uint64_t now)
{
	struct sleeper *sleeper = &endpoint->sleeper;
	struct idling *idling = &sleeper->idling;

	if (!idling->since) {
		idling->since = now;
		spin_begin(&sleeper->spinner, plan_wait(endpoint), now);
	}
	if (spin(&sleeper->spinner, idling->since, now))
		return;
	if (!nap_us || sleeper->poll_fd >= 0) {
		sched_yield();
	} else if (idling->rounds == IDLE_ROUNDS_MIN) {
		if (core_is_wanted(sleeper, now))
			nap(endpoint, now + nap_us * USEC, now);
		idling->since = 0;
	}
}

/*
 * The caller may be doing a little work in each round, and need hundreds of them before it sends
 * what the others wait for. So each time that giving way has brought nothing, twice as many rounds
 * pass before the next.
 */
void ttp_idle(struct ttp_endpoint *endpoint, unsigned nap_us)
{
	struct idling *idling = &endpoint->sleeper.idling;
	uint64_t now = clock_now(), work = endpoint->flows.published + endpoint->reception.taken;

	if (now - idling->left_at > IDLE_GAP_MAX)
		idling->rounds = 0;
	idling->rounds += idling->rounds < IDLE_ROUNDS_MIN;
	if (work != idling->work) {
		idling->work = work;
		idling->since = 0;
		idling->passes = idling->passes_left = 0;
	}
	if (idling->passes_left) {
		idling->passes_left--;
		idling->left_at = now;
	} else {
		idle_once(endpoint, nap_us, now);
		idling->left_at = clock_now();
	}
	if (idling->left_at - now > spin_alone_limit(&endpoint->sleeper.spinner))
		idling->passes_left = idling->passes = MIN(2 * idling->passes + 1, IDLE_PASSES_MAX);
	idling->wants_room = false;
	idling->send_events = load_acquire(&endpoint->theirs->send_events);
}

int ttp_fd(struct ttp_endpoint *endpoint)
{
	struct sleeper *sleeper = &endpoint->sleeper;
	struct epoll_event readable = { .events = EPOLLIN };

	if (sleeper->poll_fd >= 0)
		return sleeper->poll_fd;
	sleeper->poll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (sleeper->poll_fd >= 0)
		sleeper->signal_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (sleeper->signal_fd < 0 ||
	    epoll_ctl(sleeper->poll_fd, EPOLL_CTL_ADD, endpoint->socket, &readable) ||
	    epoll_ctl(sleeper->poll_fd, EPOLL_CTL_ADD, sleeper->signal_fd, &readable)) {
		int error = -errno;

		sleeper_destroy(sleeper);
		return error;
	}
	/* An earlier call may have given -EAGAIN; the caller's next one sorts that out. */
	signal_fd(sleeper);
	return sleeper->poll_fd;
}
