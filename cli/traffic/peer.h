/*
 * What the commands on libttp share: reaching a node, and the notes that a ttpcli on one node
 * sends to one on another.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <ttp.h>

#include "cli/command.h"
#include "common/address.h"

/* The services that are used unless --service names another. */
#define SERVICE_TRANSFER 1
#define SERVICE_PERF	 2

/* An endpoint, and the one application that it talks to. */
struct peer {
	struct ttp_endpoint *endpoint;
	struct ttp_address address;
	const char *name;    /* of its node, for messages */
	const char *program; /* what should run there, such as "ttpcli recv" */
};

/* These return the exit status, and have reported any failure. */

/* Reads --service, --channel and --vc into an address that holds their defaults. */
int peer_read_options(const struct cli *cli, struct ttp_address *address);
/* Takes a service, and has gone senders reported. */
int peer_listen(struct ttp_endpoint **endpoint, uint16_t service);
/* The same for bare payloads. `channels` is a mask, and 0 for one that only sends. */
int peer_listen_raw(struct ttp_endpoint **endpoint, unsigned channels);
/* Sets the node from peer->name. */
int peer_resolve(struct peer *peer);
/* Reports an error of libttp about the peer. Returns CLI_FAILED. */
int peer_error(const struct peer *peer, int error);

/* Whether ttp_recv() gave an error of the endpoint's own, and not one about a sender. */
static inline bool failed_locally(ssize_t result, const struct ttp_message *message)
{
	return result < 0 && (!message->from.node || result == -ENOMEM);
}

/*
 * A note is "ttpc", a version, a kind, two zero bytes and a 64-bit big-endian number. Data or
 * text may follow.
 */
#define NOTE_HEADER   16
#define NOTE_TEXT_MAX 400

enum note_kind {
	NOTE_NONE,    /* not a note, or one of another version */
	NOTE_ACCEPT,  /* answers an offer */
	NOTE_FAIL,    /* refuses an offer, or ends what it began; the text says why */
	NOTE_END,     /* the bytes of a transfer, or the messages of a measurement */
	NOTE_DONE,    /* answers NOTE_END: the bytes written, or the nanoseconds taken */
	NOTE_FILE,    /* offers a transfer of that size, or of 0 if it is not known */
	NOTE_DATA,    /* its bytes at that offset */
	NOTE_MEASURE, /* offers a stream of messages of that size */
	NOTE_ECHO,    /* the same, but each is to be sent back */
	NOTE_PUT,     /* these three offer operations on memory; see perf_target.h */
	NOTE_GET,
	NOTE_ATOMIC,
	NOTE_REGION,   /* says where */
	NOTE_IN_PLACE, /* as NOTE_MEASURE, but the server lends buffers for the messages */
};

struct note {
	enum note_kind kind;
	uint64_t number;
	const uint8_t *body;
	size_t body_size;
};

void note_put(uint8_t header[NOTE_HEADER], enum note_kind kind, uint64_t number);
struct note note_parse(const uint8_t *message, size_t size);
/* `text` may be NULL. Returns as ttp_send() does. */
int note_send(struct ttp_endpoint *endpoint, struct ttp_address to, enum note_kind kind,
	      uint64_t number, const char *text, int timeout_ms);

/* Opens an endpoint, waits a little for the peer to start, and has it accept an offer. */
int peer_offer(struct peer *peer, enum note_kind kind, uint64_t number);
/*
 * The peer's next note, which lives until the next call. Whatever others send is dropped. Returns
 * 0 or an error of libttp.
 */
int peer_next_note(const struct peer *peer, struct note *note, int timeout_ms);
/* Waits for a note of that kind. With NOTE_NONE it only checks that the peer has not given up. */
int peer_expect(const struct peer *peer, enum note_kind kind, uint64_t *number, int timeout_ms);
/* Reports a note that was not the one expected. Returns CLI_FAILED. */
int peer_unexpected(const struct peer *peer, const struct note *note);
/* Reports why a send failed, in the peer's own words if it left any. Returns CLI_FAILED. */
int peer_send_failed(const struct peer *peer, int error);
