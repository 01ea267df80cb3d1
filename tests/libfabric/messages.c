/* Messages and tagged messages. */
#include "tests/libfabric/side.h"

/* Around a packet, and around a packet and a piece. */
static const size_t sizes[] = { 0, 1, 15359, 15360, 15361, 277503, 277504, 277505, LARGE };

static void exchange(struct side *from, struct side *to, size_t size, bool expected)
{
	uint8_t *sent = noise(size), *got = zeros(size + 1);

	if (expected)
		OK(fi_recv(to->ep, got, size + 1, NULL, ANYONE, got));
	OK(fi_senddata(from->ep, sent, size, NULL, UINT64_MAX - size, from->other, sent));
	if (!expected) {
		settle(from, to);
		OK(fi_recv(to->ep, got, size + 1, NULL, ANYONE, got));
	}
	SAME(expect(from, sent, 0).flags, FI_MSG | FI_SEND);
	struct fi_cq_err_entry entry = expect(to, got, 0);

	SAME(entry.flags, FI_MSG | FI_RECV | FI_REMOTE_CQ_DATA);
	SAME(entry.len, size);
	SAME(entry.data, UINT64_MAX - size);
	CHECK(!memcmp(sent, got, size) && !got[size]);
}

static void every_size_expected_or_not(void)
{
	for (size_t i = 0; i < 2 * ARRAY_SIZE(sizes); i++)
		exchange(a, b, sizes[i / 2], i % 2);
}

static void on_one_node_and_to_itself(void)
{
	uint8_t *sent = noise(LARGE), *got = zeros(LARGE);

	reopen((struct options){ 0 }, (struct options){ 0 });
	exchange(a, b, 8, false);
	exchange(a, b, LARGE, true);
	a->other = meet(a, a->name);
	OK(send_with(a, sent, LARGE, 1, NULL, 0));
	OK(receive_with(a, got, LARGE, 1, NULL, 0));
	expect(a, NULL, 0);
	expect(a, NULL, 0);
	OK(memcmp(sent, got, LARGE));
}

static void tags_and_order(void)
{
	static const uint64_t tags[] = { 0x11, 0x21, 0x12, 0x11 };
	/* Each takes the oldest that is left for it. */
	static const struct {
		uint64_t tag, ignore, message;
	} receives[] = { { 0x20, 0x0f, 1 }, { 0x11, 0, 0 }, { 0, ANY_TAG, 2 }, { 0x01, 0xf0, 3 } };
	uint64_t got[4], plain;

	OK(fi_recv(b->ep, &plain, 8, NULL, ANYONE, &plain));
	for (uint64_t i = 0; i < 4; i++)
		OK(fi_tinject(a->ep, &i, 8, a->other, tags[i]));
	settle(a, b);
	for (size_t i = 0; i < 4; i++) {
		OK(fi_trecv(b->ep, &got[i], 8, NULL, ANYONE, receives[i].tag, receives[i].ignore,
			    &got[i]));
		SAME(expect(b, &got[i], 0).tag, tags[receives[i].message]);
		SAME(got[i], receives[i].message);
	}
	for (size_t i = 0; i < 4; i++)
		OK(fi_trecv(b->ep, &got[i], 8, NULL, ANYONE, receives[i].tag, receives[i].ignore,
			    &got[i]));
	for (uint64_t i = 0; i < 4; i++) {
		OK(fi_tinject(a->ep, &i, 8, a->other, tags[i]));
		expect(b, &got[(size_t[]){ 1, 0, 2, 3 }[i]], 0);
	}
	expect_nothing(b);
}

static void directed_receives_and_sources(void)
{
	struct side *c = side_open((struct options){ 0 });
	struct fi_cq_tagged_entry entry;
	char from_a = 0, from_c = 0;
	fi_addr_t source;

	OK(fi_tinject(c->ep, "c", 1, meet(c, b->name), 1));
	OK(fi_trecv(b->ep, &from_a, 1, NULL, b->other, 1, 0, &from_a));
	OK(fi_trecv(b->ep, &from_c, 1, NULL, ANYONE, 1, 0, &from_c));
	PERSIST(fi_cq_readfrom(b->cq, &entry, 1, &source) == 1 ? 0 : -FI_EAGAIN);
	CHECK(from_c == 'c' && source == FI_ADDR_NOTAVAIL);
	OK(fi_tinject(a->ep, "a", 1, a->other, 1));
	PERSIST(fi_cq_readfrom(b->cq, &entry, 1, &source) == 1 ? 0 : -FI_EAGAIN);
	CHECK(from_a == 'a' && source == b->other);

	/* Without the capability the address counts for nothing. */
	reopen((struct options){ 0 }, (struct options){ .node = FAR, .caps = FI_TAGGED });
	OK(fi_trecv(b->ep, &from_a, 1, NULL, 99, 1, 0, &from_a));
	OK(fi_tinject(a->ep, "a", 1, a->other, 1));
	expect(b, &from_a, 0);
}

static void truncation(void)
{
	static const size_t cuts[][2] = {
		{ 100, 10 }, { LARGE, 0 }, { LARGE, 10 }, { LARGE, MIB }
	};
	uint8_t *sent = noise(LARGE);

	for (size_t i = 0; i < ARRAY_SIZE(cuts); i++) {
		size_t size = cuts[i][0], room = cuts[i][1];
		uint8_t *got = zeros(room + 1);

		OK(receive_with(b, got, room, 4, got, 0));
		OK(fi_tsenddata(a->ep, sent, size, NULL, 9, a->other, 4, sent));
		struct fi_cq_err_entry entry = expect(b, got, FI_ETRUNC);

		CHECK(entry.len == room && entry.olen == size - room);
		CHECK(entry.data == 9 && entry.tag == 4);
		CHECK(!memcmp(sent, got, room) && !got[room]);
		expect(a, sent, 0);
	}
}

static void peek_claim_and_discard(void)
{
	struct fi_context first, second, other;

	for (size_t size = 100; size; size = size == LARGE ? 0 : LARGE) {
		uint8_t *sent[4], *got = zeros(size);

		OK(receive_with(b, NULL, 0, 7, &other, FI_PEEK));
		expect(b, &other, FI_ENOMSG);
		for (size_t i = 0; i < 4; i++)
			OK(fi_tsenddata(a->ep, sent[i] = noise(size), size, NULL, i, a->other, 7,
					NULL));
		settle(a, b);
		OK(receive_with(b, NULL, 0, 7, &other, FI_PEEK));
		struct fi_cq_err_entry entry = expect(b, &other, 0);

		CHECK(entry.len == size && entry.tag == 7 && entry.data == 0 && !entry.buf);
		OK(receive_with(b, NULL, 0, 7, &first, FI_PEEK | FI_CLAIM));
		SAME(expect(b, &first, 0).data, 0);
		OK(receive_with(b, NULL, 0, 7, &second, FI_PEEK | FI_CLAIM));
		SAME(expect(b, &second, 0).data, 1);
		OK(receive_with(b, NULL, 0, 7, &other, FI_PEEK | FI_DISCARD));
		SAME(expect(b, &other, 0).data, 2);
		OK(receive_with(b, got, size, 7, got, 0));
		expect(b, got, 0);
		OK(memcmp(got, sent[3], size));
		OK(receive_with(b, NULL, 0, 0, &second, FI_CLAIM | FI_DISCARD));
		expect(b, &second, 0);
		OK(receive_with(b, got, size, 0, &first, FI_CLAIM));
		SAME(expect(b, &first, 0).len, size);
		OK(memcmp(got, sent[0], size));
		for (size_t i = 0; i < 4; i++)
			expect(a, NULL, 0);
	}
}

static void cancelling(void)
{
	char first = 0, second = 0;

	OK(receive_with(b, &first, 1, 1, &first, 0));
	OK(receive_with(b, &second, 1, 1, &second, 0));
	OK(fi_cancel(&b->ep->fid, &first));
	SAME(expect(b, &first, FI_ECANCELED).flags, FI_TAGGED | FI_RECV);
	OK(fi_tinject(a->ep, "x", 1, a->other, 1));
	expect(b, &second, 0);
	CHECK(!first && second == 'x');
	OK(fi_cancel(&b->ep->fid, &second));
	expect_nothing(b);
}

static void completion_levels(void)
{
	uint8_t *sent = noise(LARGE), *got = zeros(LARGE);

	settle(a, b);
	b->paused = true;
	OK(send_with(a, sent, 8, 1, &a, FI_DELIVERY_COMPLETE));
	OK(send_with(a, sent, 8, 2, &b, FI_MATCH_COMPLETE));
	OK(send_with(a, sent, 8, 3, sent, FI_INJECT_COMPLETE));
	expect(a, sent, 0);
	expect_nothing(a);
	b->paused = false;
	expect(a, &a, 0);
	settle(a, b);
	settle(b, a);
	OK(receive_with(b, got, 8, 2, got, 0));
	expect(a, &b, 0);
	expect(b, got, 0);
	OK(receive_with(b, got, LARGE, 4, got, 0));
	OK(send_with(a, sent, LARGE, 4, sent, FI_DELIVERY_COMPLETE));
	expect(a, sent, 0);
	OK(memcmp(sent, got, LARGE));
}

static void small_messages_pass_a_large_one(void)
{
	size_t size = 24 * (size_t)MIB;
	uint8_t *sent = zeros(size), *got = zeros(size);

	OK(receive_with(b, got, size, 1, got, 0));
	OK(send_with(a, sent, size, 1, sent, 0));
	settle(a, b);
	settle(b, a);
	settle(a, b);
	expect(b, got, 0);
}

const struct test_case message_cases[] = {
	CASE(every_size_expected_or_not),
	CASE(on_one_node_and_to_itself),
	CASE(tags_and_order),
	CASE(directed_receives_and_sources),
	CASE(truncation),
	CASE(peek_claim_and_discard),
	CASE(cancelling),
	CASE(completion_levels),
	CASE(small_messages_pass_a_large_one),
	{ 0 },
};
