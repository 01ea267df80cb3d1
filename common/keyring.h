/*
 * The secrets of a pod, or of the fabric's links, as a node holds them. Zeroed, it is plain text.
 *
 * Plain text counts as secret 0. So turning protection on, turning it off and changing a secret are
 * one walk, in which the manager takes a step when all holders have acknowledged the last: accept
 * the new one too; send with it; accept nothing else.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SECRET_SIZE 32
#define KEYRING_MAX 4

struct json_error;
struct json_object;

struct secret {
	uint32_t id; /* never 0; another pod's secret may have the same */
	uint8_t bytes[SECRET_SIZE];
};

struct keyring {
	struct secret secrets[KEYRING_MAX]; /* all are accepted; the newest is last */
	unsigned count;
	uint32_t send; /* the id to send with; 0 for plain text, or for nothing if `strict` */
	bool strict;   /* plain text is neither sent nor accepted */
};

/* NULL if it has none with that id. */
static inline const struct secret *keyring_find(const struct keyring *ring, uint32_t id)
{
	for (unsigned i = 0; i < ring->count; i++)
		if (ring->secrets[i].id == id)
			return &ring->secrets[i];
	return NULL;
}

static inline bool ring_sends_plain(const struct keyring *ring)
{
	return !ring->send && !ring->strict;
}

/* Reads the form that slices and the store have. NULL is plain text. No error quotes a secret. */
void keyring_read(struct keyring *ring, struct json_object *row, struct json_error *error);

#define KEYRING_TEXT_MAX (64 + KEYRING_MAX * (32 + 2 * SECRET_SIZE))
/* The members of that form, without braces. The caller wipes the text. */
const char *keyring_print(const struct keyring *ring, char text[KEYRING_TEXT_MAX]);
