/* Peers that go, or that talk nonsense. */
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/bytes.h"
#include "lib/ttp.h"
#include "tests/libfabric/side.h"

/* A process on FAR becomes a's other. It does its deed, and then computes for ever. */
static pid_t spawn(void (*deed)(struct side *side))
{
	uint8_t name[8];
	int ends[2];

	OK(pipe(ends));
	pid_t child = fork();

	if (!child) {
		struct side *side = side_open((struct options){ .node = FAR });

		alarm(2 * PATIENCE / SEC);
		a->paused = b->paused = true;
		side->other = meet(side, a->name);
		deed(side);
		SAME(write(ends[1], side->name, 8), 8);
		for (;;)
			pause();
	}
	close(ends[1]);
	SAME(read(ends[0], name, 8), 8);
	close(ends[0]);
	a->other = meet(a, name);
	return child;
}

static void slay(pid_t child)
{
	OK(kill(child, SIGKILL));
	SAME(waitpid(child, NULL, 0), child);
}

static void inject_a_thousand(struct side *side)
{
	for (uint64_t i = 0; i < 1000; i++)
		OK(fi_tinject(side->ep, &i, 8, side->other, 1));
}

static void injects_outlive_their_sender(void)
{
	for (int killed = 0; killed < 2; killed++) {
		pid_t child = spawn(inject_a_thousand);
		uint64_t got;

		OK(send_with(a, "", 1, 97, &got, 0));
		expect(a, &got, 0);
		if (killed) {
			slay(child);
			/* That it is gone is known before its messages are asked for. */
			OK(fi_read(a->ep, &got, 8, NULL, a->other, 0, 1, NULL));
			expect(a, NULL, FI_ECONNRESET);
		}
		for (uint64_t i = 0; i < 1000; i++) {
			OK(receive_with(a, &got, 8, 1, NULL, 0));
			expect(a, NULL, 0);
			SAME(got, i);
		}
		if (!killed)
			slay(child);
		OK(receive_with(a, &got, 8, 1, &got, 0));
		expect(a, &got, FI_ECONNRESET);
	}
}

/* One of each thing that can wait for a peer. */
enum {
	WAITS = 5
};

static void start_waiting(uint8_t *buffer)
{
	OK(receive_with(a, buffer, 8, 99, buffer, 0));
	OK(send_with(a, buffer, LARGE, 98, buffer + 1, 0));
	OK(send_with(a, buffer, 8, 98, buffer + 2, FI_DELIVERY_COMPLETE));
	OK(fi_read(a->ep, buffer, LARGE, NULL, a->other, 0, 1, buffer + 3));
	OK(fi_write(a->ep, buffer, LARGE, NULL, a->other, 0, 1, buffer + 4));
}

/* Their contexts are the buffer's first bytes. Returns the last one's cause. */
static int expect_failures(const uint8_t *buffer, unsigned count)
{
	struct fi_cq_err_entry entry = { 0 };
	unsigned seen = 0;

	for (unsigned i = 0; i < count; i++) {
		entry = next_entry(a);
		CHECK(entry.err);
		seen |= 1U << ((uint8_t *)entry.op_context - buffer);
	}
	SAME(seen, (1U << count) - 1);
	return entry.prov_errno;
}

static void offer_two(struct side *side)
{
	for (int i = 0; i < 2; i++)
		OK(send_with(side, zeros(LARGE), LARGE, 1, NULL, 0));
}

static void a_killed_peer_fails_all_that_waits_for_it(void)
{
	uint8_t *buffer = zeros(LARGE);
	pid_t child = spawn(offer_two);

	OK(send_with(a, "", 1, 97, buffer, 0));
	expect(a, buffer, 0);
	OK(fi_recv(a->ep, NULL, 0, NULL, ANYONE, b));
	OK(receive_with(a, buffer, LARGE, 1, buffer + WAITS, 0));
	start_waiting(buffer);
	slay(child);
	expect_failures(buffer, WAITS + 1);
	OK(receive_with(a, buffer, LARGE, 1, buffer, 0));
	expect(a, buffer, FI_ECONNRESET);
	OK(send_with(a, "", 1, 1, buffer, 0));
	expect(a, buffer, FI_ECONNRESET);
	SAME(fi_inject(a->ep, "", 1, a->other), -FI_ECONNRESET);
	OK(fi_inject(b->ep, NULL, 0, b->other));
	expect(a, b, 0);
}

static void a_peer_closes_in_mid_transfer(void)
{
	size_t size = 32 * (size_t)MIB;
	uint8_t *ones = memset(zeros(size), 1, size), *got = zeros(size), *theirs = zeros(size);

	OK(receive_with(a, got, size, 1, got, 0));
	OK(send_with(b, ones, size, 1, NULL, 0));
	OK(receive_with(b, theirs, size, 2, NULL, 0));
	OK(send_with(a, ones, size, 2, got + 1, 0));
	PERSIST(got[MIB] && theirs[MIB] ? 0 : -FI_EAGAIN);
	side_close(b);
	CHECK(strstr(fi_cq_strerror(a->cq, expect_failures(got, 2), NULL, NULL, 0),
		     "closed or died"));
}

static void a_peer_that_was_never_heard(void)
{
	char byte;

	reopen((struct options){ 0 }, (struct options){ .node = FAR, .service = "701" });
	uint8_t name[8];

	memcpy(name, b->name, 8);
	OK(receive_with(a, &byte, 1, 1, &byte, 0));
	side_close(b);
	struct fi_cq_err_entry entry = next_entry(a);

	CHECK(entry.op_context == &byte && entry.err);

	/* Inserting the address again is a fresh try, and so is a word from its new owner. */
	meet(a, name);
	OK(send_with(a, "", 1, 1, &byte, 0));
	expect(a, &byte, FI_ECONNREFUSED);
	b = side_open((struct options){ .node = FAR, .service = "701" });
	b->other = meet(b, a->name);
	settle(b, a);
	settle(a, b);
}

/* The first only ever listens, so no flow of its ends. */
static void a_successor_speaks_first(void)
{
	struct options known = { .node = FAR, .service = "702" };
	uint8_t *sent = noise(LARGE), *got = zeros(LARGE);

	reopen((struct options){ 0 }, known);
	OK(send_with(a, "", 1, 1, sent, 0));
	expect(a, sent, 0);
	side_close(b);
	b = side_open(known);
	b->other = meet(b, a->name);
	OK(fi_trecv(a->ep, got, LARGE, NULL, ANYONE, 2, 0, got));
	OK(send_with(b, sent, LARGE, 2, sent, 0));
	expect(a, got, 0);
	expect(b, sent, 0);
	OK(memcmp(sent, got, LARGE));
	settle(a, b);
}

static void nonsense_costs_only_its_sender(void)
{
	static const struct {
		uint8_t bytes[24];
		size_t size;
	} packets[] = {
		{ { 2, 1 }, 4 },	    /* a later version */
		{ { 1, 1, 1 }, 6 },	    /* half a tag */
		{ { 1, 3 }, 20 },	    /* a pull of nothing offered */
		{ { 1, 4, [19] = 1 }, 20 }, /* a piece of nothing pulled */
		{ { 1, 6, [11] = 1 }, 12 }, /* credit beyond the window */
		{ { 1, 10 }, 4 },	    /* a result of nothing asked */
	};
	struct ttp_address to = { .node = get24(a->name + 1), .service = get16(a->name + 4) };

	for (size_t i = 0; i < ARRAY_SIZE(packets); i++) {
		struct ttp_endpoint *raw;
		uint8_t name[8] = { 1 }, answer[8];

		OK(ttp_open(&raw, TTP_ANY_SERVICE, 0));
		put16(put24(name + 1, ttp_local_address(raw).node), ttp_local_address(raw).service);
		OK(fi_recv(a->ep, NULL, 0, NULL, meet(a, name), raw));
		OK(ttp_send(raw, to, packets[i].bytes, packets[i].size, TTP_FOREVER));
		SAME(expect(a, raw, FI_EIO).prov_errno, i ? EBADMSG : EPROTO);
		SAME(ttp_recv(raw, answer, sizeof(answer), NULL, 0, PATIENCE / MSEC), 4);
		OK(memcmp(answer, (uint8_t[]){ 1, 11, 0, 0 }, 4));
		ttp_close(raw);
	}
	settle(b, a);
}

const struct test_case failure_cases[] = {
	CASE(injects_outlive_their_sender),
	CASE(a_killed_peer_fails_all_that_waits_for_it),
	CASE(a_peer_closes_in_mid_transfer),
	CASE(a_peer_that_was_never_heard),
	CASE(a_successor_speaks_first),
	CASE(nonsense_costs_only_its_sender),
	{ 0 },
};

/* FAR is killed, or taken out of the pod. Both ends then learn of it, one of them asleep. */
static void the_far_node_goes(void)
{
	struct fi_cq_err_entry entry = { 0 };
	uint8_t *buffer = zeros(LARGE);

	reopen((struct options){ .wait = FI_WAIT_UNSPEC }, (struct options){ .node = FAR });
	settle(a, b);
	OK(fi_recv(b->ep, NULL, 0, NULL, ANYONE, b));
	b->paused = true;
	start_waiting(buffer);
	puts("waiting");
	fflush(stdout);
	SAME(fi_cq_sread(a->cq, &entry, 1, NULL, PATIENCE / MSEC), -FI_EAVAIL);
	printf("near: %s\n", fi_cq_strerror(a->cq, expect_failures(buffer, WAITS), NULL, NULL, 0));
	entry = next_entry(b);
	CHECK(entry.op_context == b && entry.err);
	printf("far: %s\n", fi_cq_strerror(b->cq, entry.prov_errno, NULL, NULL, 0));
	SAME(fi_inject(b->ep, "", 1, b->other), -entry.err);
}

/* The daemons allow a user one endpoint and one flow. */
static void under_quotas(void)
{
	uint8_t *sent = noise(LARGE), *got = zeros(LARGE);
	struct fid_ep *second;

	OK(seteuid(61001));
	reopen((struct options){ .node = NEAR }, (struct options){ .node = FAR });
	SAME(fi_endpoint(b->domain, b->info, &second, NULL), -FI_ENOSPC);
	OK(seteuid(0));
	settle(a, b);
	OK(fi_send(a->ep, "", 1, NULL, meet(a, a->name), a));
	SAME(expect(a, a, FI_ENOSPC).prov_errno, EDQUOT);
	OK(receive_with(b, got, LARGE, 1, got, 0));
	OK(send_with(a, sent, LARGE, 1, sent, 0));
	expect(b, got, 0);
	OK(memcmp(sent, got, LARGE));
}

/* FI_TTP_UNEXPECTED_BYTES is 1 MiB, so that these are as 192 senders would be by default. */
static void many_senders_ahead_of_their_receives(void)
{
	struct side *senders[6];
	uint8_t *sent = noise(16000), *got = zeros(16000);

	for (size_t i = 0; i < ARRAY_SIZE(senders); i++) {
		senders[i] = side_open((struct options){ 0 });
		senders[i]->other = meet(senders[i], b->name);
		for (uint64_t tag = 0; tag < 400; tag++)
			OK(send_with(senders[i], sent, 16000, tag, NULL, 0));
	}
	for (size_t i = 0; i < ARRAY_SIZE(senders); i++) {
		OK(fi_trecv(b->ep, got, 16000, NULL, meet(b, senders[i]->name), 399, 0, got));
		expect(b, got, 0);
		OK(memcmp(sent, got, 16000));
	}
}

const struct test_case staged_cases[] = { CASE(the_far_node_goes),
					  CASE(under_quotas),
					  CASE(many_senders_ahead_of_their_receives),
					  { 0 } };
