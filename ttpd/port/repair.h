/* Joins the ports to their links' health: probes and bulletins in and out, and the ladder. */
#pragma once

#include "ttpd/port/ports.h"

/* Sets the outlook's `usable`, `receiving` and blockages, and takes the ladder's steps. */
void repair_review(struct ports *ports, struct outlook *outlook, uint64_t now);
/* Sends the probes that are due, and sets `next_pulse`. */
void repair_pulse(struct ports *ports, uint64_t now);

/*
 * Call when the driver has refused a frame. The kernel may take a second to announce a loss of
 * carrier, so this tries a small frame, and moves traffic for as long as that is refused too.
 */
void repair_test_driver(struct ports *ports, struct port *port, uint64_t now);

/* As ports_suspect(), for damage that can only be this cable's. */
void repair_suspect_cable(struct ports *ports, struct port *port, uint64_t now);

/* Adds the bulletin to a hello. Call before link_next_hello(), which it hurries if there is news.
 */
void repair_speak(struct ports *ports, struct port *port, struct hello *hello, uint64_t now);
/* Takes a hello for the link. Returns whether it said anything new. */
bool repair_hear(struct ports *ports, struct port *port, const struct hello *hello, uint64_t now);
/* Takes an ENVELOPE_HELLO if it is a link probe. Returns whether it was. */
bool repair_hear_probe(struct ports *ports, struct port *port, const struct envelope *envelope);
