#include "cli/conform/trial.h"

#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/output.h"
#include "common/clock.h"
#include "common/frame.h"

/* At a time scale of 1. Tesla's Linux module has timers of up to 500 ms. */
#define ANSWER_TIME SEC
#define TIMER_TIME  (3 * SEC)
#define QUIET_TIME  (150 * MSEC)

#define PAYLOAD_USUAL 64
#define LOG_MAX	      256

struct trial {
	struct tester *tester;
	struct outcome *outcome;
	uint32_t ours, theirs;
	uint32_t our_next; /* the first id that the device has not acknowledged */
	uint32_t taken;	   /* how many of its payloads we have */
	bool theirs_known, it_opened, answer_opens;
	uint64_t first_digest; /* of its first payload; 0 until that has come */
	pid_t trigger;

	struct tap_frame log[LOG_MAX]; /* what came since our last send */
	size_t logged;
	struct tap_frame flight[MOVES_MAX]; /* payloads sent since the last answer */
	size_t flying;
};

struct text {
	char text[96];
};

static PRINTF_LIKE(3) void conclude(struct trial *t, enum verdict verdict, const char *format, ...)
{
	va_list args;

	if (t->outcome->verdict != VERDICT_PASS)
		return;
	t->outcome->verdict = verdict;
	va_start(args, format);
	vsnprintf(t->outcome->detail, sizeof(t->outcome->detail), format, args);
	va_end(args);
}

static uint64_t scaled(const struct trial *t, uint64_t duration)
{
	return (uint64_t)((double)duration * t->tester->time_scale);
}

static uint64_t after(const struct trial *t, uint64_t duration)
{
	return clock_now() + scaled(t, duration);
}

static uint32_t resolve(const struct trial *t, enum anchor anchor, int32_t offset)
{
	const uint32_t anchors[] = {
		[ANCHOR_OURS] = t->ours,
		[ANCHOR_THEIRS] = t->theirs,
		[ANCHOR_TAKEN] = t->theirs + t->taken - 1,
	};

	return anchors[anchor] + (uint32_t)offset;
}

static bool in_range(const struct trial *t, const struct id_range *range, uint32_t id)
{
	return range->anchor == ANCHOR_NONE ||
	       id - resolve(t, range->anchor, range->low) <= (uint32_t)(range->high - range->low);
}

static bool matches(const struct trial *t, const struct move *move, const struct tap_frame *frame)
{
	return frame->opcode == move->opcode && in_range(t, &move->tx, frame->tx) &&
	       in_range(t, &move->rx, frame->rx);
}

static struct text range_text(const struct trial *t, const char *name, const struct id_range *range)
{
	struct text out = { "" };
	uint32_t low = resolve(t, range->anchor, range->low);

	if (range->low != range->high)
		snprintf(out.text, sizeof(out.text), " %s=%u..%u", name, low,
			 resolve(t, range->anchor, range->high));
	else if (range->anchor != ANCHOR_NONE)
		snprintf(out.text, sizeof(out.text), " %s=%u", name, low);
	return out;
}

static struct text frame_text(const struct tap_frame *frame)
{
	struct text out = { "nothing" };

	if (frame)
		snprintf(out.text, sizeof(out.text), "%s TxID=%u RxID=%u",
			 tap_opcode_name(frame->opcode), frame->tx, frame->rx);
	return out;
}

static void send_control(struct trial *t, enum opcode opcode, uint32_t tx, uint32_t rx)
{
	tap_send(&t->tester->tap, &(struct tap_frame){ .opcode = opcode, .tx = tx, .rx = rx });
}

static void learn(struct trial *t, const struct tap_frame *frame)
{
	t->it_opened |= frame->opcode == OP_OPEN;
	if (frame->opcode == OP_OPEN && !t->theirs_known) {
		t->theirs = frame->tx + 1;
		t->theirs_known = true;
	} else if (frame->opcode == OP_OPEN_ACK && frame->tx && !t->it_opened) {
		t->theirs = frame->tx;
		t->theirs_known = true;
	} else if (frame->opcode == OP_ACK && frame->rx - t->our_next < MOVES_MAX) {
		t->our_next = frame->rx + 1;
	} else if (frame->opcode == OP_PAYLOAD && frame->tx == t->theirs) {
		if (t->first_digest && t->first_digest != frame->digest)
			conclude(t, VERDICT_FAIL, "payload %u changed when it was replayed",
				 frame->tx);
		t->first_digest = frame->digest;
	}
}

static bool receive(struct trial *t, struct tap_frame *frame, uint64_t deadline)
{
	/* The deadline is checked here too, for a device that never stops sending. */
	if (t->tester->interrupted || clock_now() > deadline + scaled(t, QUIET_TIME) ||
	    !tap_receive(&t->tester->tap, frame, deadline))
		return false;
	t->tester->heard = true;
	if (frame->flaw)
		conclude(t, VERDICT_FAIL, "it sent %s", frame->flaw);
	learn(t, frame);
	if (frame->opcode == OP_OPEN && t->answer_opens)
		send_control(t, OP_OPEN_ACK, t->our_next, frame->tx);
	t->log[MIN(t->logged, LOG_MAX - 1)] = *frame;
	t->logged += t->logged < LOG_MAX;
	return true;
}

static void listen_until(struct trial *t, uint64_t deadline)
{
	struct tap_frame frame;

	while (receive(t, &frame, deadline))
		continue;
}

static void send_move(struct trial *t, const struct move *move)
{
	struct tap_frame frame = {
		.opcode = move->opcode,
		.tx = resolve(t, move->tx.anchor, move->tx.low),
		.rx = resolve(t, move->rx.anchor, move->rx.low),
	};

	if (move->opcode == OP_PAYLOAD) {
		frame.length = move->length ? move->length : PAYLOAD_USUAL;
		t->flight[t->flying++] = frame;
	} else if (move->opcode == OP_OPEN && !in_range(t, &move->tx, t->ours)) {
		t->our_next = frame.tx + 1;
	} else if (move->opcode == OP_ACK && frame.rx == t->theirs + t->taken) {
		t->taken++;
	}
	tap_send(&t->tester->tap, &frame);
}

/* NACK_FULL is the device's right, so the payloads are offered again. */
static void offer_again(struct trial *t)
{
	listen_until(t, after(t, QUIET_TIME));
	for (size_t i = 0; i < t->flying; i++)
		tap_send(&t->tester->tap, &t->flight[i]);
}

/* The frame that best shows what went wrong: the last with that opcode, or else the very last. */
static const struct tap_frame *nearest_miss(const struct trial *t, size_t from, unsigned opcode)
{
	for (size_t i = t->logged; i > from; i--)
		if (t->log[i - 1].opcode == opcode)
			return &t->log[i - 1];
	return t->logged > from ? &t->log[t->logged - 1] : NULL;
}

static void expect(struct trial *t, const struct move *move, uint64_t patience)
{
	uint64_t deadline = clock_now() + patience;
	size_t from = t->logged;
	struct tap_frame frame;
	bool full = false;

	while (!(full && t->tester->refuses) && receive(t, &frame, deadline)) {
		if (matches(t, move, &frame)) {
			t->flying = 0;
			return;
		}
		if (frame.opcode == OP_NACK_FULL && move->opcode == OP_ACK) {
			full = true;
			if (!t->tester->refuses)
				offer_again(t);
		}
	}
	t->tester->refuses |= full;
	if (full)
		conclude(t, VERDICT_SKIP,
			 "it answers NACK_FULL; have it read, as with 'ttpcli recv --raw' on a "
			 "ttpd");
	conclude(t, VERDICT_FAIL, "wanted %s%s%s within %.3g s, and got %s",
		 tap_opcode_name(move->opcode), range_text(t, "TxID", &move->tx).text,
		 range_text(t, "RxID", &move->rx).text, (double)patience / SEC,
		 frame_text(nearest_miss(t, from, move->opcode)).text);
}

static void forbid(struct trial *t, const struct move *move)
{
	listen_until(t, after(t, QUIET_TIME));
	for (size_t i = 0; i < t->logged; i++)
		if (matches(t, move, &t->log[i]))
			conclude(t, VERDICT_FAIL, "it must not send %s",
				 frame_text(&t->log[i]).text);
}

static void start_trigger(struct trial *t)
{
	char *argv[] = { "sh", "-c", (char *)t->tester->trigger, NULL };
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attributes;
	int err;

	posix_spawn_file_actions_init(&files);
	posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_adddup2(&files, STDERR_FILENO, STDOUT_FILENO);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
	err = posix_spawn(&t->trigger, "/bin/sh", &files, &attributes, argv, environ);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&files);
	if (err) {
		t->trigger = 0;
		conclude(t, VERDICT_FAIL, "cannot run the trigger: %s", strerror(err));
	}
}

static void stop_trigger(struct trial *t)
{
	if (t->trigger) {
		kill(-t->trigger, SIGKILL);
		waitpid(t->trigger, NULL, 0);
	}
}

static void acknowledge(struct trial *t, const struct tap_frame *frame)
{
	/* It has opened anew with what it had left. */
	if (frame->opcode == OP_OPEN && t->answer_opens) {
		t->theirs = frame->tx + 1;
		t->taken = 0;
		t->first_digest = 0;
	}
	if (frame->opcode != OP_PAYLOAD || frame->tx - t->theirs > t->taken)
		return;
	t->taken += frame->tx - t->theirs == t->taken;
	send_control(t, OP_ACK, 0, frame->tx);
}

static void take_payloads(struct trial *t)
{
	uint64_t limit = after(t, TIMER_TIME);
	struct tap_frame frame;

	if (t->first_digest && !t->taken)
		acknowledge(t, &(struct tap_frame){ .opcode = OP_PAYLOAD, .tx = t->theirs });
	for (uint64_t quiet = after(t, QUIET_TIME); receive(t, &frame, MIN(quiet, limit));
	     quiet = after(t, QUIET_TIME))
		acknowledge(t, &frame);
}

/* Lets the device finish what it was sending, and closes the link. */
static void tidy_up(struct trial *t)
{
	uint64_t limit;
	struct tap_frame frame;

	t->answer_opens = true;
	if (t->trigger) {
		/* Its next repeat of that OPEN may come too late to be waited for. */
		if (t->logged && t->log[t->logged - 1].opcode == OP_OPEN)
			acknowledge(t, &t->log[t->logged - 1]);
		if (t->it_opened && !t->first_digest)
			send_control(t, OP_OPEN_ACK, t->our_next, t->theirs - 1);
		take_payloads(t);
	}
	for (limit = after(t, ANSWER_TIME); clock_now() < limit && t->tester->heard;) {
		/* An OPEN that crosses our CLOSE is answered, and that link must be closed too. */
		bool reopened = false;

		send_control(t, OP_CLOSE, t->our_next, t->theirs + t->taken - 1);
		do {
			if (!receive(t, &frame, limit))
				return;
			acknowledge(t, &frame);
			reopened |= frame.opcode == OP_OPEN;
		} while (frame.opcode != OP_CLOSE_ACK && frame.opcode != OP_CLOSE_NACK);
		if (frame.opcode == OP_CLOSE_ACK && !reopened)
			return;
		take_payloads(t);
	}
}

static void play(struct trial *t, const struct move *move)
{
	switch (move->verb) {
	case VERB_SEND:
		t->logged = 0;
		send_move(t, move);
		break;
	case VERB_EXPECT:
		expect(t, move, scaled(t, ANSWER_TIME));
		break;
	case VERB_EXPECT_TIMER:
		expect(t, move, scaled(t, TIMER_TIME));
		break;
	case VERB_EXPECT_IDLE:
		expect(t, move, t->tester->idle + scaled(t, TIMER_TIME));
		break;
	case VERB_NEVER:
		forbid(t, move);
		break;
	case VERB_PAUSE:
		listen_until(t, after(t, QUIET_TIME));
		t->logged = 0;
		break;
	case VERB_TRIGGER:
		start_trigger(t);
		break;
	case VERB_ANSWER_OPENS:
		t->answer_opens = true;
		break;
	case VERB_TAKE:
		take_payloads(t);
		break;
	case VERB_END:
		break;
	}
}

const char *trial_obstacle(const struct tester *tester, const struct conform_case *test)
{
	for (size_t i = 0; i < MOVES_MAX; i++) {
		if (test->moves[i].verb == VERB_TRIGGER && !tester->trigger)
			return "the device must send; give --trigger";
		if (test->moves[i].verb == VERB_EXPECT_IDLE && !tester->idle)
			return "the device must close the link; give --idle";
	}
	return NULL;
}

void trial_play(struct tester *tester, const struct conform_case *test, struct outcome *outcome)
{
	/* Far apart, so that a frame left over from one case passes no other. */
	uint32_t id = test->open_id ? test->open_id : 10000 * (uint32_t)(test - conform_cases + 1);
	struct trial t = {
		.tester = tester,
		.outcome = outcome,
		.ours = id,
		.our_next = id + 1,
		/* What an OPEN_ACK with no id stands for. */
		.theirs = 2,
	};

	*outcome = (struct outcome){ VERDICT_PASS, "" };
	for (size_t i = 0; i < MOVES_MAX && outcome->verdict == VERDICT_PASS; i++)
		play(&t, &test->moves[i]);
	tidy_up(&t);
	stop_trigger(&t);
}
