#include "ttpd/transport/base/remnants.h"

#include <stdlib.h>

#define KINDS	2
#define BUCKETS REMNANTS_MAX

struct slot {
	struct list age; /* or the spares */
	struct slot *hash_next;
	uint64_t expires_at;
	uint32_t key;
	bool real;
	struct remnant remnant;
};

struct remnants {
	struct list ages[KINDS], spares;
	uint32_t counts[KINDS], touched;
	uint64_t seed;
	struct slot *buckets[BUCKETS];
	struct slot slots[KINDS * REMNANTS_MAX];
};

struct remnants *remnants_create(uint64_t seed)
{
	struct remnants *memory = calloc(1, sizeof(*memory));

	if (!memory)
		return NULL;
	for (unsigned kind = 0; kind < KINDS; kind++)
		list_init(&memory->ages[kind]);
	list_init(&memory->spares);
	memory->seed = seed;
	return memory;
}

void remnants_destroy(struct remnants *memory)
{
	free(memory);
}

static uint32_t key_of(uint32_t peer, unsigned vc)
{
	return peer << 2 | vc;
}

/* The link that points at the key's slot, or the NULL at the end of its chain. */
static struct slot **locate(struct remnants *memory, uint32_t key)
{
	struct slot **link = &memory->buckets[mix64(key ^ memory->seed) % BUCKETS];

	while (*link && (*link)->key != key)
		link = &(*link)->hash_next;
	return link;
}

static void release(struct remnants *memory, uint32_t key)
{
	struct slot **link = locate(memory, key);
	struct slot *slot = *link;

	if (!slot)
		return;
	*link = slot->hash_next;
	memory->counts[slot->real]--;
	list_move_to_end(&memory->spares, &slot->age);
}

void remnants_put(struct remnants *memory, uint32_t peer, unsigned vc,
		  const struct remnant *remnant, uint64_t now)
{
	bool real = remnant->history.real;
	struct slot *slot;

	if (memory->counts[real] == REMNANTS_MAX)
		release(memory, list_first(&memory->ages[real], struct slot, age)->key);
	if (list_empty(&memory->spares)) {
		slot = &memory->slots[memory->touched++];
	} else {
		slot = list_first(&memory->spares, struct slot, age);
		list_remove(&slot->age);
	}
	*slot = (struct slot){
		.expires_at = real ? now + REMNANT_LIFETIME : NEVER,
		.key = key_of(peer, vc),
		.real = real,
		.remnant = *remnant,
	};
	*locate(memory, slot->key) = slot;
	list_append(&memory->ages[real], &slot->age);
	memory->counts[real]++;
}

struct remnant *remnants_find(struct remnants *memory, uint32_t peer, unsigned vc, uint64_t now)
{
	struct slot *slot = *locate(memory, key_of(peer, vc));

	return slot && now < slot->expires_at ? &slot->remnant : NULL;
}

void remnants_remove(struct remnants *memory, uint32_t peer, unsigned vc)
{
	release(memory, key_of(peer, vc));
}
