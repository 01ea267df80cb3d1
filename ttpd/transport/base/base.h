/* Base TTP, as the rest of the transport sees it. */
#pragma once

#include "ttpd/transport/conn.h"
#include "ttpd/transport/wire.h"

/* What base connections share: their counters, and the memory of those that have gone. */
struct base;

extern const struct conn_ops base_ops;

struct base *base_create(void);
void base_destroy(struct base *base);
/* Forgets the connections that have gone. */
void base_forget(struct base *base);

/* The packet has a whole header, an opcode below OP_BASE_COUNT and a valid channel. */
void base_input(struct transport *t, const struct wire_address *from, const uint8_t *packet,
		uint32_t length, uint64_t now);
/* As transport_raw_wake(). */
int base_wake(struct transport *t, uint32_t node, unsigned vc, uint64_t now);
/*
 * The payloads that follow owe nothing to earlier ones: they come from another application. If the
 * connection turns out to have died while it was unused, it is then reopened without an error.
 */
void base_new_sender(struct transport *t, uint32_t node, unsigned vc);

/* Only the counters that counters.h does not have. */
void base_counters(const struct base *base, counter_visitor *visit, void *context);
