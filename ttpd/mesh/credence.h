/*
 * Stamps probes, hints and notices, and decides which may be believed.
 *
 * A pair proves freshness as a cable's two ends do. A notice goes to everybody, so it can echo
 * nobody: the first of a run draws a challenge, and the answer to that is believed. A hint only
 * makes a port probe, so a valid tag is enough.
 */
#pragma once

#include "ttpd/mesh/scout.h"

struct credence_verdict {
	enum port_counter counter;
	bool challenge; /* the sender of a notice should be asked for proof */
};

/* Call before mesh_run(). */
void credence_tick(struct scout *scout, uint64_t now);
/*
 * Encodes a message as message_encode() does, with a stamp if the links have a key. `pair` is a
 * probe's; `challenge` is what a notice answers. Each may be NULL.
 */
uint32_t credence_encode(struct datapath *datapath, const struct message *message,
			 struct pair *pair, const struct nonce *challenge, uint8_t *bytes,
			 uint32_t size);

/* A probe from that partner has come with a wrong CRC. */
void credence_charge_damage(struct datapath *datapath, struct pair *pair);
/* For a probe with a valid tag. With `counts` false it is judged, and its stamp is not used up. */
enum port_counter credence_judge_probe(struct datapath *datapath, struct pair *pair,
				       struct message *message, const struct stamp *stamp,
				       bool counts);
/* The same for a notice. */
struct credence_verdict credence_judge_notice(struct datapath *datapath,
					      const struct message *message,
					      const struct stamp *stamp);
/* Whether another challenge, or answer to one, may go now. */
bool credence_may_send(struct datapath *datapath);
