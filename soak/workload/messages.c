/* Sends numbered messages to every other node on every channel, and takes theirs. */
#include <errno.h>
#include <poll.h>
#include <string.h>

#include "soak/workload/workload.h"

#define SERVICE	      7
#define TICK	      (25 * MSEC)
#define BURST_MAX     6
#define UNFLUSHED_MAX 128
#define SIZE_BITS     19

struct label {
	uint64_t stream, number;
};

/* The messages to one address between two errors. */
struct stream {
	struct ttp_address to;
	uint64_t name;
	uint64_t sent, flushed;
	uint64_t last_sent_at, resume_at;
};

struct messenger {
	struct workload *w;
	struct ttp_endpoint *endpoint;
	struct stream streams[NODES_MAX * CHANNELS];
	unsigned count, turn;
	bool ended;
};

static uint8_t buffer[sizeof(struct label) + ((size_t)1 << SIZE_BITS)];

static void fail(struct messenger *m, struct stream *s, int error)
{
	workload_failed(s->to.node, s->to.channel, error);
	m->ended |= workload_endpoint_ended(error);
	*s = (struct stream){
		.to = s->to,
		.name = workload_unique(),
		.resume_at = clock_now() + PAUSE_AFTER_ERROR,
	};
}

static bool send_one(struct messenger *m, struct stream *s)
{
	const struct label label = { s->name, s->sent };
	size_t size = sizeof(label) + workload_size(&m->w->random, SIZE_BITS);
	uint64_t began = clock_now();

	workload_fill(&m->w->random, buffer, size);
	memcpy(buffer, &label, sizeof(label));
	JOURNAL("send", s->to.node, s->to.channel, s->name, s->sent, size,
		workload_digest(buffer, size));
	int error = ttp_send(m->endpoint, s->to, buffer, size, 0);

	if (error) {
		JOURNAL("refused", s->name, s->sent);
		if (error != -EAGAIN)
			fail(m, s, error);
		return false;
	}
	s->sent++;
	s->last_sent_at = began;
	return true;
}

/* A stream that has never worked gets one message, and does not use up the tick. */
static void send_burst(struct messenger *m)
{
	for (unsigned tried = 0; tried < m->count; tried++) {
		struct stream *s = &m->streams[m->turn++ % m->count];

		if (clock_now() < s->resume_at || s->sent - s->flushed >= UNFLUSHED_MAX)
			continue;
		if (!s->flushed) {
			if (!s->sent)
				send_one(m, s);
			continue;
		}
		for (uint64_t left = 1 + random_next(&m->w->random) % BURST_MAX; left; left--)
			if (!send_one(m, s))
				break;
		return;
	}
}

static void flush_all(struct messenger *m)
{
	for (struct stream *s = m->streams; s < m->streams + m->count; s++) {
		if (s->flushed == s->sent)
			continue;
		int error = ttp_flush(m->endpoint, s->to, 0);

		if (!error) {
			s->flushed = s->sent;
			JOURNAL("flushed", s->to.node, s->to.channel, s->last_sent_at, s->name,
				s->flushed);
		} else if (error != -EAGAIN) {
			fail(m, s, error);
		}
	}
}

static void take_all(struct messenger *m)
{
	struct ttp_message message;
	ssize_t size;

	while ((size = ttp_recv(m->endpoint, buffer, sizeof(buffer), &message, TTP_TRUNCATE, 0)) >=
	       0) {
		struct label label = { 0 };

		memcpy(&label, buffer, MIN(sizeof(label), (size_t)size));
		JOURNAL("took", message.from.node, message.from.channel, label.stream, label.number,
			message.size, workload_digest(buffer, (size_t)size));
	}
	if (size != -EAGAIN) {
		workload_failed(0, 0, (int)size);
		m->ended = true;
	}
}

static void serve(struct messenger *m)
{
	struct pollfd ready = { .fd = ttp_fd(m->endpoint), .events = POLLIN };

	for (uint64_t tick_at = 0; !m->ended;) {
		uint64_t now = clock_now();

		if (now >= tick_at) {
			tick_at = now + TICK;
			send_burst(m);
		}
		flush_all(m);
		take_all(m);
		poll(&ready, 1, (int)((tick_at - now) / MSEC) + 1);
	}
}

void messages_run(struct workload *w)
{
	for (;;) {
		struct messenger m = { .w = w, .endpoint = workload_attach(SERVICE) };

		for (uint32_t node = 1; node <= w->nodes; node++)
			for (uint8_t channel = 0; channel < CHANNELS && node != w->node; channel++)
				m.streams[m.count++] = (struct stream){
					.to = { node, SERVICE, channel, 0 },
					.name = workload_unique(),
				};
		serve(&m);
		ttp_close(m.endpoint);
	}
}
