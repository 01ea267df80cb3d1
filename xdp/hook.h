/*
 * Our XDP program on one interface. It is held by a descriptor and never pinned, so it goes with
 * the process, however that ends.
 *
 * Attaching resets the queues of many NICs. So a hook outlives the sockets that are bound to it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "xdp/shortcut_maps.h"
#include "xdp/steer.h"

struct hook;

struct hook_request {
	unsigned ifindex;
	bool generic;
	const struct shortcut_maps *shortcuts; /* may be NULL */
	unsigned port;			       /* its number in those */
};

/*
 * Attaches in the driver or else, and with `generic` only, above it.
 * -EBUSY: the interface has another program, which stays.
 * -ENOEXEC: the kernel's verifier, or a security module, has refused ours.
 */
int hook_attach(struct hook **attached, const struct hook_request *request);
void hook_detach(struct hook *hook);

bool hook_is_native(const struct hook *hook);
/* Frames longer than `longest` are dropped, and counted from 0. */
int hook_set_socket(struct hook *hook, uint32_t queue, int socket, uint32_t longest);
uint64_t hook_too_long(const struct hook *hook, uint32_t queue);
int hook_set_address(struct hook *hook, const struct steer_address *address);
/* Frames of ours that reached the interface, whether or not a ring had room for them. */
uint64_t hook_arrivals(const struct hook *hook);
/* The same for marked frames, on the first so many queues. It makes no system call. */
void hook_tally(const struct hook *hook, unsigned queues, struct mark_counts *tally);
