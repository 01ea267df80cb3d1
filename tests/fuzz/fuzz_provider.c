/*
 * The libfabric provider. Made-up peers send it any packets, while an application posts, sends and
 * reads. libttp is replaced by the few lines below. When libttp's endpoint ends at last, every
 * operation must have completed exactly once.
 */
#include <stdlib.h>

#include "lib/libfabric/endpoint.h"
#include "lib/ttp_zero_copy.h"
#include "tests/fuzz/fuzz.h"

#define PEERS	    3
#define STEPS_MAX   200
#define REGION_SIZE 20000
#define KEY	    1

enum step {
	PACKET,
	LONG_PACKET,
	END,
	REFUSE,
	ROOM,
	RECEIVE,
	SEND,
	REQUEST,
	CANCEL,
	INSERT,
	STEPS
};

static struct trial {
	struct fid_ep *ep;
	struct fid_av *av;
	struct fid_cq *cq;
	struct call {
		void *buffer;
		unsigned entries_due;
	} calls[STEPS_MAX];

	/* libttp's side. */
	bool arriving, full;
	int error, end, refusals[PEERS + 1];
	uint32_t from;
	struct reader message;
	struct iovec loans[PEERS + 1];
	void *posts[2 * STEPS_MAX];
	int post_count;
	size_t ends; /* the next process at that address has a window of its own */
} trial;

int ttp_open(struct ttp_endpoint **endpoint, uint16_t service UNUSED, unsigned flags UNUSED)
{
	*endpoint = NULL;
	return 0;
}

void ttp_close(struct ttp_endpoint *endpoint UNUSED)
{
}

void ttp_idle(struct ttp_endpoint *endpoint UNUSED, unsigned nap_us UNUSED)
{
}

int ttp_connect(struct ttp_endpoint *endpoint UNUSED, struct ttp_address to, int timeout_ms UNUSED)
{
	return trial.error ?: trial.refusals[to.node] ?: trial.full ? -EAGAIN : 0;
}

int ttp_send(struct ttp_endpoint *endpoint, struct ttp_address to, const void *message, size_t size,
	     int timeout_ms)
{
	struct packet packet;

	require(!packet_read(&packet, message, size));
	return ttp_connect(endpoint, to, timeout_ms);
}

int ttp_post(struct ttp_endpoint *endpoint UNUSED, struct ttp_address to UNUSED,
	     const void *message, size_t size, void *cookie)
{
	free(fuzz_copy(message, size));
	trial.posts[trial.post_count++] = cookie;
	return 0;
}

int ttp_reap(struct ttp_endpoint *endpoint UNUSED, struct ttp_completion *completions,
	     int count UNUSED, int timeout_ms UNUSED)
{
	if (!trial.post_count || (trial.full && !trial.error))
		return -EAGAIN;
	*completions = (struct ttp_completion){ trial.posts[--trial.post_count], trial.error };
	return 1;
}

int ttp_lend(struct ttp_endpoint *endpoint UNUSED, struct ttp_address from, void *buffer,
	     size_t capacity, void *cookie UNUSED)
{
	require(!trial.loans[from.node].iov_base);
	trial.loans[from.node] = (struct iovec){ memset(buffer, 0, capacity), capacity };
	return 0;
}

int ttp_recall(struct ttp_endpoint *endpoint UNUSED, struct ttp_address from)
{
	trial.loans[from.node].iov_base = NULL;
	return 1;
}

ssize_t ttp_recv_in_place(struct ttp_endpoint *endpoint, void *buffer, size_t capacity,
			  struct ttp_arrival *arrival, unsigned flags UNUSED, int timeout_ms UNUSED)
{
	*arrival = (struct ttp_arrival){ 0 };
	if (!trial.arriving)
		return trial.error ?: -EAGAIN;
	struct iovec place = trial.loans[trial.from].iov_base ? trial.loans[trial.from]
							      : (struct iovec){ buffer, capacity };
	size_t stored = MIN(place.iov_len, trial.message.left);

	trial.arriving = false;
	arrival->from = (struct ttp_address){ .node = trial.from, .service = 1 };
	arrival->size = trial.message.left;
	ttp_recall(endpoint, arrival->from);
	if (trial.end)
		return trial.end;
	memcpy(place.iov_base, trial.message.at, stored);
	return (ssize_t)stored;
}

static void read_entries(void)
{
	struct fi_cq_err_entry entry = { 0 };

	while (fi_cq_read(trial.cq, &entry, 1) == 1 || fi_cq_readerr(trial.cq, &entry, 0) == 1) {
		struct call *call = entry.op_context;

		if (!call)
			continue;
		require(call->entries_due--);
		/* So that ASan sees any later use. */
		free(call->buffer);
		call->buffer = NULL;
	}
}

static void arrive(uint32_t from, struct reader head, size_t padding, int end)
{
	uint8_t *bytes = calloc(head.left + padding + 1, 1);

	if (head.left)
		memcpy(bytes, head.at, head.left);
	trial.message = (struct reader){ .at = bytes, .left = head.left + padding };
	trial.from = from;
	trial.end = end;
	trial.ends += end != 0;
	trial.arriving = true;
	read_entries();
	free(bytes);
}

static void insert(uint32_t node)
{
	uint8_t name[NAME_SIZE];

	name_write((struct ttp_address){ .node = node, .service = 1 }, name);
	require(fi_av_insert(trial.av, name, 1, NULL, 0, NULL) == 1);
}

static ssize_t start(enum step step, fi_addr_t peer, struct call *call, struct reader *input)
{
	static const uint64_t receive_flags[] = { 0, FI_PEEK, FI_PEEK | FI_DISCARD, 0 };
	static const uint64_t send_flags[] = { 0, FI_INJECT, FI_DELIVERY_COMPLETE,
					       FI_MATCH_COMPLETE };
	uint8_t choice = read8(input);
	size_t size = (size_t)read16(input) * (choice & 0x80 ? 8 : 1);
	struct iovec iov = { call->buffer = calloc(size + !size, 1), size };
	struct fi_msg_tagged message = { &iov, NULL, 1, peer, choice >> 2 & 3, 0, call, 0 };

	if (step == SEND)
		return fi_tsendmsg(trial.ep, &message, send_flags[choice % 4]);
	if (step == RECEIVE) {
		message.addr = choice & 0x10 ? FI_ADDR_UNSPEC : peer;
		message.ignore = choice & 0x20 ? UINT64_MAX : 0;
		return fi_trecvmsg(trial.ep, &message, receive_flags[choice % 4]);
	}
	if (choice % 4 == 0)
		return fi_read(trial.ep, call->buffer, size, NULL, peer, 0, KEY, call);
	if (choice % 4 == 1)
		return fi_write(trial.ep, call->buffer, size, NULL, peer, 0, KEY, call);
	return fi_fetch_atomic(trial.ep, call->buffer, size, NULL, call->buffer, NULL, peer, 0, KEY,
			       FI_UINT8, FI_SUM, call);
}

static void take_step(struct reader *input, struct call *call)
{
	static const int errors[] = { 0, -EPIPE, -ECONNREFUSED, -EHOSTDOWN };
	enum step step = read8(input) % STEPS;
	uint32_t node = read8(input) % PEERS + 1;
	size_t padding = step == LONG_PACKET ? read16(input) : 0;

	if (step == PACKET || step == LONG_PACKET)
		arrive(node, read_block(input), padding, 0);
	else if (step == END)
		arrive(node, (struct reader){ 0 }, 0, -EPIPE);
	else if (step == REFUSE)
		trial.refusals[node] = errors[read8(input) % ARRAY_SIZE(errors)];
	else if (step == ROOM)
		trial.full = !trial.full;
	else if (step == CANCEL)
		fi_cancel(&trial.ep->fid, &trial.calls[read8(input) % STEPS_MAX]);
	else if (step == INSERT)
		insert(node);
	else
		call->entries_due = !start(step, node - 1, call, input);
	read_entries();
}

static void run(struct reader *input)
{
	uint8_t *memory = calloc(REGION_SIZE, 1);
	struct fi_info info = { 0 };
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_mr *region;

	trial = (struct trial){ 0 };
	settings.unexpected_bytes = 2 * WIRE_WINDOW;
	require(!fabric_open(&(struct fi_fabric_attr){ 0 }, &fabric, NULL));
	require(!fi_domain(fabric, &info, &domain, NULL));
	require(!fi_av_open(domain, &(struct fi_av_attr){ 0 }, &trial.av, NULL));
	require(!fi_cq_open(domain, &(struct fi_cq_attr){ 0 }, &trial.cq, NULL));
	require(!fi_mr_reg(domain, memory, REGION_SIZE, FI_REMOTE_READ | FI_REMOTE_WRITE, 0, KEY, 0,
			   &region, NULL));
	require(!fi_endpoint(domain, &info, &trial.ep, NULL));
	require(!fi_ep_bind(trial.ep, &trial.av->fid, 0));
	require(!fi_ep_bind(trial.ep, &trial.cq->fid, FI_TRANSMIT | FI_RECV));
	require(!fi_enable(trial.ep));
	/* The steps alone decide what happens, and not the clock. */
	endpoint_of(trial.ep)->watch_at = NEVER;
	for (uint32_t node = 1; node <= PEERS; node++)
		insert(node);
	for (unsigned i = 0; i < STEPS_MAX && input->left; i++) {
		take_step(input, &trial.calls[i]);
		if (i % 8 == 7)
			peers_watch(endpoint_of(trial.ep), i * SEC);
	}
	require(endpoint_of(trial.ep)->held <=
		settings.unexpected_bytes + (PEERS + trial.ends) * 2 * WIRE_WINDOW);
	trial.error = -ENOTCONN;
	read_entries();
	struct fid *fids[] = { &trial.ep->fid, &region->fid, &trial.cq->fid,
			       &trial.av->fid, &domain->fid, &fabric->fid };

	for (size_t i = 0; i < ARRAY_SIZE(fids); i++)
		require(!fi_close(fids[i]));
	for (unsigned i = 0; i < STEPS_MAX; i++) {
		require(!trial.calls[i].entries_due);
		free(trial.calls[i].buffer);
	}
	free(memory);
}

static void seed_packet(struct packet packet, uint16_t padding)
{
	uint8_t bytes[WIRE_HEADER_MAX];

	SEED(LONG_PACKET, 0, padding >> 8, padding & 0xff);
	seed_block(bytes, packet_write(&packet, bytes));
}

#define SEED_PACKET(padding, ...) seed_packet((struct packet){ __VA_ARGS__ }, padding)

static void sow(void)
{
	SEED_PACKET(8, PACKET_MESSAGE,
		    .flags = PACKET_TAGGED | PACKET_HAS_DATA | PACKET_WANTS_RECEIPT);
	SEED(RECEIVE, 0, 1, 0, 0, RECEIVE, 0, 0, 0, 4, RECEIVE, 0, 0, 0, 200, RECEIVE, 0, 0, 0, 9);
	SEED_PACKET(10, PACKET_OFFER, PACKET_TAGGED | PACKET_WANTS_RECEIPT, .id = 7, .size = 100);
	SEED_PACKET(0, PACKET_PIECE, .id = 7, .size = 90);
	SEED(LONG_PACKET, 0, 0, 90, 0, 0, CANCEL, 0, 4, END, 0, INSERT, 0);
	seed_end();

	SEED(SEND, 0, 0x82, 0xa0, 0);
	SEED_PACKET(0, PACKET_PULL, .id = 1, .size = 0x50000);
	SEED_PACKET(0, PACKET_RECEIPT, .id = 1);
	SEED_PACKET(0, PACKET_CREDIT, PACKET_SPARING, .size = 100);
	SEED(ROOM, 0, SEND, 0, 0, 2, 0, REFUSE, 0, 1, ROOM, 0);
	seed_end();

	SEED(REQUEST, 0, 0, 0x40, 0, REQUEST, 0, 1, 0x40, 0, REQUEST, 0, 2, 0, 8);
	SEED_PACKET(WIRE_BYTES_MAX, .type = PACKET_RESULT);
	SEED_PACKET(0x4000 - WIRE_BYTES_MAX, .type = PACKET_RESULT);
	SEED_PACKET(0, PACKET_RESULT, .detail = STATUS_NO_KEY);
	SEED_PACKET(8, .type = PACKET_RESULT);
	seed_end();

	SEED(ROOM, 0);
	SEED_PACKET(8, PACKET_WRITE, PACKET_HAS_DATA, .size = 16, .key = KEY, .offset = 8);
	SEED_PACKET(0, PACKET_READ, .size = REGION_SIZE, .key = KEY);
	SEED_PACKET(16, PACKET_ATOMIC, PACKET_FETCH, FI_CSWAP, .size = 8, .key = KEY,
		    .datatype = FI_INT32);
	SEED_PACKET(0, .type = PACKET_ABORT);
	seed_end();

	for (int i = 0; i < 60; i++)
		SEED_PACKET(WIRE_BYTES_MAX, PACKET_MESSAGE, .flags = PACKET_TAGGED);
	seed_end();
}

const struct fuzz_target fuzz_target = { .name = "provider", .run = run, .sow = sow };
