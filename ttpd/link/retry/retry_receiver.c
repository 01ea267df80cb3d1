#include "ttpd/link/retry/retry_receiver.h"

/* A flit counts as it comes and as it goes. A gap is reported again in case that was lost. */
#define STATUS_EVERY	 128
#define STATUS_EVERY_GAP 8

void retry_receiver_init(struct retry_receiver *receiver, uint32_t ticket)
{
	receiver->ticket = ticket;
	receiver->taken = receiver->next = receiver->end = receiver->serial = RETRY_FIRST;
}

static bool holds(const struct retry_receiver *receiver, uint32_t sequence)
{
	return receiver->held[sequence % RETRY_WINDOW];
}

static bool keep(struct retry_receiver *receiver, const uint8_t *flit)
{
	uint32_t ahead = link_flit_ahead(flit, receiver->taken), sequence = receiver->taken + ahead;

	if (ahead >= RETRY_WINDOW || holds(receiver, sequence))
		return false;
	memcpy(receiver->flits[sequence % RETRY_WINDOW], flit, LINK_FLIT_SIZE);
	receiver->held[sequence % RETRY_WINDOW] = true;
	if (!number_is_after(receiver->end, sequence))
		receiver->end = sequence + 1;
	while (receiver->next != receiver->end && holds(receiver, receiver->next))
		receiver->next++;
	return true;
}

struct flit_arrivals retry_receiver_hear(struct retry_receiver *receiver,
					 const struct flit_frame *frame)
{
	struct flit_arrivals arrivals = { 0 };

	for (size_t i = 0; i < frame->flit_count; i++) {
		const uint8_t *flit = frame->flits + i * LINK_FLIT_SIZE;

		if (!link_flit_is_intact(flit, receiver->ticket))
			arrivals.damaged++;
		else if (keep(receiver, flit))
			arrivals.kept++;
		else
			arrivals.stray++;
	}
	arrivals.shows_loss =
		arrivals.damaged || frame->serial - receiver->serial != frame->flit_count;
	/* The last and not the highest, so that a wrong one is soon forgotten. */
	receiver->serial = frame->serial;
	receiver->unreported += frame->flit_count;
	receiver->asked |= frame->polls || arrivals.shows_loss;
	return arrivals;
}

/* Returns how many of the bytes it has used. They are whole sectors. */
static uint32_t assemble(struct retry_receiver *receiver, struct assembly *assembly,
			 const uint8_t *bytes, uint32_t length)
{
	if (!assembly->length) {
		assembly->length = get16(bytes);
		assembly->filled = 0;
		receiver->broken = (get16(bytes) ^ get16(bytes + 2)) != UINT16_MAX ||
				   assembly->length < RECORD_FRAME_MIN ||
				   assembly->length > RECORD_FRAME_MAX;
		return RECORD_HEADER;
	}
	length = MIN(length, roundup(assembly->length, SECTOR) - assembly->filled);
	memcpy(assembly->bytes + assembly->filled, bytes, length);
	assembly->filled += length;
	return length;
}

static void release_flit(struct retry_receiver *receiver, const uint8_t *flit)
{
	for_each_bit(vc, segments_channels(link_flit_headers(flit)))
		receiver->credits[vc]++;
	receiver->held[receiver->taken++ % RETRY_WINDOW] = false;
	receiver->segment = 0;
	receiver->unreported++;
}

uint8_t *retry_receiver_take(struct retry_receiver *receiver, uint32_t *length)
{
	while (retry_receiver_has_flits(receiver)) {
		const uint8_t *flit = receiver->flits[receiver->taken % RETRY_WINDOW];
		uint8_t header = link_flit_headers(flit)[receiver->segment];
		struct assembly *assembly = &receiver->assemblies[segment_vc(header)];
		uint32_t left = segment_length(header) - receiver->offset;

		if (!left) {
			receiver->offset = 0;
			if (++receiver->segment == SEGMENTS)
				release_flit(receiver, flit);
			continue;
		}
		receiver->offset +=
			assemble(receiver, assembly,
				 flit + segment_start(receiver->segment) + receiver->offset, left);
		if (!receiver->broken && assembly->filled >= assembly->length) {
			*length = assembly->length;
			assembly->length = 0;
			return assembly->bytes;
		}
	}
	return NULL;
}

bool retry_receiver_owes_status(const struct retry_receiver *receiver)
{
	return receiver->asked ||
	       receiver->unreported >=
		       (receiver->next == receiver->end ? STATUS_EVERY : STATUS_EVERY_GAP);
}

void retry_receiver_status(struct retry_receiver *receiver, struct retry_status *status)
{
	status->ticket = receiver->ticket;
	status->serial = receiver->serial;
	status->next = receiver->next;
	status->reach = (uint16_t)(receiver->end - receiver->next);
	memcpy(status->credits, receiver->credits, sizeof(status->credits));
	status->gap_count = 0;
	/* The last flit in reach is held, so each gap ends. */
	for (uint16_t at = 0; at < status->reach && status->gap_count < RETRY_GAPS_MAX; at++) {
		uint16_t from = at;

		while (!holds(receiver, receiver->next + at))
			at++;
		if (at != from)
			status->gaps[status->gap_count++] =
				(struct retry_gap){ from, (uint16_t)(at - from) };
	}
	receiver->asked = false;
	receiver->unreported = 0;
}
