#include "ttpd/link/bundle.h"

#include "common/util.h"

void usable_init(struct usable *usable, uint64_t last_resort)
{
	usable->active = 0;
	usable->last_resort = last_resort;
	for (uint8_t port = 0; port < PORTS_MAX; port++)
		usable->place[port] = port;
}

void usable_add_bundle(struct usable *usable, uint64_t members, uint64_t spares, uint64_t healthy)
{
	uint64_t regular = members & ~spares, ready = members & spares & healthy;

	usable->active |= regular & healthy;
	/* A bundle of nothing but spares still has to carry its traffic. */
	if (!regular)
		usable->active |= ready & -ready;
	for_each_bit(failed, regular & ~healthy) {
		if (!ready)
			return;

		unsigned spare = (unsigned)__builtin_ctzll(ready);

		ready &= ready - 1;
		usable->active |= port_bit(spare);
		usable->place[spare] = (uint8_t)failed;
	}
}
