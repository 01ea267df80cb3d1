/*
 * Joins a port to link retry: frames from its queues into flits, and flits in and out. Of several
 * workers the lead alone does this.
 */
#pragma once

#include "ttpd/port/ports.h"

/* Makes and ends senders and receivers, as the tables, the ladder and the neighbours want. */
void protection_review(struct ports *ports, uint64_t now);
void protection_tick(const struct ports *ports, struct port *port);
/* Adds the terms to a hello. Call before link_next_hello(), which it hurries if they are new. */
void protection_speak(struct port *port, struct hello *hello);
/* Before the port loses its NIC. What may not have arrived goes back to its queues. */
void protection_close(struct port *port);

/* Takes an ENVELOPE_HELLO that is a flit frame. Returns whether frames have come, or are to. */
bool protection_hear(struct ports *ports, unsigned number, const struct envelope *envelope,
		     uint64_t now);
/* The next frame out of the flits, lent until the next call. False if there is none. */
bool protection_unpack(struct ports *ports, struct port *port, struct nic_frame *frame);
/* Sends flits, polls and statuses. Call before port_flush(). Returns whether traffic left. */
bool protection_send(struct ports *ports, unsigned number, uint64_t now);
/* When the last two have more to do at the latest. */
uint64_t protection_deadline(const struct port *port, uint64_t now);

/* Whether each worker's transport may queue PORT_ALLOWANCE frames more. */
bool protection_has_room(const struct ports *ports, const struct port *port);
/* Whether all that has entered flits has come out at the far end. */
bool protection_is_idle(const struct port *port);

static inline bool protection_wants(const struct envelope *envelope)
{
	return envelope->length > MARK_OFFSET && frame_has_flits(ETHERTYPE_HELLO, envelope->packet);
}
