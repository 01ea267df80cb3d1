/*
 * The memory that an application shares with ttpd. Private to libttp; LIBRARY_VERSION covers it.
 *
 * There are two areas. The application writes the first, and the daemon trusts nothing in it. The
 * daemon writes the second, which is sealed so that the application can only read it. The library
 * seals the first against holes once it has mapped it, and sends a byte; see common/memfd.h.
 *
 * The daemon carries flows of bytes; the library cuts them into messages. So the daemon does next
 * to no work per message, and small ones share frames by themselves.
 */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#include "common/fragments.h"
#include "lib/ttp_memory.h"

#define CACHE_ALIGNED __attribute__((aligned(128)))
#define PAGE_ALIGNED  __attribute__((aligned(4096)))

#define SUBMISSIONS 4096
#define FLOWS_MAX   4096 /* addresses that one endpoint sends to at a time */

/* Each flow fills blocks of its own, so one that is stalled holds up no other. */
#define SEND_BLOCK    16384
#define SHARED_BLOCKS 1024 /* beyond the first of each flow */
#define SEND_BLOCKS   (FLOWS_MAX + SHARED_BLOCKS)

/* Room for all the credit that the daemon ever grants; pages cost nothing until a reader lags. */
#define INBOX_BLOCK  65536
#define INBOX_BLOCKS 2688
#define INBOUND_MAX  196608 /* flows into one node */

/* Several workers have an inbox each, in a row. Links take up to as much again as records. */
#define INBOX_SHARE_BLOCKS (2 * INBOX_BLOCKS)
#define INBOX_SHARE	   ((uint64_t)INBOX_SHARE_BLOCKS * INBOX_BLOCK)

enum submission_operation {
	SUBMIT_OPEN = 1, /* also ends the flow that had the slot */
	SUBMIT_APPEND,
	SUBMIT_FLUSH,	    /* asks for `taken` to catch up with what was appended */
	SUBMIT_APPEND_SPAN, /* the span follows the bytes, and their block takes no more */
	SUBMIT_LEND,	    /* the span, for one message of a sender */
	SUBMIT_RECALL,	    /* all that sender's spans; `recalled` then becomes `message` */
};

/* Bytes in one of the application's own regions. */
struct span {
	uint64_t key, offset, length;
	uint32_t space;
};

static inline struct span span_at(struct ttp_fabric_address place, uint64_t length)
{
	return (struct span){ place.key, place.offset, length, place.space };
}

struct submission {
	uint8_t operation;
	uint8_t channel;
	uint16_t flow;
	union {
		struct {
			uint32_t node, service;
			uint32_t epoch; /* never 0 */
		} open;
		struct {
			uint32_t offset, length; /* in `blocks`, and within one of them */
		} append;
		struct {
			uint32_t node, sender, serial; /* as in its records */
			uint32_t abandoned, message;   /* as its framing counts */
		} loan;
	};
	struct span span;
} __attribute__((aligned(64)));

/*
 * The count of submissions, and the length so far of the one after them, if that is a
 * SUBMIT_APPEND which is still growing. A stream of small messages then takes an entry a block.
 */
static inline uint64_t submitted_word(uint32_t count, uint32_t growth)
{
	return (uint64_t)growth << 32 | count;
}

/* The library cuts memory operations into pieces. Each has a slot until its result is taken. */
#define PIECES_MAX  4096U
#define QUEUES_MAX  4096U /* pairs of node and channel with operations under way */
#define PIECE_SHORT 256U
#define PIECE_LONG  65536U
#define PIECE_MASK  (PIECE_SHORT / 8) /* it comes before the data */

/* For bytes that are in no region: a cell for each slot, and blocks of two sizes. */
#define STAGING_CELL	     320U
#define STAGING_SMALL_AT     (PIECES_MAX * STAGING_CELL)
#define STAGING_SMALL_SIZE   4096U
#define STAGING_SMALL_BLOCKS 1024U
#define STAGING_LARGE_AT     (STAGING_SMALL_AT + STAGING_SMALL_BLOCKS * STAGING_SMALL_SIZE)
#define STAGING_LARGE_BLOCKS 256U
#define STAGING_SIZE	     (STAGING_LARGE_AT + STAGING_LARGE_BLOCKS * PIECE_LONG)

/* The first three have local bytes. */
enum piece_kind {
	PIECE_READ = 1,
	PIECE_WRITE,
	PIECE_WRITE_MASKED,
	PIECE_ATOMIC,
	PIECE_SIGNAL,
	PIECE_COPY, /* from `remote` to `other` */
};

#define PIECE_CONTINUES	 0x01U /* the operation of the piece before it in its queue */
#define PIECE_AFRESH	 0x02U /* the library has seen all earlier results of that queue */
#define PIECE_OWN_REGION 0x04U /* `local` is in a region of the application's, not in staging */
#define PIECE_ANY_REGION 0x08U /* or in one that it may read by its key */
#define PIECE_SIGNALLED	 0x10U /* `other` is a write's signal, or a signal's last byte of data */
#define PIECE_NO_HURRY	 0x20U /* its result is not worth a wake-up */

struct piece_request {
	uint8_t kind, channel, flags, atomic;
	uint16_t slot, queue;
	uint32_t length;
	uint64_t beyond; /* bytes of its operation that follow it */
	struct ttp_fabric_address remote, local, other;
	uint64_t operand, compare;
	uint64_t reserved[2]; /* to two cache lines */
};

struct piece_result {
	uint16_t slot;
	int16_t error;
	uint8_t fatal; /* so will all pieces of its queue be, up to one with PIECE_AFRESH */
	uint64_t value;
};

/* A byte on the socket that is no mere wake-up. For an export, the memfd comes with it. */
#define SOCKET_REGION_REQUEST 1
/* The answer to an export whose memfd must first be made solid. Then ask again. */
#define REGION_NOT_SOLID (-EINPROGRESS)

struct region_request {
	uint32_t serial;
	uint32_t space; /* to withdraw; 0 exports */
	uint32_t rights;
	uint64_t offset, size;
};

struct region_answer {
	_Atomic uint32_t serial;
	int32_t error;
	uint32_t space;
	uint64_t key;
};

/*
 * A side that goes to sleep publishes a ticket: a new number each time, with the events that it
 * waits for in the low bits. The other sends one byte on the socket for each ticket. 0 is awake.
 */
#define EVENT_RECEIVE 1U
#define EVENT_SEND    2U
#define EVENT_RESULT  4U
#define EVENT_SIGNAL  8U
#define TICKET_STEP   16U

struct application_area {
	_Atomic uint64_t submitted CACHE_ALIGNED;
	_Atomic uint32_t requested; /* pieces */
	_Atomic uint32_t records_taken CACHE_ALIGNED;
	_Atomic uint32_t ticket CACHE_ALIGNED;
	_Atomic uint32_t core; /* as spin_core() last gave it */
	struct submission submissions[SUBMISSIONS] CACHE_ALIGNED;
	uint8_t blocks[SEND_BLOCKS * SEND_BLOCK] PAGE_ALIGNED;
	struct region_request region_request;
	struct piece_request requests[PIECES_MAX] CACHE_ALIGNED;
	uint8_t staging[STAGING_SIZE] PAGE_ALIGNED; /* the daemon also writes here, what is read */
};

/* Changes seldom, so that a look at it on every send costs no cache miss. */
struct flow_state {
	_Atomic uint32_t
		epoch; /* the rest, and the progress, belong to the flow that has this one */
	_Atomic int16_t error; /* final: the daemon has let go of the flow and its blocks */
	_Atomic uint16_t accepted;
};

/* In bytes from the start of the flow. */
struct flow_progress {
	_Atomic uint64_t released; /* out of their blocks */
	_Atomic uint64_t taken;	   /* by the receiving application */
	_Atomic uint64_t
		flush_ns; /* how long the last flush took, from daemon to daemon and back */
};

enum record_type {
	RECORD_BYTES = 1,
	RECORD_RAW,    /* one base payload */
	RECORD_END,    /* of a sender's flow */
	RECORD_JUMP,   /* the next record starts the block that `sender` names */
	RECORD_PLACED, /* its bytes are a struct placed */
	RECORD_LINK,   /* the next record is at offset `sender` in the inbox of worker `channel` */
};

/* The inbox is a chain of records, each followed by its bytes. */
struct record {
	uint8_t type;
	uint8_t channel;
	uint16_t service;
	uint32_t node;
	uint32_t sender; /* a small number; used again only after its RECORD_END */
	uint32_t length;
	uint32_t cost;	 /* the credit that it used */
	int32_t error;	 /* RECORD_END */
	uint32_t serial; /* tells apart the flows that have had one `sender` */
	uint32_t reserved;
};

/* Stands for bytes of a flow that went into the buffer lent for their message. */
struct placed {
	struct framing after;
	uint64_t from;	     /* where in the message they begin */
	uint64_t flow_bytes; /* with the headers between them */
};

#define RECORD_ALIGN 16U

static inline uint32_t record_size(uint32_t length)
{
	return (uint32_t)sizeof(struct record) +
	       ((length + RECORD_ALIGN - 1) & ~(RECORD_ALIGN - 1));
}

static inline const uint8_t *record_bytes(const struct record *record)
{
	return (const uint8_t *)(record + 1);
}

/* Where in the inbox the record after the one at `at` starts. */
static inline uint64_t record_next(const struct record *record, uint64_t at)
{
	if (record->type == RECORD_JUMP)
		return at - at % INBOX_SHARE + (uint64_t)record->sender * INBOX_BLOCK;
	if (record->type == RECORD_LINK)
		return record->channel * INBOX_SHARE + record->sender;
	return at + record_size(record->length);
}

static inline uint64_t record_flow_bytes(const struct record *record)
{
	return record->type == RECORD_PLACED ? ((const struct placed *)(record + 1))->flow_bytes
					     : record->length;
}

struct daemon_area {
	_Atomic uint32_t consumed CACHE_ALIGNED;
	_Atomic uint32_t send_events; /* counts EVENT_SEND */
	_Atomic uint32_t records CACHE_ALIGNED;
	_Atomic uint32_t recalled;
	_Atomic uint32_t result_count CACHE_ALIGNED;
	_Atomic uint32_t signal_events; /* counts EVENT_SIGNAL */
	_Atomic uint32_t ticket CACHE_ALIGNED;
	_Atomic uint32_t core; /* as spin_core() last gave it */
	_Atomic int32_t error; /* the daemon has let go of the application */
	struct flow_state states[FLOWS_MAX] CACHE_ALIGNED;
	struct flow_progress progress[FLOWS_MAX];
	struct region_answer region_answer;
	struct piece_result results[PIECES_MAX] CACHE_ALIGNED;
	uint8_t inbox[INBOX_BLOCKS * INBOX_BLOCK] PAGE_ALIGNED; /* starts in block 0 */
};

static inline size_t daemon_area_size(unsigned workers)
{
	return workers == 1 ? sizeof(struct daemon_area)
			    : offsetof(struct daemon_area, inbox) + workers * INBOX_SHARE;
}

static inline const struct record *inbox_record(const struct daemon_area *area, uint64_t at)
{
	return (const struct record *)((const uint8_t *)area + offsetof(struct daemon_area, inbox) +
				       at);
}

#define load_acquire(shared)	     atomic_load_explicit(shared, memory_order_acquire)
#define store_release(shared, value) atomic_store_explicit(shared, value, memory_order_release)

/* Tells the other side our core, and returns whether it is on the same. Only a hint, for waiting.
 */
static inline bool share_a_core(_Atomic uint32_t *ours, const _Atomic uint32_t *theirs,
				uint32_t core)
{
	if (load_acquire(ours) != core)
		store_release(ours, core);
	return load_acquire(theirs) == core;
}
