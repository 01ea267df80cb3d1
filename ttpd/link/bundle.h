/* Which ports carry traffic: the healthy ones, and a spare for each that is not. */
#pragma once

#include <stdint.h>

/* Sets of ports are 64-bit masks. */
#define PORTS_MAX 64

static inline uint64_t port_bit(uint64_t port)
{
	return UINT64_C(1) << port;
}

struct usable {
	uint64_t active;
	uint64_t last_resort;	  /* may only seem dead, as they do on a starved machine */
	uint8_t place[PORTS_MAX]; /* the port that a spare stands in for; else the port itself */
};

void usable_init(struct usable *usable, uint64_t last_resort);
/* Adds the active ports of one bundle. */
void usable_add_bundle(struct usable *usable, uint64_t members, uint64_t spares, uint64_t healthy);

/* Those of `ports` to send on. */
static inline uint64_t usable_among(const struct usable *usable, uint64_t ports)
{
	return ports & usable->active ? ports & usable->active : ports & usable->last_resort;
}
