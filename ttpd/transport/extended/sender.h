/* The sending half of a connection: its lines, from the first transmission to their retirement. */
#pragma once

#include "ttpd/transport/core.h"
#include "ttpd/transport/extended/congestion.h"
#include "ttpd/transport/extended/packet.h"
#include "ttpd/transport/extended/paths.h"

struct connection;

enum line_state {
	LINE_IN_FLIGHT,
	LINE_LOST,
	/* Selectively acknowledged. It stays, because a peer that is evicted forgets such payloads.
	 */
	LINE_ARRIVED,
};

struct sender {
	struct line *oldest, *newest; /* all that are not retired, by id */
	struct list flight, lost;
	uint32_t lines, bytes, in_flight;
	uint32_t since_ack_request;

	uint64_t resume_at; /* when to try again what the pace, or a shortage, held back */
	uint64_t probe_from;
	uint8_t probe_backoff, probe_turn;

	uint64_t reorder_window; /* how far a path may reorder before a gap is a loss */
	uint16_t duplicates;	 /* as the peer last counted them */

	uint64_t oldest_since;
	uint32_t oldest_replays;

	struct congestion cc;
	struct paths paths;
};

void sender_init(struct sender *sender);
/* The connection has opened, perhaps again: whatever it holds is sent anew. */
void sender_restart(struct sender *sender, unsigned path, uint64_t now);
void sender_drop_lines(struct transport *t, struct sender *sender);

/* Hands the lines over, and takes them back, for a connection that leaves the table while busy. */
struct line *sender_park(struct sender *sender);
void sender_unpark(struct sender *sender, struct line **parked);

enum transmit_result sender_transmit(struct transport *t, struct connection *c, uint32_t *budget,
				     uint64_t now);
uint64_t sender_deadline(const struct sender *sender);
void sender_expire(struct transport *t, struct connection *c, uint64_t now);

/* In recovery.c. False if the packet acknowledges what was never sent, or is cut short. */
bool sender_input_ack(struct transport *t, struct connection *c, uint32_t next_id, uint64_t now);
bool sender_input_sack(struct transport *t, struct connection *c, struct packet *packet,
		       uint64_t now);
void sender_routes_changed(struct transport *t, struct connection *c, uint64_t now);
