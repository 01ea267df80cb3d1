#include "lib/libfabric/cq.h"

#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "common/clock.h"
#include "lib/libfabric/endpoint.h"

/* A blocking read stays awake for as long as libttp's blocking calls do. */
#define AWAKE_TIME (70 * USEC)

/* Each format is the start of the next. */
static const size_t entry_sizes[] = {
	[FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
	[FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
	[FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
	[FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry),
};

int fabric_error(int error)
{
	switch (-error) {
	case EPIPE:
		return -FI_ECONNRESET;
	case EBADRQC:
	case ERANGE:
		return -FI_EACCES;
	case ENETRESET:
		return -FI_ENETDOWN;
	case EUSERS:
	case EDQUOT:
		return -FI_ENOSPC;
	case EPROTO:
	case EBADMSG:
	case EPROTONOSUPPORT:
	case ECOMM:
		return -FI_EIO;
	default:
		return error;
	}
}

static bool is_unsolicited(const struct op *op)
{
	return op->kind & FI_REMOTE_WRITE;
}

static void wake(struct cq *cq)
{
	cq->armed = false;
	eventfd_write(cq->wake_fd, 1);
}

void cq_complete(struct cq *cq, struct op *op, int error)
{
	if (!error && !(op->flags & FI_COMPLETION)) {
		op_free(cq->domain, op);
		return;
	}
	op->error = error;
	list_move_to_end(&cq->entries, &op->link);
	cq->unsolicited += is_unsolicited(op);
	if (unlikely(cq->armed))
		wake(cq);
}

static void drop_entry(struct cq *cq, struct op *op)
{
	cq->unsolicited -= is_unsolicited(op);
	op_free(cq->domain, op);
}

static bool is_inbound(const struct op *op)
{
	return op->kind & (FI_RECV | FI_REMOTE_WRITE);
}

static ssize_t take_entries(struct cq *cq, uint8_t *to, size_t count, fi_addr_t *sources)
{
	size_t taken = 0;

	list_for_each(op, &cq->entries, struct op, link) {
		if (op->error && !taken)
			return -FI_EAVAIL;
		if (op->error || taken == count)
			return (ssize_t)taken;
		struct fi_cq_tagged_entry entry = { .op_context = op->context,
						    .flags = op->kind,
						    .len = op->goal,
						    .data = op->data,
						    .tag = op->tag };

		memcpy(to + taken * cq->entry_size, &entry, cq->entry_size);
		if (sources)
			sources[taken] = is_inbound(op) ? op->source : FI_ADDR_NOTAVAIL;
		taken++;
		drop_entry(cq, op);
	}
	return taken ? (ssize_t)taken : -FI_EAGAIN;
}

static void progress(struct cq *cq)
{
	list_for_each(binding, &cq->bindings, struct binding, link)
		endpoint_progress(binding->endpoint);
}

/*
 * Applications wait by reading again and again, and the daemon may need their core for what they
 * are waiting for. libttp's waiting keeps the lock, and watches one endpoint.
 */
static void give_way(struct cq *cq, unsigned nap_us)
{
	struct domain *domain = cq->domain;

	if (!list_empty(&cq->bindings) && !domain->threaded) {
		endpoint_idle(list_first(&cq->bindings, struct binding, link)->endpoint, nap_us);
		return;
	}
	domain_unlock(domain);
	sched_yield();
	domain_lock(domain);
}

static ssize_t read_from(struct fid_cq *fid, void *entries, size_t count, fi_addr_t *sources)
{
	struct cq *cq = container_of(fid, struct cq, fid);

	domain_lock(cq->domain);
	progress(cq);
	/* Many read until the queue is empty, and only then act on what they have got. */
	if (list_empty(&cq->entries) && cq->was_empty) {
		/* Whoever has a wait object sleeps on that. */
		give_way(cq, cq->poll_fd < 0 ? (unsigned)settings.nap_us : 0);
		progress(cq);
	}
	ssize_t result = take_entries(cq, entries, count, sources);

	cq->was_empty = result == -FI_EAGAIN;
	domain_unlock(cq->domain);
	return result;
}

static ssize_t read_entries(struct fid_cq *fid, void *entries, size_t count)
{
	return read_from(fid, entries, count, NULL);
}

static ssize_t read_error(struct fid_cq *fid, struct fi_cq_err_entry *to, uint64_t flags UNUSED)
{
	struct cq *cq = container_of(fid, struct cq, fid);
	bool is_old = FI_VERSION_LT(cq->domain->fabric->fid.api_version, FI_VERSION(1, 5));

	domain_lock(cq->domain);
	struct op *op = list_first(&cq->entries, struct op, link);
	bool found = !list_empty(&cq->entries) && op->error;

	if (found) {
		bool was_cut = op->error == -FI_ETRUNC;
		struct fi_cq_err_entry entry = {
			.op_context = op->context,
			.flags = op->kind,
			.len = was_cut ? op->goal : 0,
			.data = op->data,
			.tag = op->tag,
			.olen = was_cut ? op->cut : 0,
			.err = -fabric_error(op->error),
			.prov_errno = -op->error,
			.err_data = !is_old && to->err_data_size ? to->err_data : NULL,
		};

		memcpy(to, &entry,
		       is_old ? offsetof(struct fi_cq_err_entry, err_data_size) : sizeof(entry));
		drop_entry(cq, op);
	}
	domain_unlock(cq->domain);
	return found ? 1 : -FI_EAGAIN;
}

static int watch(struct cq *cq, int fd)
{
	struct epoll_event readable = { .events = EPOLLIN };

	return epoll_ctl(cq->poll_fd, EPOLL_CTL_ADD, fd, &readable) ? -errno : 0;
}

/* An endpoint with a descriptor makes more system calls, so it gets one only when it is needed. */
static int watch_endpoint(struct binding *binding)
{
	if (binding->watched_fd >= 0 || binding->endpoint->error)
		return 0;
	int fd = ttp_fd(binding->endpoint->ttp), error = fd < 0 ? fd : watch(binding->cq, fd);

	if (!error)
		binding->watched_fd = fd;
	return error;
}

static void unwatch_endpoint(struct binding *binding)
{
	if (binding->watched_fd >= 0)
		epoll_ctl(binding->cq->poll_fd, EPOLL_CTL_DEL, binding->watched_fd, NULL);
	binding->watched_fd = -1;
}

void cq_unbind(struct binding *binding)
{
	if (!binding->cq)
		return;
	unwatch_endpoint(binding);
	list_remove(&binding->link);
	binding->cq->users--;
}

/* Returns 0 if poll_fd will now tell of everything, and -FI_EAGAIN if there are entries. */
static int prepare_to_sleep(struct cq *cq)
{
	uint64_t patience = WATCH_INTERVAL;
	eventfd_t count;

	list_for_each(binding, &cq->bindings, struct binding, link) {
		int error = watch_endpoint(binding);

		if (error)
			return error;
		endpoint_progress(binding->endpoint);
		/* Its descriptor would be readable for ever. */
		if (binding->endpoint->error)
			unwatch_endpoint(binding);
		patience = MIN(patience, endpoint_patience(binding->endpoint));
	}
	if (!list_empty(&cq->entries) || cq->signalled)
		return -FI_EAGAIN;
	eventfd_read(cq->wake_fd, &count);
	timerfd_settime(cq->timer_fd, 0, &(struct itimerspec){ .it_value.tv_nsec = (long)patience },
			NULL);
	cq->armed = true;
	return 0;
}

int cq_try_wait(struct cq *cq)
{
	if (cq->poll_fd < 0)
		return -FI_EINVAL;
	domain_lock(cq->domain);
	int result = prepare_to_sleep(cq);

	cq->signalled &= cq->sleepers > 0;
	domain_unlock(cq->domain);
	return result;
}

/* -FI_EAGAIN if a signal's handler ran. */
static int sleep_once(struct cq *cq, uint64_t deadline, uint64_t now)
{
	struct pollfd events = { .fd = cq->poll_fd, .events = POLLIN };
	int error = prepare_to_sleep(cq);

	if (error)
		return error == -FI_EAGAIN ? 0 : error;
	domain_unlock(cq->domain);
	error = poll(&events, 1, deadline == NEVER ? -1 : (int)((deadline - now - 1) / MSEC + 1));
	domain_lock(cq->domain);
	return error < 0 ? -FI_EAGAIN : 0;
}

static ssize_t wait_from(struct fid_cq *fid, void *entries, size_t count, fi_addr_t *sources,
			 const void *condition UNUSED, int timeout_ms)
{
	struct cq *cq = container_of(fid, struct cq, fid);
	uint64_t started = clock_now(), now = started;
	uint64_t deadline = timeout_ms < 0 ? NEVER : started + (uint64_t)timeout_ms * MSEC;
	int error = 0;

	if (cq->poll_fd < 0)
		return -FI_EINVAL;
	domain_lock(cq->domain);
	cq->sleepers++;
	for (; !error; now = clock_now()) {
		progress(cq);
		if (!list_empty(&cq->entries) || cq->signalled || now >= deadline)
			break;
		if (now - started < AWAKE_TIME)
			give_way(cq, 0);
		else
			error = sleep_once(cq, deadline, now);
	}
	ssize_t result = error ? error : take_entries(cq, entries, count, sources);

	/* A signal is for all who wait, or else for the next who would. */
	if (!--cq->sleepers && result == -FI_EAGAIN)
		cq->signalled = false;
	domain_unlock(cq->domain);
	return result;
}

static ssize_t wait_for_entries(struct fid_cq *fid, void *entries, size_t count,
				const void *condition, int timeout_ms)
{
	return wait_from(fid, entries, count, NULL, condition, timeout_ms);
}

static int signal_sleepers(struct fid_cq *fid)
{
	struct cq *cq = container_of(fid, struct cq, fid);

	if (cq->poll_fd < 0)
		return -FI_EINVAL;
	domain_lock(cq->domain);
	cq->signalled = true;
	wake(cq);
	domain_unlock(cq->domain);
	return 0;
}

static const char *explain(struct fid_cq *fid UNUSED, int error, const void *data UNUSED,
			   char *buffer, size_t size)
{
	return explain_error(error, buffer, size);
}

static int control(struct fid *fid, int command, void *argument)
{
	const struct cq *cq = container_of(fid, struct cq, fid.fid);

	if (command == FI_GETWAITOBJ)
		*(enum fi_wait_obj *)argument = cq->poll_fd < 0 ? FI_WAIT_NONE : FI_WAIT_FD;
	else if (command != FI_GETWAIT)
		return -FI_ENOSYS;
	else if (cq->poll_fd < 0)
		return -FI_ENODATA;
	else
		*(int *)argument = cq->poll_fd;
	return 0;
}

static void cq_free(struct cq *cq)
{
	int fds[] = { cq->poll_fd, cq->wake_fd, cq->timer_fd };

	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		if (fds[i] >= 0)
			close(fds[i]);
	list_for_each(op, &cq->entries, struct op, link)
		free(op);
	free(cq);
}

static int cq_close(struct fid *fid)
{
	struct cq *cq = container_of(fid, struct cq, fid.fid);
	int error = domain_release_unused(cq->domain, &cq->users);

	if (!error)
		cq_free(cq);
	return error;
}

static struct fi_ops fid_ops = FID_OPS(cq_close, NOT_OFFERED, control);

static struct fi_ops_cq cq_ops = {
	.size = sizeof(cq_ops),
	.read = read_entries,
	.readfrom = read_from,
	.readerr = read_error,
	.sread = wait_for_entries,
	.sreadfrom = wait_from,
	.signal = signal_sleepers,
	.strerror = explain,
};

static int open_wait_object(struct cq *cq)
{
	cq->poll_fd = epoll_create1(EPOLL_CLOEXEC);
	cq->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	cq->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	if (cq->poll_fd < 0 || cq->wake_fd < 0 || cq->timer_fd < 0)
		return -errno;
	return watch(cq, cq->wake_fd) ?: watch(cq, cq->timer_fd);
}

int cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **opened,
	    void *context)
{
	if (!attr || attr->format >= ARRAY_SIZE(entry_sizes) || attr->flags & ~FI_AFFINITY)
		return -FI_EINVAL;
	enum fi_wait_obj wait = attr->wait_obj;

	if (wait != FI_WAIT_NONE && wait != FI_WAIT_UNSPEC && wait != FI_WAIT_FD &&
	    wait != FI_WAIT_YIELD)
		return -FI_ENOSYS;
	struct cq *cq = malloc(sizeof(*cq));

	if (!cq)
		return -FI_ENOMEM;
	if (attr->format == FI_CQ_FORMAT_UNSPEC)
		attr->format = FI_CQ_FORMAT_CONTEXT;
	*cq = (struct cq){ .fid = { { FI_CLASS_CQ, context, &fid_ops }, &cq_ops },
			   .domain = container_of(domain, struct domain, fid),
			   .entry_size = entry_sizes[attr->format],
			   .poll_fd = -1,
			   .wake_fd = -1,
			   .timer_fd = -1 };
	list_init(&cq->entries);
	list_init(&cq->bindings);
	int error = wait == FI_WAIT_NONE ? 0 : open_wait_object(cq);

	if (error) {
		cq_free(cq);
		return error;
	}
	domain_hold(cq->domain);
	*opened = &cq->fid;
	return 0;
}
