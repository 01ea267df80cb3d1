#include "cli/conform/cases.h"

#include "common/frame.h"
#include "common/util.h"

/* clang-format off */
#define ANY			{ ANCHOR_NONE, 0, 0 }
#define OURS(n)			{ ANCHOR_OURS, n, n }
#define OURS_FROM(low, high)	{ ANCHOR_OURS, low, high }
#define THEIRS(n)		{ ANCHOR_THEIRS, n, n }
#define THEIRS_FROM(low, high)	{ ANCHOR_THEIRS, low, high }
#define TAKEN			{ ANCHOR_TAKEN, 0, 0 }

#define SEND(op, tx, rx)	{ VERB_SEND, OP_##op, tx, rx, 0 }
#define EXPECT(op, tx, rx)	{ VERB_EXPECT, OP_##op, tx, rx, 0 }
#define LATER(op, tx, rx)	{ VERB_EXPECT_TIMER, OP_##op, tx, rx, 0 }
#define WHEN_IDLE(op, tx, rx)	{ VERB_EXPECT_IDLE, OP_##op, tx, rx, 0 }
#define NOT(op, tx, rx)		{ VERB_NEVER, OP_##op, tx, rx, 0 }
#define DO(what)		{ .verb = VERB_##what }
#define SEND_SIZED(n, length)	{ VERB_SEND, OP_PAYLOAD, OURS(n), ANY, length }

#define PAYLOAD(n)	SEND_SIZED(n, 0)
#define ACKED(n)	EXPECT(ACK, ANY, OURS(n))
#define DELIVER(n)	PAYLOAD(n), ACKED(n)
#define OPENED		SEND(OPEN, OURS(0), ANY), EXPECT(OPEN_ACK, ANY, OURS(0))
#define USED		OPENED, DELIVER(1)
#define CLOSED_AT(n)	SEND(CLOSE, OURS(n), TAKEN), EXPECT(CLOSE_ACK, ANY, OURS(n))
#define NO_LINK(n)	PAYLOAD(n), EXPECT(NACK_NOLINK, ANY, OURS(n))
#define CLOSING		USED, WHEN_IDLE(CLOSE, THEIRS(0), OURS(1))
#define OPENING		DO(TRIGGER), LATER(OPEN, ANY, ANY)
#define ACCEPTED	SEND(OPEN_ACK, OURS(1), THEIRS(-1)), LATER(PAYLOAD, THEIRS(0), ANY)
#define SENDING		OPENING, ACCEPTED

#define NO_CLOSE_IDS	"its CLOSE and CLOSE_ACK carry other ids"
#define NO_NOLINK_ID	"its NACK_NOLINK does not name the payload"
#define NACK_ONE_LESS	"its NACK names the last good id"

const struct conform_case conform_cases[] = {
	{ "open", "OPEN gets an OPEN_ACK that echoes its id",
	  .moves = { OPENED } },
	{ "open-repeated", "An OPEN that is repeated, as after a lost answer, is answered again",
	  .moves = { OPENED, OPENED } },
	{ "closed-payload", "With no link, PAYLOAD gets a NACK_NOLINK that names it",
	  .moves = { NO_LINK(1), NOT(ACK, ANY, ANY) }, .known = NO_NOLINK_ID },
	{ "closed-close", "With no link, CLOSE still gets CLOSE_ACK",
	  .moves = { CLOSED_AT(1) }, .known = NO_CLOSE_IDS },
	{ "closed-late-answers", "With no link, late answers are discarded",
	  .moves = { SEND(ACK, ANY, OURS(0)), SEND(NACK, ANY, OURS(0)), SEND(NACK_FULL, ANY, ANY),
		     SEND(CLOSE_ACK, ANY, OURS(0)), NOT(PAYLOAD, ANY, ANY), OPENED } },

	{ "payload", "Payloads in order are each acknowledged",
	  .moves = { USED, DELIVER(2), DELIVER(3) } },
	{ "payload-sizes", "Payloads of 64 to 1,024 bytes are acknowledged",
	  .moves = { OPENED, SEND_SIZED(1, 64), ACKED(1), SEND_SIZED(2, 512), ACKED(2),
		     SEND_SIZED(3, 1024), ACKED(3) } },
	{ "payload-burst", "Payloads sent back to back are acknowledged",
	  .moves = { USED, PAYLOAD(2), PAYLOAD(3), PAYLOAD(4), PAYLOAD(5), ACKED(5) } },
	{ "payload-repeated", "A payload that is repeated, as after a lost ACK, is acknowledged again",
	  .moves = { USED, DELIVER(1), DELIVER(2) } },
	{ "payload-late", "A late copy of an older payload is acknowledged, and rewinds nothing",
	  .moves = { USED, DELIVER(2), DELIVER(3), PAYLOAD(1), EXPECT(ACK, ANY, OURS_FROM(1, 3)),
		     DELIVER(4) } },
	{ "payload-lost", "After a gap, NACK names the missing id, and the replay is accepted",
	  .moves = { USED, PAYLOAD(3), EXPECT(NACK, ANY, OURS(2)), NOT(ACK, ANY, OURS_FROM(2, 3)),
		     DELIVER(2), DELIVER(3) }, .known = NACK_ONE_LESS },
	{ "payload-first-lost", "The first payload is the one after OPEN's id, not the first to come",
	  .moves = { OPENED, PAYLOAD(2), EXPECT(NACK, ANY, OURS(1)), DELIVER(1), DELIVER(2) },
	  .known = NACK_ONE_LESS },
	{ "payload-reordered", "An early payload is discarded, not kept for later",
	  .moves = { USED, PAYLOAD(3), DELIVER(2), NOT(ACK, ANY, OURS(3)), PAYLOAD(4),
		     EXPECT(NACK, ANY, OURS(3)) }, .known = NACK_ONE_LESS },
	{ "payload-wrap", "Ids wrap from 0xffffffff to 0, also when duplicates are judged",
	  .moves = { USED, DELIVER(2), DELIVER(3), PAYLOAD(1), EXPECT(ACK, ANY, OURS_FROM(1, 3)) },
	  .open_id = 0xfffffffe, .known = "it NACKs a duplicate from before the wrap" },
	{ "open-late", "A late copy of OPEN is answered, and rewinds nothing",
	  .moves = { USED, DELIVER(2), OPENED, DELIVER(3) },
	  .known = "a repeated OPEN rewinds it" },
	{ "open-late-answers", "On an open link, late OPEN_ACK, CLOSE_ACK and ACK are discarded",
	  .moves = { USED, SEND(OPEN_ACK, OURS(500), THEIRS(-1)), SEND(CLOSE_ACK, ANY, THEIRS(0)),
		     SEND(ACK, ANY, THEIRS(-1)), DELIVER(2) } },
	{ "close", "CLOSE on a drained link gets CLOSE_ACK, and ends the link",
	  .moves = { USED, CLOSED_AT(2), NO_LINK(2) }, .known = NO_CLOSE_IDS },
	{ "close-repeated", "A CLOSE that is repeated, as after a lost answer, is answered again",
	  .moves = { USED, CLOSED_AT(2), CLOSED_AT(2) }, .known = NO_CLOSE_IDS },
	{ "reopen", "After CLOSE, a new link starts from its own OPEN's id",
	  .moves = { USED, CLOSED_AT(2), SEND(OPEN, OURS(-50), ANY),
		     EXPECT(OPEN_ACK, ANY, OURS(-50)), DELIVER(-49) }, .known = NO_CLOSE_IDS },

	{ "closing", "CLOSE names both ends, is repeated until answered, and ends the link",
	  .moves = { CLOSING, LATER(CLOSE, THEIRS(0), OURS(1)), SEND(CLOSE_ACK, ANY, THEIRS(0)),
		     NO_LINK(2) }, .known = NO_CLOSE_IDS },
	{ "closing-payload", "Until its CLOSE is answered, a new payload gets NACK",
	  .moves = { CLOSING, PAYLOAD(2), EXPECT(NACK, ANY, ANY), NOT(ACK, ANY, OURS(2)) },
	  .known = "it accepts payloads after its CLOSE" },
	{ "closing-nack", "After CLOSE_NACK it takes payloads up to the final id, then closes again",
	  .moves = { CLOSING, SEND(CLOSE_NACK, OURS(3), THEIRS(0)), DO(PAUSE), DELIVER(2),
		     NO_LINK(4), NOT(CLOSE, ANY, ANY), PAYLOAD(3),
		     LATER(CLOSE, THEIRS(0), OURS(3)) }, .known = "it ignores CLOSE_NACK" },
	{ "closing-crossed", "A CLOSE that crosses its own gets CLOSE_ACK, and ends the link",
	  .moves = { CLOSING, CLOSED_AT(2), NO_LINK(2) }, .known = NO_CLOSE_IDS },
	{ "closing-open", "While it is closing, OPEN still gets OPEN_ACK",
	  .moves = { CLOSING, OPENED } },

	{ "opening-lost", "An unanswered OPEN is repeated with the same id, and payloads wait",
	  .moves = { OPENING, LATER(OPEN, THEIRS(-1), ANY), NOT(PAYLOAD, ANY, ANY), ACCEPTED } },
	{ "opening-payload", "Until its OPEN is answered, PAYLOAD gets NACK_NOLINK",
	  .moves = { OPENING, NO_LINK(1) }, .known = NO_NOLINK_ID },
	{ "opening-crossed", "An OPEN that crosses its own is answered, and does not open the link",
	  .moves = { OPENING, SEND(OPEN, OURS(0), ANY), EXPECT(OPEN_ACK, THEIRS(0), OURS(0)),
		     NOT(PAYLOAD, ANY, ANY), ACCEPTED },
	  .known = "its OPEN_ACK names no id, and it is open at once" },
	{ "opening-refused", "After OPEN_NACK it sends no payload",
	  .moves = { OPENING, SEND(OPEN_NACK, ANY, THEIRS(-1)), NOT(PAYLOAD, ANY, ANY) } },
	{ "opening-close", "Until its OPEN is answered, CLOSE gets CLOSE_ACK",
	  .moves = { OPENING, CLOSED_AT(1), NOT(PAYLOAD, ANY, ANY) }, .known = NO_CLOSE_IDS },
	{ "opening-late-answers", "Only OPEN_ACK opens the link",
	  .moves = { OPENING, SEND(ACK, ANY, THEIRS(-1)), SEND(NACK, ANY, THEIRS(0)),
		     SEND(CLOSE_ACK, ANY, THEIRS(-1)), NOT(PAYLOAD, ANY, ANY), ACCEPTED } },
	{ "sending-passive", "Its first payload has the id that its OPEN_ACK named",
	  .moves = { OPENED, DO(ANSWER_OPENS), DO(TRIGGER), LATER(PAYLOAD, THEIRS(0), ANY) },
	  .known = "its OPEN_ACK names no id" },
	{ "sending-both-ways", "It expects the id that our OPEN_ACK named",
	  .moves = { SENDING, DELIVER(1) }, .known = "it ignores that id" },
	{ "sending-ack", "An acknowledged payload is not sent again, even if the ACK is repeated",
	  .moves = { SENDING, SEND(ACK, ANY, THEIRS(0)), DO(PAUSE), SEND(ACK, ANY, THEIRS(0)),
		     NOT(PAYLOAD, THEIRS(0), ANY) } },
	{ "sending-lost", "An unacknowledged payload is replayed, each time unchanged",
	  .moves = { SENDING, LATER(PAYLOAD, THEIRS(0), ANY), LATER(PAYLOAD, THEIRS(0), ANY) } },
	{ "sending-nack", "After NACK it replays from the id named",
	  .moves = { SENDING, SEND(NACK, ANY, THEIRS(0)), LATER(PAYLOAD, THEIRS(0), ANY) } },
	{ "sending-full", "After NACK_FULL it replays, and keeps the link",
	  .moves = { SENDING, SEND(NACK_FULL, ANY, ANY), LATER(PAYLOAD, THEIRS(0), ANY),
		     SEND(NACK_FULL, ANY, ANY), LATER(PAYLOAD, THEIRS(0), ANY) } },
	{ "sending-no-link", "After NACK_NOLINK it replays nothing on that link",
	  .moves = { SENDING, SEND(NACK_NOLINK, ANY, THEIRS(0)), DO(PAUSE),
		     NOT(PAYLOAD, ANY, ANY) } },
	{ "sending-close", "A CLOSE that misses its payloads gets CLOSE_NACK, and they still come",
	  .moves = { SENDING, SEND(CLOSE, OURS(1), THEIRS(-1)),
		     EXPECT(CLOSE_NACK, THEIRS_FROM(0, 65535), OURS(1)), NOT(CLOSE_ACK, ANY, ANY),
		     LATER(PAYLOAD, THEIRS(0), ANY), DO(TAKE), CLOSED_AT(1) },
	  .known = "it closes at once, and drops its payloads" },
};
/* clang-format on */

const size_t conform_case_count = ARRAY_SIZE(conform_cases);
