#include "lib/collectives/plan.h"

#include <assert.h>

/* Up to this many ranks, saving a hop is worth a message to each. */
#define DIRECT_RANKS_MAX 4U
/* A ring pays once each of its hops carries this much. */
#define RING_HOP_MIN ((size_t)16 * KIB)
/* What a direct exchange has under way to all peers together, when each gets one piece. */
#define DIRECT_BYTES ((size_t)4 * MIB)

struct span {
	size_t at, length;
};

static size_t divide_up(size_t a, size_t b)
{
	return (a + b - 1) / b;
}

/* Part `index` of the plan's bytes, cut every `stride`. Those past the end are empty. */
static struct span cut(const struct plan *plan, size_t stride, size_t index)
{
	size_t at = MIN(index * stride, plan->bytes);

	return (struct span){ at, MIN(stride, plan->bytes - at) };
}

static void add_send(struct plan *plan, unsigned peer, const uint8_t *from, size_t length)
{
	plan->steps[plan->step_count++] = (struct step){ STEP_SEND, peer, from, NULL, length };
}

/* Reduces the piece with `with`, unless that is NULL. */
static void add_receive(struct plan *plan, unsigned peer, const uint8_t *with, uint8_t *to,
			size_t length)
{
	plan->steps[plan->step_count++] =
		(struct step){ with ? STEP_COMBINE : STEP_RECEIVE, peer, with, to, length };
}

static void add_copy(struct plan *plan, const uint8_t *from, uint8_t *to, size_t length)
{
	if (from != to && length)
		plan->steps[plan->step_count++] = (struct step){ STEP_COPY, 0, from, to, length };
}

static bool alone(struct plan *plan, uint64_t beat)
{
	if (!beat)
		add_copy(plan, plan->in, plan->out, plan->bytes);
	return !beat;
}

/* Every rank sends to every other, and reduces in the order of the ranks: one hop, many frames. */
static bool direct_allreduce(struct plan *plan, uint64_t beat)
{
	unsigned size = plan->size, turn = (unsigned)(beat % (2 * size)), peer = turn - size;
	struct span piece = cut(plan, PIECE_MAX, beat / (2 * size));
	const uint8_t *own = plan->in + piece.at;
	uint8_t *to = peer == size - 1 ? plan->out + piece.at : plan->scratch;
	/* Rank 0's data is the start: in the scratch piece, or on rank 0 itself where it is. */
	const uint8_t *so_far = peer == 1 && !plan->rank ? own : plan->scratch;

	if (beat / (2 * size) == plan->pieces)
		return false;
	if (turn < size) {
		if (turn)
			add_send(plan, (plan->rank + turn) % size, own, piece.length);
	} else if (peer != plan->rank) {
		add_receive(plan, peer, peer ? so_far : NULL, to, piece.length);
	} else if (peer) {
		plan->steps[plan->step_count++] =
			(struct step){ STEP_MERGE, 0, own, to, piece.length };
	}
	return true;
}

/*
 * In turn T, rank R trades with rank T - R, which then trades with R. So a block is always sent
 * before the one that replaces it arrives, and all-to-all works in place. All-gather has no such
 * need, and sends to R + T: then every rank is the first that some other waits for.
 */
static bool direct(struct plan *plan, uint64_t beat)
{
	enum collective collective = plan->call.collective;

	if (collective == COLLECTIVE_BARRIER || collective == COLLECTIVE_ALLREDUCE)
		return direct_allreduce(plan, beat);
	bool one_in = collective == COLLECTIVE_ALLGATHER;
	bool one_out = collective == COLLECTIVE_REDUCE_SCATTER;
	size_t trades = plan->size * plan->pieces, own = plan->rank * plan->bytes;
	size_t ahead = plan->pieces > 1 ? LANES - 1 : DIRECT_BYTES / MAX(plan->bytes, 1);

	assert(plan->pieces);
	ahead = MIN(ahead, trades);
	if (!beat)
		add_copy(plan, plan->in + (one_in ? 0 : own), plan->out + (one_out ? 0 : own),
			 plan->bytes);
	for (int receiving = 0; receiving < 2; receiving++) {
		uint64_t trade = beat - (receiving ? ahead : 0);

		if (trade >= trades)
			continue;
		unsigned turn = (unsigned)(trade / plan->pieces), size = plan->size;
		unsigned peer = (!one_in     ? turn + size - plan->rank
				 : receiving ? plan->rank + size - turn
					     : plan->rank + turn) %
				size;
		struct span piece = cut(plan, PIECE_MAX, trade % plan->pieces);
		size_t block = peer * plan->bytes;
		uint8_t *to = plan->out + (one_out ? 0 : block) + piece.at;

		if (peer != plan->rank && receiving)
			add_receive(plan, peer, one_out ? to : NULL, to, piece.length);
		else if (peer != plan->rank)
			add_send(plan, peer, plan->in + (one_in ? 0 : block) + piece.at,
				 piece.length);
	}
	return beat < trades + ahead;
}

/*
 * In round K, ranks that differ in bit K trade all that they have. Those beyond a power of two hand
 * their data to a partner before the first round, and get the result after the last.
 */
static bool doubling(struct plan *plan, uint64_t beat)
{
	unsigned bits = 31 - (unsigned)__builtin_clz(plan->size), core = 1U << bits;
	unsigned round = (unsigned)(beat % (bits + 2));
	bool outer = round == 0 || round > bits, extra = plan->rank >= core;
	bool has_partner = (plan->rank | core) < plan->size;
	unsigned peer = plan->rank ^ (outer ? core : 1U << (round - 1));
	bool takes_part = outer ? has_partner : !extra;
	bool sends = takes_part && (!outer || extra == (round == 0));
	bool receives = takes_part && (!outer || !sends);
	const uint8_t *held = round <= !has_partner ? plan->in : plan->out;
	size_t first = beat / (bits + 2) * LANES, end = MIN(first + LANES, plan->pieces);

	for (size_t i = first; sends && i < end; i++) {
		struct span piece = cut(plan, PIECE_MAX, i);

		add_send(plan, peer, held + piece.at, piece.length);
	}
	for (size_t i = first; receives && i < end; i++) {
		struct span piece = cut(plan, PIECE_MAX, i);

		add_receive(plan, peer, extra ? NULL : held + piece.at, plan->out + piece.at,
			    piece.length);
	}
	return first < plan->pieces;
}

/* Pieces flow up to the root, down from it, or first up and then down. A radix of 1 is a chain. */
static bool tree_of(struct plan *plan, uint64_t beat, unsigned radix)
{
	enum collective collective = plan->call.collective;
	unsigned root = plan->call.root, place = (plan->rank + plan->size - root) % plan->size;
	unsigned parent = ((place - 1) / radix + root) % plan->size;
	unsigned first = place * radix + 1, end = MIN(first + radix, plan->size);
	size_t up = collective == COLLECTIVE_BROADCAST ? 0 : plan->pieces;
	size_t down = collective == COLLECTIVE_REDUCE ? 0 : plan->pieces;
	struct span piece = cut(plan, PIECE_MAX, beat < up ? beat : beat - up);

	if (beat < up) {
		const uint8_t *held = plan->in + piece.at;
		uint8_t *to = place && !down ? plan->scratch : plan->out + piece.at;

		for (unsigned child = first; child < end; child++, held = to)
			add_receive(plan, (child + root) % plan->size, held, to, piece.length);
		if (place)
			add_send(plan, parent, held, piece.length);
	} else if (beat < up + down) {
		if (place)
			add_receive(plan, parent, NULL, plan->out + piece.at, piece.length);
		for (unsigned child = first; child < end; child++)
			add_send(plan, (child + root) % plan->size, plan->out + piece.at,
				 piece.length);
	}
	return beat < up + down;
}

/* Small data wants few levels, and large data few copies from each rank. */
static bool tree(struct plan *plan, uint64_t beat)
{
	return tree_of(plan, beat, plan->bytes <= SMALL ? RADIX_MAX : 2);
}

struct ring {
	unsigned hops;	 /* that each piece makes */
	size_t stride;	 /* the bytes in a piece */
	bool has_blocks; /* the buffer comes with one block a rank */
};

/* What this rank does with the piece of a track that has made `hop` hops to get here. */
static void ring_visit(struct plan *plan, const struct ring *ring, size_t track, unsigned hop)
{
	enum collective collective = plan->call.collective;
	bool scatters = collective == COLLECTIVE_REDUCE_SCATTER;
	bool gathers = collective == COLLECTIVE_ALLGATHER;
	unsigned size = plan->size, block = (plan->rank + 2 * size - hop - scatters) % size;
	struct span piece =
		cut(plan, ring->stride, ring->has_blocks ? track : track * size + block);
	size_t at = piece.at + (ring->has_blocks ? block * plan->bytes : 0);
	const uint8_t *own = plan->in + (gathers ? piece.at : at);
	uint8_t *to = plan->out + (scatters ? piece.at : at);

	if (scatters && hop < ring->hops)
		to = plan->scratch;
	if (hop)
		add_receive(plan, (plan->rank + size - 1) % size,
			    gathers || hop >= size ? NULL : own, to, piece.length);
	if (hop < ring->hops)
		add_send(plan, (plan->rank + 1) % size, hop ? to : own, piece.length);
	if (gathers && !hop)
		add_copy(plan, own, to, piece.length);
}

/*
 * A track is one piece from each rank, going round together. Several tracks are under way at once,
 * each in a lane, and a piece is passed on while it is still in the cache.
 */
static bool ring(struct plan *plan, uint64_t beat)
{
	enum collective collective = plan->call.collective;

	if (collective == COLLECTIVE_BROADCAST || collective == COLLECTIVE_REDUCE)
		return tree_of(plan, beat, 1);
	bool has_blocks =
		collective == COLLECTIVE_REDUCE_SCATTER || collective == COLLECTIVE_ALLGATHER;
	size_t per_track = has_blocks ? 1 : plan->size, needed = divide_up(plan->pieces, per_track);
	size_t laps = divide_up(needed, LANES), lanes = divide_up(needed, laps);
	struct ring ring = {
		.hops = (plan->size - 1) * (has_blocks ? 1 : 2),
		.stride = divide_up(plan->call.count, laps * lanes * per_track) * plan->element,
		.has_blocks = has_blocks,
	};

	if (beat < lanes) {
		ring_visit(plan, &ring, beat, 0);
		return true;
	}
	size_t turn = beat / lanes - 1, lap = turn / ring.hops, track = lap * lanes + beat % lanes;
	unsigned hop = (unsigned)(turn % ring.hops) + 1;

	if (lap == laps)
		return false;
	ring_visit(plan, &ring, track, hop);
	if (hop == ring.hops && lap + 1 < laps)
		ring_visit(plan, &ring, track + lanes, 0);
	return true;
}

#define FOR(collective) (1U << COLLECTIVE_##collective)

static const struct {
	/* Adds the steps of a beat, perhaps none. False if the plan has ended. */
	bool (*play)(struct plan *plan, uint64_t beat);
	unsigned collectives;
} algorithms[] = {
	[TTP_ALGORITHM_DIRECT] = { direct, ~(FOR(BROADCAST) | FOR(REDUCE)) },
	[TTP_ALGORITHM_DOUBLING] = { doubling, FOR(BARRIER) | FOR(ALLREDUCE) },
	[TTP_ALGORITHM_TREE] = { tree,
				 FOR(BARRIER) | FOR(BROADCAST) | FOR(REDUCE) | FOR(ALLREDUCE) },
	[TTP_ALGORITHM_RING] = { ring, ~(FOR(JOIN) | FOR(ALLTOALL)) },
	[TTP_ALGORITHM_NETWORK] = { NULL, 0 },
};

static enum ttp_algorithm choose(const struct plan *plan)
{
	switch (plan->call.collective) {
	case COLLECTIVE_BARRIER:
	case COLLECTIVE_ALLREDUCE:
		if (plan->size == 2 && plan->pieces <= LANES)
			return TTP_ALGORITHM_DOUBLING;
		if (plan->size <= DIRECT_RANKS_MAX && plan->bytes <= SMALL)
			return TTP_ALGORITHM_DIRECT;
		return plan->bytes >= plan->size * RING_HOP_MIN ? TTP_ALGORITHM_RING
								: TTP_ALGORITHM_TREE;
	case COLLECTIVE_BROADCAST:
	case COLLECTIVE_REDUCE:
		/* A chain sends half as much from each rank, once it has filled. */
		return plan->pieces >= plan->size ? TTP_ALGORITHM_RING : TTP_ALGORITHM_TREE;
	case COLLECTIVE_REDUCE_SCATTER:
	case COLLECTIVE_ALLGATHER:
		return plan->bytes >= RING_HOP_MIN ? TTP_ALGORITHM_RING : TTP_ALGORITHM_DIRECT;
	default:
		return TTP_ALGORITHM_DIRECT;
	}
}

void plan_start(struct plan *plan, enum ttp_algorithm preferred)
{
	struct call *call = &plan->call;
	bool possible = algorithms[preferred].collectives & 1U << call->collective;

	plan->element = call_reduces(call) ? ttp_element_size(call->type, call->reduction) : 1;
	plan->bytes = call->count * plan->element;
	plan->pieces = MAX(divide_up(plan->bytes, PIECE_MAX), 1);
	plan->beat = plan->step_count = plan->steps_done = 0;
	/* Empty buffers may be NULL, to which C does not even let us add 0. */
	if (!plan->bytes)
		plan->in = plan->out = plan->scratch;
	call->algorithm = (uint8_t)(possible ? preferred : choose(plan));
}

const struct step *plan_step(struct plan *plan)
{
	while (plan->steps_done == plan->step_count) {
		plan->steps_done = plan->step_count = 0;
		if (!(plan->size == 1 ? alone : algorithms[plan->call.algorithm].play)(plan,
										       plan->beat))
			return NULL;
		plan->beat++;
	}
	return &plan->steps[plan->steps_done];
}
