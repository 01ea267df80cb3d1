#include "fabricmgr/secrets/rotation.h"

#include <string.h>

static unsigned accepted(const struct keyring *ring)
{
	return ring->count + !ring->strict;
}

bool rotation_walks(const struct rotation *rotation)
{
	return accepted(&rotation->ring) > 1;
}

static void drop(struct keyring *ring, unsigned at)
{
	memmove(&ring->secrets[at], &ring->secrets[at + 1],
		(--ring->count - at) * sizeof(*ring->secrets));
	explicit_bzero(&ring->secrets[ring->count], sizeof(*ring->secrets));
}

void rotation_aim(struct rotation *rotation, const uint8_t *secret, uint64_t now)
{
	struct keyring *ring = &rotation->ring;

	rotation->urgent &= rotation_walks(rotation);
	/* The grace period counts from the first cause, or later ones could put it off for ever. */
	if (!rotation->urgent) {
		rotation->began = now;
		rotation->warned = false;
	}
	/* Nobody has sent with the last target. So a ring never holds more than three. */
	if (rotation->target && rotation->target != ring->send)
		drop(ring, ring->count - 1);
	rotation->open = true;
	rotation->target = secret ? ++rotation->generation : 0;
	ring->strict &= secret != NULL;
	rotation->starting = secret && !ring->strict;
	if (!secret)
		return;
	ring->secrets[ring->count].id = rotation->target;
	memcpy(ring->secrets[ring->count++].bytes, secret, SECRET_SIZE);
}

bool rotation_confirm(struct rotation *rotation, uint64_t now)
{
	bool drops = rotation->ring.send == rotation->target || accepted(&rotation->ring) > 2;

	if (!rotation->unanimous_since)
		rotation->unanimous_since = now;
	return rotation_walks(rotation) &&
	       (!drops || now - rotation->unanimous_since >= ROTATION_LINGER);
}

void rotation_step(struct rotation *rotation)
{
	struct keyring *ring = &rotation->ring;

	for (unsigned i = ring->count; i--;)
		if (ring->secrets[i].id != ring->send && ring->secrets[i].id != rotation->target)
			drop(ring, i);
	ring->strict = ring->send && rotation->target;
	if (ring->send != rotation->target)
		rotation->unanimous_since = 0;
	ring->send = rotation->target;
	rotation->urgent &= rotation_walks(rotation);
	rotation->cause = CAUSE_NONE;
}

void rotation_leap(struct rotation *rotation)
{
	while (rotation_walks(rotation))
		rotation_step(rotation);
}
