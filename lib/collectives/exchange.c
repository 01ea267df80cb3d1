/*
 * All peers share one inbox, so a rank that waits for one must also take what the others send, and
 * keep it. Credit bounds that: a peer sends at most WINDOW beyond what our steps have used.
 */
#include "lib/collectives/exchange.h"

#include <stdlib.h>

#include "lib/collectives/verdict.h"
#include "lib/collectives/watch.h"

#define HEADER 32U
/* A longer piece follows its header as a message of its own, so that neither end copies it. */
#define INLINE_MAX (2 * KIB)
#define WINDOW	   (3 * MIB / 2)
#define RENEW_AT   (WINDOW / 4)
#define PIECE_COST 128U

_Static_assert((LANES + 1) * (PIECE_MAX + PIECE_COST) <= WINDOW - RENEW_AT,
	       "plans count on this much credit");
_Static_assert(VERDICT_WIRE_MAX + HEADER < INLINE_MAX, "a long piece is known by its length");

enum message_kind {
	MESSAGE_PIECE = 1,
	MESSAGE_LONG_PIECE,
	MESSAGE_STATE,
	MESSAGE_ASK,
	MESSAGE_FAREWELL,
	MESSAGE_WAITING,
	MESSAGE_LATE,
};

#define FEATURE_CONTEXT 0x01U

static uint32_t cost_of(size_t length)
{
	return (uint32_t)length + PIECE_COST;
}

/* The slot that has the address, or the empty one where it belongs. */
static uint16_t *slot_of(const struct ttp_group *group, struct ttp_address address)
{
	for (uint64_t at = mix64((uint64_t)address.node << 16 | address.service);; at++) {
		uint16_t *slot = &group->ranks[at & group->rank_mask];

		if (!*slot || same_address(group->peers[*slot - 1].address, address))
			return slot;
	}
}

int exchange_open(struct ttp_group *group, const struct ttp_address *addresses)
{
	group->rank_mask = UINT32_MAX >> __builtin_clz(2 * group->size);
	group->ranks = calloc(group->rank_mask + 1, sizeof(*group->ranks));
	group->landing = malloc(sizeof(struct piece) + PIECE_MAX);
	group->plan.scratch = malloc(PIECE_MAX);
	if (group->ranks && group->landing && group->plan.scratch)
		group->peers = calloc(group->size, sizeof(*group->peers));
	if (!group->peers)
		return -ENOMEM;
	list_init(&group->holding);
	for (unsigned rank = 0; rank < group->size; rank++) {
		struct peer *peer = &group->peers[rank];

		peer->address = addresses[rank];
		list_init(&peer->pieces);
		list_init(&peer->holding);
		if (rank != group->rank)
			*slot_of(group, peer->address) = (uint16_t)(rank + 1);
	}
	group->peers[group->rank].heard = group->peers[group->rank].told = true;
	return 0;
}

void exchange_close(struct ttp_group *group)
{
	for (unsigned rank = 0; group->peers && rank < group->size; rank++)
		list_for_each(piece, &group->peers[rank].pieces, struct piece, link)
			free(piece);
	free(group->peers);
	free(group->ranks);
	free(group->landing);
	free(group->plan.scratch);
}

static uint8_t *put_header(uint8_t *at, const struct ttp_group *group, const struct peer *peer,
			   enum message_kind kind, const struct call *call)
{
	at = put8(put8(at, kind), call->collective);
	at = put8(put8(at, call->type), call->reduction);
	at = put8(put8(at, group->network.willing ? FEATURE_CONTEXT : 0), call->algorithm);
	at = put32(put32(put16(at, call->root), group->id), peer->taken);
	return put64(put64(at, call->number), call->count);
}

static bool transmit(struct ttp_group *group, struct peer *peer, const void *message, size_t size,
		     int timeout_ms)
{
	/* After an error libttp would start afresh, with whoever has the service by then. */
	if (unlikely(peer->error || peer->parted))
		return false;
	int error = ttp_send(group->endpoint, peer->address, message, size, timeout_ms);

	if (unlikely(nothing_came(error)))
		group->crowded = true;
	else if (unlikely(error))
		watch_error(group, peer, error);
	return !error;
}

static bool send_short(struct ttp_group *group, struct peer *peer, enum message_kind kind,
		       const void *bytes, size_t length)
{
	uint8_t message[HEADER + INLINE_MAX];

	put_header(message, group, peer, kind, &group->call);
	if (length)
		memcpy(message + HEADER, bytes, length);
	if (!transmit(group, peer, message, HEADER + length, 0))
		return false;
	peer->renewed = peer->taken;
	return true;
}

void exchange_ask(struct ttp_group *group, struct peer *peer)
{
	send_short(group, peer, MESSAGE_ASK, NULL, 0);
}

bool exchange_report(struct ttp_group *group)
{
	return send_short(group, group->peers, MESSAGE_WAITING, NULL, 0);
}

bool exchange_name_late(struct ttp_group *group, struct peer *peer, unsigned late)
{
	uint8_t rank[2];

	put16(rank, (uint16_t)late);
	return send_short(group, peer, MESSAGE_LATE, rank, sizeof(rank));
}

bool exchange_farewell(struct ttp_group *group, const struct verdict *verdict, int timeout_ms)
{
	const struct call call = { .number = verdict->from_call };
	uint8_t message[HEADER + VERDICT_WIRE_MAX];
	size_t size = (size_t)(verdict_put(message + HEADER, verdict) - message);
	bool all = true;

	for (struct peer *peer = group->peers; peer < group->peers + group->size; peer++) {
		if (peer->told)
			continue;
		put_header(message, group, peer, MESSAGE_FAREWELL, &call);
		peer->told = transmit(group, peer, message, size, all ? timeout_ms : 0) ||
			     peer->error || peer->parted;
		all &= peer->told;
	}
	return all;
}

static bool send_in_place(struct ttp_group *group, struct peer *peer, const struct step *step)
{
	uint8_t header[FLIGHT_HEADER_MAX];
	uint8_t *end = put32(put_header(header, group, peer, MESSAGE_LONG_PIECE, &group->call),
			     (uint32_t)step->length);

	if (peer->error || peer->parted ||
	    !flight_start(group, peer, header, (size_t)(end - header), step))
		return false;
	peer->renewed = peer->taken;
	return true;
}

static bool send_piece(struct ttp_group *group, struct peer *peer, const struct step *step)
{
	if (peer->sent + cost_of(step->length) - peer->granted > WINDOW)
		return false;
	if (unlikely(!group->call.number))
		watch_flow(group, peer);
	if (step->length <= INLINE_MAX) {
		if (!send_short(group, peer, MESSAGE_PIECE, step->from, step->length))
			return false;
	} else if (!group->header_sent && registered_holds(group, step->from, step->length)) {
		if (!send_in_place(group, peer, step))
			return false;
	} else {
		uint8_t length[4];

		put32(length, (uint32_t)step->length);
		if (!group->header_sent)
			group->header_sent =
				send_short(group, peer, MESSAGE_LONG_PIECE, length, sizeof(length));
		if (!group->header_sent || !transmit(group, peer, step->from, step->length, 0))
			return false;
		group->header_sent = false;
	}
	peer->sent += cost_of(step->length);
	return true;
}

static void step_done(struct ttp_group *group)
{
	group->plan.steps_done++;
	group->open = NULL;
	group->stuck_since = 0;
}

static void reduce(const struct ttp_group *group, const struct step *step, const uint8_t *with)
{
	const struct plan *plan = &group->plan;

	combine(group->kernels->table[plan->call.type][plan->call.reduction], step->to, step->from,
		with, step->length / plan->element);
}

static void use_piece(struct ttp_group *group, struct peer *peer, const struct step *step,
		      const uint8_t *bytes)
{
	if (step->kind == STEP_COMBINE)
		reduce(group, step, bytes);
	else if (step->to != bytes)
		memcpy(step->to, bytes, step->length);
	group->pieces_used++;
	peer->taken += cost_of(step->length);
	if (peer->taken - peer->renewed >= RENEW_AT)
		group->owed = peer;
}

static bool fits(struct ttp_group *group, struct peer *peer, const struct step *step,
		 const struct call *call, size_t length)
{
	if (unlikely(!call_equal(call, &group->call)))
		watch_disagreement(group, peer, call);
	else if (unlikely(length != step->length))
		watch_nonsense(group, peer);
	else
		return true;
	return false;
}

static bool use_kept_piece(struct ttp_group *group, struct peer *peer, const struct step *step)
{
	if (list_empty(&peer->pieces)) {
		group->open = step;
		return false;
	}
	struct piece *piece = list_first(&peer->pieces, struct piece, link);

	if (!fits(group, peer, step, &piece->call, piece->length))
		return false;
	use_piece(group, peer, step, piece->bytes);
	list_remove(&piece->link);
	free(piece);
	if (list_empty(&peer->pieces))
		list_remove(&peer->holding);
	return true;
}

/* Returns false if it must wait for room. */
static bool renew_credit(struct ttp_group *group)
{
	struct peer *peer = group->owed;

	if (peer->renewed != peer->taken && !send_short(group, peer, MESSAGE_STATE, NULL, 0) &&
	    group->crowded)
		return false;
	group->owed = NULL;
	return true;
}

/* Whether ttpd has yet to read what the step would overwrite, or with NULL anything. */
static bool awaits_flight(struct ttp_group *group, const struct step *step)
{
	if (likely(!group->registered.flight_count) || (step && step->kind == STEP_SEND))
		return false;
	flights_reap(group, 0);
	struct peer *reader =
		flights_reader(group, step ? step->to : NULL, step ? step->length : 0);

	if (reader) {
		group->awaited = reader;
		group->crowded = true;
	}
	return reader;
}

bool exchange_advance(struct ttp_group *group)
{
	group->crowded = false;
	group->open = NULL;
	for (;; step_done(group)) {
		group->awaited = group->owed;
		if (unlikely(group->owed) && !renew_credit(group))
			return false;
		const struct step *step = plan_step(&group->plan);

		if (awaits_flight(group, step))
			return false;
		if (!step)
			return true;
		group->awaited = &group->peers[step->peer];
		if (step->kind == STEP_COPY)
			memcpy(step->to, step->from, step->length);
		else if (step->kind == STEP_MERGE)
			reduce(group, step, group->plan.scratch);
		else if (!(step->kind == STEP_SEND ? send_piece
						   : use_kept_piece)(group, group->awaited, step))
			return false;
	}
}

static void keep_piece(struct ttp_group *group, struct peer *peer, const uint8_t *bytes,
		       size_t length)
{
	/* A large one stays where it landed, and the next message lands elsewhere. */
	bool swap = bytes == group->landing->bytes && length > PIECE_MAX / 2;
	struct piece *piece = malloc(sizeof(*piece) + (swap ? PIECE_MAX : length));

	if (!piece) {
		watch_error(group, NULL, -ENOMEM);
		return;
	}
	if (swap) {
		struct piece *landed = group->landing;

		group->landing = piece;
		piece = landed;
	} else {
		memcpy(piece->bytes, bytes, length);
	}
	piece->call = peer->latest;
	piece->length = length;
	list_append(&peer->pieces, &piece->link);
	list_append_once(&group->holding, &peer->holding);
}

static void take_piece(struct ttp_group *group, struct peer *peer, const uint8_t *bytes,
		       size_t length)
{
	peer->announced = 0;
	peer->arrived += cost_of(length);
	if (unlikely(peer->arrived - peer->taken > WINDOW)) {
		watch_nonsense(group, peer);
	} else if (!group->open || group->awaited != peer) {
		keep_piece(group, peer, bytes, length);
	} else if (fits(group, peer, group->open, &peer->latest, length)) {
		use_piece(group, peer, group->open, bytes);
		step_done(group);
	}
}

static void take_farewell(struct ttp_group *group, struct peer *peer, struct reader *rest)
{
	struct verdict verdict = { .from_call = peer->latest.number };

	verdict_read(&verdict, rest, group->size);
	peer->parted = true;
	watch_doom(group, &verdict);
}

static void take_message(struct ttp_group *group, struct peer *peer, const uint8_t *bytes,
			 size_t size)
{
	const struct call *own = &group->call;

	if (size < HEADER || get32(bytes + 8) != group->id)
		return;
	struct reader rest = { bytes + HEADER, size - HEADER, false };
	enum message_kind kind = bytes[0];

	peer->heard = true;
	group->network.unwilling_peer |= !(bytes[4] & FEATURE_CONTEXT);
	peer->granted = get32(bytes + 12);
	peer->latest = (struct call){ .collective = bytes[1],
				      .type = bytes[2],
				      .reduction = bytes[3],
				      .algorithm = bytes[5],
				      .root = get16(bytes + 6),
				      .number = get64(bytes + 16),
				      .count = get64(bytes + 24) };
	if (unlikely(kind == MESSAGE_FAREWELL)) {
		take_farewell(group, peer, &rest);
	} else if (unlikely(peer->latest.number == own->number &&
			    !call_equal(&peer->latest, own))) {
		watch_disagreement(group, peer, &peer->latest);
	} else if (kind == MESSAGE_PIECE) {
		take_piece(group, peer, rest.at, rest.left);
	} else if (kind == MESSAGE_LONG_PIECE) {
		peer->announced = read32(&rest);
		if (peer->announced <= INLINE_MAX || peer->announced > PIECE_MAX)
			watch_nonsense(group, peer);
	} else if (kind == MESSAGE_ASK && peer->latest.number < own->number) {
		send_short(group, peer, MESSAGE_STATE, NULL, 0);
	} else if (kind == MESSAGE_WAITING) {
		attendance_hear_report(group, peer);
	} else if (kind == MESSAGE_LATE) {
		attendance_hear_answer(group, peer, read16(&rest));
	}
}

/*
 * A long piece that needs no arithmetic is received in its final place. Another peer's message may
 * land there first, which does no harm: those bytes are about to be replaced.
 */
static ssize_t receive(struct ttp_group *group, const uint8_t **bytes, struct ttp_message *message,
		       int timeout_ms)
{
	const struct step *step = group->open;

	if (step && step->kind == STEP_RECEIVE && step->length > INLINE_MAX &&
	    group->awaited->announced == step->length) {
		ssize_t size =
			ttp_recv(group->endpoint, step->to, step->length, message, 0, timeout_ms);

		*bytes = step->to;
		if (size != -EMSGSIZE)
			return size;
	}
	*bytes = group->landing->bytes;
	return ttp_recv(group->endpoint, group->landing->bytes, PIECE_MAX, message, TTP_TRUNCATE,
			timeout_ms);
}

bool exchange_listen(struct ttp_group *group, int timeout_ms)
{
	struct ttp_message message = { 0 };
	const uint8_t *bytes;
	ssize_t size = receive(group, &bytes, &message, timeout_ms);

	group->listened = true;
	if (nothing_came(size))
		return false;
	if (unlikely(size < 0 && (!message.from.node || size == -ENOMEM))) {
		watch_error(group, NULL, (int)size);
		return false;
	}
	unsigned slot = *slot_of(group, message.from);

	if (unlikely(!slot))
		return true;
	struct peer *peer = &group->peers[slot - 1];

	if (unlikely(peer->ended))
		return true;
	if (unlikely(size < 0))
		watch_end(group, peer, (int)size);
	else if (peer->announced && peer->announced == (size_t)size)
		take_piece(group, peer, bytes, (size_t)size);
	else
		take_message(group, peer, bytes, (size_t)size);
	return true;
}
