/*
 * What an endpoint has in progress with one other, and what becomes of it when that one goes.
 *
 * The two directions fail apart. A process that exits refuses our packets at once, while its own
 * last ones are still on their way; so what waits for those fails only when its flow has ended.
 */
#pragma once

#include "lib/libfabric/op.h"

/* A packet of our own making that libttp has had no room for. */
struct reply {
	struct list link;
	size_t cost, size;
	uint8_t bytes[];
};

struct peer {
	struct index_node by_address;
	struct list link, busy, starved; /* in the endpoint's lists */
	struct ttp_address address;
	uint64_t av_serial; /* of the insertion that it was last used under */
	uint64_t life;	    /* counts the times that it was lost */

	int error;	   /* nothing can be sent to it */
	bool lost;	   /* nor will anything more be taken from it */
	bool heard;	   /* it has a flow to us */
	bool revived;	   /* so credit may still come from the former process */
	bool opened;	   /* we have one to it */
	bool connected;	   /* which it has accepted */
	uint64_t error_at; /* as peers_watch() first saw it */

	/* Towards it. */
	struct list replies, sends, requests; /* wait to leave */
	struct list unconfirmed;	      /* have left, but it is not yet `connected` */
	struct list awaiting;		      /* a pull or a receipt */
	struct list pulled;		      /* their pieces are to be sent */
	struct list asked;		      /* requests, in the order of their results */
	size_t queued;			      /* sends and requests */
	size_t credit, request_cost;
	struct op *posting; /* libttp has a piece of it, and it is in no list */
	bool sparing;
	bool inject_waits;

	/* From it. */
	struct list receives, pulling;
	size_t piece; /* the size of the one for which the first of `pulling` is lent */
	size_t lent, held, reply_cost;
	bool told_sparing;
	bool peeked;	      /* in vain, since peers_watch() last looked */
	uint8_t write_status; /* of the pieces so far */
};

struct endpoint;

/* NULL without memory. */
struct peer *peer_get(struct endpoint *endpoint, struct ttp_address address);
struct peer *peer_find(const struct endpoint *endpoint, struct ttp_address address);
/* The application's way to one. Inserting an address again forgives its failure. */
int peer_at(struct endpoint *endpoint, fi_addr_t number, struct peer **found);

/* Ties our flow to its process, so that we hear when that goes. On an error it is cut off. */
int peer_connect(struct endpoint *endpoint, struct peer *peer);
/* For the first packet of a flow from it. */
void peer_greet(struct endpoint *endpoint, struct peer *peer);
/* Nothing can be sent to it. */
void peer_cut_off(struct endpoint *endpoint, struct peer *peer, int error);
/* Nothing will come from it either. Its messages that have arrived whole can still be received. */
void peer_lose(struct endpoint *endpoint, struct peer *peer, int error);
/* The same by our own decision, which it is told. */
void peer_abort(struct endpoint *endpoint, struct peer *peer, int error);

/* Notices the failures of those that we only wait for, and forgets strangers that have gone. */
void peers_watch(struct endpoint *endpoint, uint64_t now);
/* Reports nothing. libttp's endpoint is closed already. */
void peers_destroy(struct endpoint *endpoint);
