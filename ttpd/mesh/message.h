/*
 * Probes, hints and notices, as docs/probes.md has them. They begin and end like a hello, and
 * follow its ethertype or a UDP header.
 */
#pragma once

#include "ttpd/address.h"
#include "ttpd/link/freshness.h"

#define MESSAGE_MAGIC	   0x54545048
#define NOTICE_ENTRIES_MAX 17
/* Of any message that is not padded. */
#define MESSAGE_SIZE_MAX (384 + STAMP_SIZE)

enum message_type {
	MESSAGE_PROBE = 4,
	MESSAGE_HINT,	   /* frames were lost or damaged: look at the port that this arrives on */
	MESSAGE_NOTICE,	   /* these ports of mine want no data */
	MESSAGE_CHALLENGE, /* send me your notice, with an echo of this one's stamp */
};

enum direction {
	DIRECTION_TX,
	DIRECTION_RX,
	DIRECTION_COUNT,
};

/* What a receiver counts of one partner's probes. Each count wraps. */
struct tally {
	uint32_t small, large; /* sent, as far as it knows */
	uint32_t lost_small, lost_large;
	uint32_t damaged; /* these are among the lost */
	uint32_t gaps;	  /* runs of lost probes */
	uint32_t calm;	  /* gaps with no more of a queue than usual around them */
	uint32_t lone;	  /* calm gaps of one small probe, in mid-train */
};

enum probe_flag {
	PROBE_LARGE = 0x001,
	PROBE_FOLLOWS = 0x002,	   /* right behind another, in a train */
	PROBE_INQUIRES_TX = 0x004, /* the sender examines that direction of its port */
	PROBE_INQUIRES_RX = 0x008,
	PROBE_FAULTY_TX = 0x010, /* it has found that direction at fault */
	PROBE_FAULTY_RX = 0x020,
	PROBE_BUSY = 0x040,    /* its port receives data */
	PROBE_EXCUSED = 0x080, /* its own host has just dropped frames on their way out */
	PROBE_CROWDED = 0x100, /* our probes meet a standing queue, and get lost there */
	PROBE_ASTRAY = 0x200,  /* they arrive on another of its ports */
	PROBE_UNHEARD = 0x400, /* it does not hear our port `unheard_index` */
	PROBE_LIGHT = 0x800, /* its node has traffic, but too little for that to show losses soon */
	PROBE_GENTLE = 0x1000, /* it wants the probes of its inquiry in short trains, and fewer */
	PROBE_HAS_MTU = 0x2000,
};

struct probe {
	uint16_t flags;
	uint16_t from_index, to_index, unheard_index;
	uint32_t to_id;
	uint32_t heard_instance; /* whose probes `tally` and `echo_us` are about */
	uint32_t small, large;	 /* sent so far, with this one */
	uint32_t sent_us;
	uint32_t echo_us; /* the last `sent_us` that it heard, plus the time since */
	struct mac mac;	  /* of the sender's interface */
	struct tally tally;
	uint16_t mtu; /* what the sender's buffers take */
};

struct notice_entry {
	uint32_t network;
	uint16_t index, stand_in_index;
	struct mac mac, stand_in_mac; /* of the interfaces */
	bool has_stand_in;
	bool delivers; /* what is on its way will still arrive */
};

struct notice {
	uint32_t serial;
	unsigned count;
	struct notice_entry entries[NOTICE_ENTRIES_MAX];
};

struct message {
	enum message_type type;
	uint32_t id;
	uint32_t instance; /* never 0; in a probe the pair's, and else the node's */
	bool stamped;	   /* set by the decoder */
	union {
		struct probe probe;
		enum direction hint;
		struct notice notice;
	};
};

/* Whether these bytes, damaged or not, are meant for message_decode(). */
static inline bool message_is_ours(const uint8_t *bytes, size_t length)
{
	return length > 5 && get32(bytes) == MESSAGE_MAGIC && bytes[5] >= MESSAGE_PROBE &&
	       bytes[5] <= MESSAGE_CHALLENGE;
}

/* Pads it to `size` if that is more than it needs, and returns its length. */
uint32_t message_encode(const struct message *message, uint8_t *bytes, uint32_t size);
/* The same, with room for a stamp. */
uint32_t message_encode_for_stamp(const struct message *message, uint8_t *bytes, uint32_t size);
/* Returns 0, -EPROTONOSUPPORT for another version, or -EBADMSG. */
int message_decode(struct message *message, const uint8_t *bytes, size_t length);
