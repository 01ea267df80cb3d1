/* Where Tesla's Linux module departs from the specification, and where frames are ambiguous. */
#include "common/util.h"
#include "tests/unit/base_script.h"

#define TESLA_OPENS	 "< OPEN 1 1; > OPEN_ACK 2 1;"
#define TESLA_SENT	 TESLA_OPENS "< PAYLOAD 2 0; > ACK 0 2;"
#define TESLA_SENT_3	 TESLA_SENT "< PAYLOAD 3 0; > ACK 0 3; < PAYLOAD 4 0; > ACK 0 4;"
#define SENDING_TO_TESLA SENDING_TO("0")

static const struct script quirks[] = {
	{ "the opcode's top bits mean nothing", "< 0xc0 1 1; > OPEN_ACK 2 1" },
	{ "unknown opcodes and channels are dropped",
	  "< 11 1 1; counter dropped-unknown-opcode 1; vc 3; < OPEN 1 1; vc 0;"
	  "counter dropped-unknown-channel 1" },
	{ "an empty payload is dropped",
	  TESLA_OPENS "< 0x46 2 0; got 0; counter dropped-malformed-packet 1" },
	{ "each channel is a connection of its own",
	  TESLA_SENT "vc 2; < PAYLOAD 3 0; > NACK_NOLINK 0 3;" TESLA_OPENS },
	{ "OPEN_ACK with no id means 2",
	  SENDING_TO_TESLA "< PAYLOAD 3 0; > NACK 0 2; < PAYLOAD 2 0; > ACK 0 2" },
	{ "unless a later OPEN says otherwise",
	  SENDING_TO_TESLA "< OPEN 40 1; > OPEN_ACK 2 40; < PAYLOAD 41 0; > ACK 0 41; error 0" },
	{ "or an earlier one",
	  IN_OPEN_SENT "< OPEN 40 1; > OPEN_ACK 2 40; < OPEN_ACK 0 1; > PAYLOAD 2 0;"
		       "< PAYLOAD 41 0; > ACK 0 41" },
	{ "or the first payload really is 0", SENDING_TO_TESLA "< PAYLOAD 0 0; > ACK 0 0; got 1" },
	{ "the passive side opens too before it sends", TESLA_SENT
	  "send 1; > OPEN 1 0; < OPEN_ACK 0 1; > PAYLOAD 2 0; < PAYLOAD 3 0; > ACK 0 3" },
	{ "no OPEN follows a payload",
	  SENDING_TO_TESLA "< ACK 0 4; wait 5000; skip; send 1; > PAYLOAD 5 0" },
	{ "an OPEN with the last id keeps the connection", TESLA_SENT_3
	  "< OPEN 4 1; > OPEN_ACK 2 4; < PAYLOAD 5 0; > ACK 0 5; counter base-resets 0" },
	{ "an OPEN after a lost ACK repeats nothing",
	  TESLA_SENT_3 "wait 300; < OPEN 3 1; > OPEN_ACK 2 3; < PAYLOAD 4 0; >> ACK 0 4; got 3" },
	{ "a late copy of OPEN does not rewind",
	  TESLA_SENT "wait 300;" TESLA_OPENS "< PAYLOAD 3 0; > ACK 0 3; got 2" },
	{ "a late copy of OPEN and of the first payload repeat nothing",
	  TESLA_SENT_3 TESLA_OPENS "< PAYLOAD 2 0; >> ACK 0 4; got 3" },
	{ "a restarted peer starts anew, and that is counted",
	  TESLA_SENT_3 "wait 300;" TESLA_SENT "got 4; counter base-resets 1" },
	{ "even at once, if its payload differs",
	  TESLA_SENT_3 TESLA_OPENS "< PAYLOAD 2 0 77; > ACK 0 2; got 4" },
	{ "a restarted peer whose first payload is lost is not told that the rest arrived",
	  TESLA_SENT_3 "wait 300;" TESLA_OPENS "< PAYLOAD 3 0; < PAYLOAD 4 0; < PAYLOAD 5 0;"
		       "wait 50; < PAYLOAD 2 0; > ACK 0 2; got 4" },
	{ "a peer that only replays is answered in the end",
	  TESLA_SENT_3 "wait 300;" TESLA_OPENS "< PAYLOAD 4 0; < PAYLOAD 4 0; < PAYLOAD 4 0;"
		       ">> ACK 0 4; got 3" },
	{ "a restart fails what is in flight, and the next payload opens first",
	  IN_SENDING "< OPEN 7000 0; > OPEN_ACK 6 7000; error ECONNRESET; send 1; > OPEN 5 0" },
	{ "an OPEN that offers an extension resets nothing",
	  IN_SENDING "< OPEN 7000 0 8; > OPEN_ACK 2 7000; error 0; < PAYLOAD 101 0; > ACK 0 101" },
	{ "NACKs that fit nothing end in a reset",
	  SENDING_TO_TESLA "< NACK 0 900; wait 8000; skip; error ECONNRESET" },
	{ "a burst of duplicates gets one ACK, for the last good id",
	  TESLA_SENT_3 "< PAYLOAD 2 0; < PAYLOAD 3 0; < PAYLOAD 3 0; >> ACK 0 4; wait 100" },
	{ "and none if a new payload follows",
	  TESLA_SENT "< PAYLOAD 2 0; < PAYLOAD 3 0; > ACK 0 3; wait 100" },
	{ "NACK proves only the ids before its own",
	  SENDING_TO_TESLA "< NACK 0 3; acked 1; > PAYLOAD 3 0; > PAYLOAD 4 0" },
	{ "a NACK for each early payload causes one replay",
	  SENDING_TO_TESLA "< NACK 0 1; > PAYLOAD 2 0; > PAYLOAD 3 0; < NACK 0 1; < NACK 0 1" },
	{ "a gap gets one NACK however often the early payload comes",
	  TESLA_SENT "< PAYLOAD 4 0; > NACK 0 3; < PAYLOAD 4 0; wait 400; < PAYLOAD 4 0" },
	{ "a peer that is full is waited for",
	  SENDING_TO_TESLA "wait 7000; skip; < NACK_FULL 0 1; wait 7000; skip; < NACK_FULL 0 1;"
			   "wait 7000; skip; error 0" },
	{ "NACK_NOLINK needs no id",
	  SENDING_TO_TESLA "< ACK 0 2; < NACK_NOLINK 0 0; error ECONNRESET; < OPEN 99 1;"
			   "> OPEN_ACK 6 99" },
	{ "a connection that died unused is reopened for a new sender",
	  SENDING_TO_TESLA "< ACK 0 4; new-sender; send 2; > PAYLOAD 5 0; > PAYLOAD 6 0;"
			   "< NACK_NOLINK 0 0; < NACK_NOLINK 0 0; >> OPEN 4 0; took 100 101;"
			   "< OPEN_ACK 0 4; > PAYLOAD 5 0; > PAYLOAD 6 0; error 0" },
	{ "but not if a copy may have arrived",
	  SENDING_TO_TESLA "< ACK 0 4; new-sender; send 1; > PAYLOAD 5 0; >> PAYLOAD 5 0;"
			   "< NACK_NOLINK 0 0; error ECONNRESET" },
	{ "a peer that missed our OPEN_ACK gets another",
	  IN_HALF_OPEN IN_OPEN_SENT "< OPEN_ACK 101 1; > PAYLOAD 2 0; < NACK_NOLINK 0 2;"
				    "> OPEN_ACK 2 100; >> PAYLOAD 2 0; error 0" },
	{ "a peer that missed our CLOSE_ACK loses nothing",
	  IN_OPEN "< CLOSE 102 1; > CLOSE_ACK 0 102;" IN_OPEN_SENT "< OPEN_ACK 101 1;"
		  "> PAYLOAD 2 0; < CLOSE 102 1; > CLOSE_ACK 0 102; > PAYLOAD 2 0;"
		  "< NACK_NOLINK 0 2; >> OPEN 1 0; < OPEN_ACK 300 1; > PAYLOAD 2 0;"
		  "< PAYLOAD 300 0; > ACK 0 300; error 0" },
	{ "a late copy of CLOSE causes no OPEN, which would rewind a peer that has the payload",
	  IN_OPEN "< CLOSE 102 1; > CLOSE_ACK 0 102;" IN_OPEN_SENT "< OPEN_ACK 103 1;"
		  "> PAYLOAD 2 0; < CLOSE 102 1; > CLOSE_ACK 0 102; > PAYLOAD 2 0;"
		  ">> PAYLOAD 2 0; < ACK 0 2; acked 1; error 0" },
	{ "a refusal from the last connection does not stall this one",
	  IN_SENDING "< CLOSE 101 4; > CLOSE_ACK 0 101; send 1; > OPEN 4 0; < OPEN_ACK 102 4;"
		     "> PAYLOAD 5 0; < NACK_NOLINK 0 4; >> PAYLOAD 5 0; took 0 100; error 0" },
	{ "a late copy of CLOSE leaves the next connection alone",
	  IN_OPEN "< CLOSE 102 1; > CLOSE_ACK 0 102; < OPEN 102 0; > OPEN_ACK 2 102;"
		  "< CLOSE 102 1; > CLOSE_ACK 0 102; < PAYLOAD 103 0; > ACK 0 103" },
	{ "so does a CLOSE that crossed ours and was overtaken by OPEN",
	  IN_CLOSE_SENT "< OPEN 102 0; > OPEN_ACK 2 102; < CLOSE 102 1; > CLOSE_ACK 0 102;"
			"< PAYLOAD 103 0; > ACK 0 103; < CLOSE 102 1; > CLOSE_ACK 0 102;"
			"< PAYLOAD 104 0; > ACK 0 104" },
	{ "an OPEN_ACK that a payload has overtaken repeats nothing",
	  IN_CLOSE_SENT "wait 2000; skip; send 1; > OPEN 1 0; < PAYLOAD 102 0; > ACK 0 102;"
			"< PAYLOAD 103 0; > ACK 0 103; < OPEN_ACK 102 1; > PAYLOAD 2 0;"
			"< PAYLOAD 102 0; >> ACK 0 103; got 3" },
	{ "any CLOSE_ACK closes, and a second is dropped",
	  TESLA_SENT ">> CLOSE 2 2; < CLOSE_ACK 0 77; state none; < CLOSE_ACK 0 1" },
	{ "a CLOSE without ids closes, and ids then start afresh",
	  TESLA_SENT "< CLOSE 0 0; > CLOSE_ACK 0 0; state none;" TESLA_SENT "got 2" },
	{ "its ids acknowledge nothing, even if they fit",
	  SENDING_TO_TESLA "< CLOSE 2 4; > CLOSE_ACK 0 2; error ECONNRESET" },
	{ "ids that fit nothing are not waited for",
	  IN_SENDING "< CLOSE 0 0; > CLOSE_ACK 0 0; error ECONNRESET" },
	{ "it is no victim until it has had time to replay",
	  TESLA_SENT "wait 900; peer 10;" IN_HALF_OPEN "< PAYLOAD 101 0; > NACK_FULL 0 0;"
		     "wait 100; < PAYLOAD 101 0; peer 9; > CLOSE 2 2; skip" },
	{ "CLOSE_ACK may follow CLOSE_NACK",
	  IN_CLOSE_SENT "< CLOSE_NACK 105 2; < CLOSE_ACK 0 2; state none" },
	{ "draining is bounded for the closer",
	  IN_CLOSE_SENT "< CLOSE_NACK 105 2; wait 2000; state none" },
	{ "and for the other side",
	  IN_OPEN "< CLOSE 105 1; > NACK 0 102; >> CLOSE_ACK 0 105; took 2000 2001" },
	{ "an unused connection may be closed", IN_HALF_OPEN "< CLOSE 101 1; > CLOSE_ACK 0 101" },
	{ "our last ACK is repeated to restart its timer", SENDING_TO_TESLA
	  "< ACK 0 4; >> ACK 0 1; took 400 401; >> ACK 0 1; >> ACK 0 1; wait 5000" },
	{ "ids wrap", "< OPEN 0xfffffffe 0; > OPEN_ACK 2 0xfffffffe; < PAYLOAD 0xffffffff 0;"
		      "> ACK 0 0xffffffff; < PAYLOAD 1 0; > NACK 0 0; < PAYLOAD 0 0; > ACK 0 0;"
		      "< PAYLOAD 0xffffffff 0; >> ACK 0 0; < PAYLOAD 1 0; > ACK 0 1; got 3" },
};

int main(void)
{
	return scripts_run("quirks", quirks, ARRAY_SIZE(quirks));
}
