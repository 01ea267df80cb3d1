#include "ttpd/link/retry/retry_sender.h"

/*
 * Long enough for an answer's flit frame to bring the status, and well short of the transport's own
 * probe. A needless poll costs two small frames, so this need not know the round trip.
 */
#define POLL_FIRST (25 * USEC)
#define POLL_LAST  (4 * MSEC)

#define RECORD_MAX (RECORD_HEADER + roundup(RECORD_FRAME_MAX, SECTOR))

_Static_assert((RETRY_CREDITS + 1) * LINK_FLIT_PAYLOAD + 2 * RECORD_MAX <= RETRY_STREAM_BYTES,
	       "credits must run out before a stream does");

static struct sent_flit *sent(struct retry_sender *sender, uint32_t sequence)
{
	return &sender->flits[sequence % RETRY_WINDOW];
}

static void stream_read(const struct retry_stream *stream, uint32_t position, uint8_t *to,
			uint32_t length)
{
	uint32_t at = position % RETRY_STREAM_BYTES, first = MIN(length, RETRY_STREAM_BYTES - at);

	memcpy(to, stream->bytes + at, first);
	if (unlikely(first < length))
		memcpy(to + first, stream->bytes, length - first);
}

static void stream_append(struct retry_stream *stream, const uint8_t *from, uint32_t length)
{
	uint32_t at = stream->end % RETRY_STREAM_BYTES;
	uint32_t first = MIN(length, RETRY_STREAM_BYTES - at);

	memcpy(stream->bytes + at, from, first);
	memcpy(stream->bytes, from + first, length - first);
	stream->end += length;
}

static uint32_t oldest_length(const struct retry_stream *stream)
{
	return get16(stream->bytes + stream->kept % RETRY_STREAM_BYTES);
}

static uint32_t oldest_end(const struct retry_stream *stream)
{
	return stream->kept + RECORD_HEADER + roundup(oldest_length(stream), SECTOR);
}

static bool has_credit(const struct retry_stream *stream)
{
	return (uint16_t)(stream->spent - stream->returned) < RETRY_CREDITS;
}

static bool is_ready(const struct retry_stream *stream)
{
	return stream->cut != stream->end && has_credit(stream);
}

void retry_sender_init(struct retry_sender *sender, uint32_t ticket)
{
	sender->ticket = ticket;
	sender->oldest = sender->next = sender->serial = RETRY_FIRST;
}

bool retry_sender_wants(const struct retry_sender *sender, unsigned vc)
{
	const struct retry_stream *stream = &sender->streams[vc];

	return stream->end - stream->cut < LINK_FLIT_PAYLOAD &&
	       stream->end - stream->kept <= RETRY_STREAM_BYTES - RECORD_MAX;
}

void retry_sender_put(struct retry_sender *sender, unsigned vc, const uint8_t *frame,
		      uint32_t length)
{
	static const uint8_t padding[SECTOR];
	struct retry_stream *stream = &sender->streams[vc];
	uint8_t header[RECORD_HEADER];

	put16(put16(header, (uint16_t)length), (uint16_t)~length);
	stream_append(stream, header, sizeof(header));
	stream_append(stream, frame, length);
	stream_append(stream, padding, roundup(length, SECTOR) - length);
}

static bool has_new_flit(const struct retry_sender *sender)
{
	bool ready = false;

	for (unsigned vc = 0; vc < VC_COUNT; vc++)
		ready |= is_ready(&sender->streams[vc]);
	return ready && sender->next - sender->oldest < RETRY_WINDOW;
}

bool retry_sender_has_flit(const struct retry_sender *sender)
{
	return sender->lost_count || has_new_flit(sender);
}

/* The channels take turns by their weights. An empty header if none is ready. */
static uint8_t cut_segment(struct retry_sender *sender, unsigned segment)
{
	for (unsigned tried = 0; !sender->turn_left || !is_ready(&sender->streams[sender->turn]);
	     tried++) {
		if (tried == VC_COUNT)
			return 0;
		sender->turn = (sender->turn + 1) % VC_COUNT;
		sender->turn_left = vc_weight(sender->turn);
	}

	struct retry_stream *stream = &sender->streams[sender->turn];
	uint32_t length = MIN(stream->end - stream->cut, segment_room(segment));

	sender->turn_left--;
	stream->cut += length;
	return segment_header(sender->turn, length);
}

static uint32_t cut_flit(struct retry_sender *sender)
{
	struct sent_flit *flit = sent(sender, sender->next);

	*flit = (struct sent_flit){ 0 };
	for (unsigned vc = 0; vc < VC_COUNT; vc++)
		flit->from[vc] = sender->streams[vc].cut;
	for (unsigned segment = 0; segment < SEGMENTS; segment++)
		flit->headers[segment] = cut_segment(sender, segment);
	for_each_bit(vc, segments_channels(flit->headers))
		sender->streams[vc].spent++;
	return sender->next++;
}

static uint32_t take_lost(struct retry_sender *sender)
{
	if (number_is_after(sender->oldest, sender->lost_from))
		sender->lost_from = sender->oldest;
	while (!sent(sender, sender->lost_from)->lost)
		sender->lost_from++;
	sent(sender, sender->lost_from)->lost = false;
	sent(sender, sender->lost_from)->replayed = true;
	sender->lost_count--;
	return sender->lost_from;
}

enum flit_kind retry_sender_write(struct retry_sender *sender, uint8_t *flit, uint64_t now)
{
	if (!retry_sender_has_flit(sender))
		return FLIT_NONE;

	uint32_t sequence = sender->lost_count ? take_lost(sender) : cut_flit(sender);
	struct sent_flit *plan = sent(sender, sequence);
	uint32_t from[VC_COUNT];

	memcpy(from, plan->from, sizeof(from));
	for (unsigned segment = 0; segment < SEGMENTS; segment++) {
		unsigned vc = segment_vc(plan->headers[segment]);
		uint32_t length = segment_length(plan->headers[segment]);
		uint8_t *at = flit + segment_start(segment);

		stream_read(&sender->streams[vc], from[vc], at, length);
		if (length < segment_room(segment))
			memset(at + length, 0, segment_room(segment) - length);
		from[vc] += length;
	}
	link_flit_seal(flit, sequence, plan->headers, sender->ticket);
	plan->serial = ++sender->serial;
	sender->poll_interval = POLL_FIRST;
	sender->poll_at = now + POLL_FIRST;
	return plan->replayed ? FLIT_REPLAYED : FLIT_NEW;
}

static bool awaits_status(const struct retry_sender *sender)
{
	bool owed = sender->oldest != sender->next;

	for (unsigned vc = 0; vc < VC_COUNT; vc++)
		owed |= sender->streams[vc].spent != sender->streams[vc].returned;
	return owed;
}

/* A flit that only waits for the wire will show as much as a poll. */
uint64_t retry_sender_deadline(const struct retry_sender *sender)
{
	return awaits_status(sender) && !retry_sender_has_flit(sender) ? sender->poll_at : NEVER;
}

bool retry_sender_poll(struct retry_sender *sender, uint64_t now)
{
	if (now < retry_sender_deadline(sender))
		return false;
	sender->poll_interval = MIN(2 * sender->poll_interval, POLL_LAST);
	sender->poll_at = now + sender->poll_interval;
	return true;
}

static bool is_possible(const struct retry_sender *sender, const struct retry_status *status)
{
	bool possible = status->ticket == sender->ticket &&
			!number_is_after(status->serial, sender->serial) &&
			status->next - sender->oldest <= sender->next - sender->oldest &&
			status->reach <= sender->next - status->next;
	uint32_t passed = 0;

	for (unsigned vc = 0; vc < VC_COUNT; vc++) {
		const struct retry_stream *stream = &sender->streams[vc];

		possible &= (uint16_t)(status->credits[vc] - stream->returned) <=
			    (uint16_t)(stream->spent - stream->returned);
	}
	for (unsigned gap = 0; gap < status->gap_count; gap++) {
		possible &= status->gaps[gap].offset >= passed;
		passed = (uint32_t)status->gaps[gap].offset + status->gaps[gap].count;
	}
	return possible && passed <= status->reach;
}

static void retire(struct retry_sender *sender, uint32_t next)
{
	for (; sender->oldest != next; sender->oldest++)
		sender->lost_count -= sent(sender, sender->oldest)->lost;
	for (unsigned vc = 0; vc < VC_COUNT; vc++) {
		struct retry_stream *stream = &sender->streams[vc];
		uint32_t arrived =
			next == sender->next ? stream->cut : sent(sender, next)->from[vc];

		while (stream->kept != arrived && !number_is_after(oldest_end(stream), arrived))
			stream->kept = oldest_end(stream);
	}
}

/* Those flits had not arrived when the flit frame with that serial did. */
static void note_missing(struct retry_sender *sender, uint32_t from, uint32_t end, uint32_t serial)
{
	for (uint32_t sequence = from; sequence != end; sequence++) {
		struct sent_flit *flit = sent(sender, sequence);
		bool under_way = number_is_after(flit->serial, serial);

		/* First copies go in order, so all the rest are under way too. */
		if (under_way && !flit->replayed)
			return;
		if (under_way || flit->lost)
			continue;
		flit->lost = true;
		if (!sender->lost_count++ || number_is_after(sender->lost_from, sequence))
			sender->lost_from = sequence;
	}
}

bool retry_sender_hear(struct retry_sender *sender, const struct retry_status *status)
{
	if (!is_possible(sender, status))
		return false;
	retire(sender, status->next);
	for (unsigned vc = 0; vc < VC_COUNT; vc++)
		sender->streams[vc].returned = status->credits[vc];
	for (unsigned gap = 0; gap < status->gap_count; gap++) {
		uint32_t from = status->next + status->gaps[gap].offset;

		note_missing(sender, from, from + status->gaps[gap].count, status->serial);
	}
	note_missing(sender, status->next + status->reach, sender->next, status->serial);
	return true;
}

bool retry_sender_is_idle(const struct retry_sender *sender)
{
	bool idle = !awaits_status(sender);

	for (unsigned vc = 0; vc < VC_COUNT; vc++)
		idle &= sender->streams[vc].kept == sender->streams[vc].end;
	return idle;
}

uint32_t retry_sender_salvage(struct retry_sender *sender, unsigned vc, uint8_t *frame)
{
	struct retry_stream *stream = &sender->streams[vc];

	if (stream->kept == stream->end)
		return 0;

	uint32_t length = oldest_length(stream);

	if (frame)
		stream_read(stream, stream->kept + RECORD_HEADER, frame, length);
	stream->kept = oldest_end(stream);
	return length;
}
