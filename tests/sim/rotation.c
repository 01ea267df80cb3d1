#include "tests/sim/rotation.h"

#include <string.h>

static struct secret draw_secret(struct rotation *rotation)
{
	struct secret secret = { 0 };

	if (!random_below(&rotation->random, 4))
		return secret;
	secret.id = ++rotation->last_id;
	for (size_t i = 0; i < SECRET_SIZE; i++)
		secret.bytes[i] = (uint8_t)random_next(&rotation->random);
	return secret;
}

static void accept_too(struct keyring *ring, const struct secret *secret)
{
	if (secret->id)
		ring->secrets[ring->count++] = *secret;
	else
		ring->strict = false;
}

static void publish(struct rotation *rotation)
{
	struct keyring *ring = &rotation->wanted;

	*ring = (struct keyring){ .strict = true,
				  .send = rotation->phase == 2 ? rotation->to.id
							       : rotation->from.id };
	accept_too(ring, &rotation->from);
	if (rotation->phase)
		accept_too(ring, &rotation->to);
	memset(rotation->current, 0, sizeof(rotation->current));
}

void rotation_init(struct rotation *rotation, struct host *hosts, unsigned count, uint64_t seed)
{
	*rotation = (struct rotation){ .hosts = hosts, .count = count, .random = mix64(seed) };
	rotation->from = draw_secret(rotation);
	publish(rotation);
	for (unsigned i = 0; i < count; i++) {
		rotation->stored[i] = rotation->wanted;
		rotation->current[i] = true;
	}
}

void rotation_restore(struct rotation *rotation, struct host *host)
{
	endpoint_set_keys(host->endpoint, &rotation->stored[host - rotation->hosts],
			  host->node->network->now);
	network_wake(host->node, 0);
}

static void advance(struct rotation *rotation)
{
	rotation->phase = (rotation->phase + 1) % 3;
	if (rotation->phase == 1)
		rotation->to = draw_secret(rotation);
	if (!rotation->phase) {
		rotation->from = rotation->to;
		rotation->finished++;
	}
	publish(rotation);
}

void rotation_step(struct rotation *rotation)
{
	size_t index = random_below(&rotation->random, rotation->count);

	if (!memchr(rotation->current, false, rotation->count))
		advance(rotation);
	if (!rotation->hosts[index].endpoint)
		return;
	rotation->stored[index] = rotation->wanted;
	rotation->current[index] = true;
	rotation_restore(rotation, &rotation->hosts[index]);
}
