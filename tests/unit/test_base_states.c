/* Each cell of the state table, seen from the wire. */
#include "common/util.h"
#include "tests/unit/base_script.h"

#define IGNORES(frames, state) frames "; state " state "; error 0"
#define DATA_ANSWERS	       "< ACK 0 1; < NACK 0 2; < NACK_FULL 0 0; < NACK_NOLINK 0 2"
#define OPEN_ANSWERS	       "< OPEN_ACK 500 1; < OPEN_NACK 0 1"
#define CLOSE_ANSWERS	       "< CLOSE_ACK 0 2; < CLOSE_NACK 105 2"

static const struct script cells[] = {
	{ "closed: the user opens", IN_OPEN_SENT "state open-sent" },
	{ "closed: OPEN finds room", IN_HALF_OPEN "state half-open; counter connections-opened 0" },
	{ "closed: CLOSE is answered", "< CLOSE 7 8; > CLOSE_ACK 0 7; state none" },
	{ "closed: PAYLOAD has no link", "< PAYLOAD 7 0; > NACK_NOLINK 0 7; got 0; state none" },
	{ "closed: answers are dropped",
	  IGNORES(OPEN_ANSWERS ";" CLOSE_ANSWERS ";" DATA_ANSWERS,
		  "none") "; counter dropped-unexpected-in-state 8" },

	{ "open-sent: the user's payloads are held", IN_OPEN_SENT "send 5; wait 40" },
	{ "open-sent: OPEN is repeated, ever more slowly",
	  IN_OPEN_SENT ">> OPEN 1 0; took 50 63; >> OPEN 1 0; took 100 125; >> OPEN 1 0;"
		       "took 200 250" },
	{ "open-sent: silence fails the user",
	  IN_OPEN_SENT "wait 7999; error 0; wait 1; error EHOSTDOWN; state none; skip; wait 5000" },
	{ "open-sent: a crossing OPEN is answered, and opens nothing",
	  IN_OPEN_SENT "< OPEN 100 0; > OPEN_ACK 2 100; state open-sent; < OPEN_ACK 101 1;"
		       "> PAYLOAD 2 0" },
	{ "open-sent: OPEN_ACK opens", IN_OPEN_SENT
	  "< OPEN_ACK 101 1; > PAYLOAD 2 0; state open; < PAYLOAD 101 0; > ACK 0 101" },
	{ "open-sent: answers to another OPEN are dropped",
	  IN_OPEN_SENT IGNORES("< OPEN_ACK 101 77; < OPEN_NACK 0 77", "open-sent") },
	{ "open-sent: OPEN_NACK closes, and it tries again",
	  IN_OPEN_SENT "< OPEN_NACK 0 1; state closed; >> OPEN 1 0; < OPEN_ACK 101 1;"
		       "> PAYLOAD 2 0; error 0" },
	{ "open-sent: OPEN_NACK does not put off the deadline",
	  IN_OPEN_SENT "wait 7000; skip; < OPEN_NACK 0 1; wait 1000; error ECONNREFUSED; skip" },
	{ "open-sent: CLOSE closes, and it tries again",
	  IN_OPEN_SENT "< CLOSE 7 8; > CLOSE_ACK 0 7; state closed; >> OPEN 1 0" },
	{ "open-sent: PAYLOAD has no link",
	  IN_OPEN_SENT "< PAYLOAD 7 0; > NACK_NOLINK 0 7; got 0" },
	{ "open-sent: other answers are dropped",
	  IN_OPEN_SENT IGNORES(CLOSE_ANSWERS ";" DATA_ANSWERS, "open-sent") },

	{ "open: the user opens before it sends",
	  IN_OPEN "send 1; > OPEN 1 0; >> OPEN 1 0; state open; < OPEN_ACK 101 1; > PAYLOAD 2 0" },
	{ "open: the window slides and grows",
	  IN_SENDING "send 9; > PAYLOAD 5 0; < ACK 0 2; > PAYLOAD 6 0; > PAYLOAD 7 0; acked 1" },
	{ "open: a full port delays payloads and loses none",
	  IN_SENDING "port full; send 1; < ACK 0 4; port ready; > PAYLOAD 5 0" },
	{ "open: an idle connection closes", IN_CLOSE_SENT "took 10000 10001; state close-sent" },
	{ "open: an unused one leaves without a word, and can still be used",
	  IN_HALF_OPEN "wait 600000; state none; < PAYLOAD 101 0; > ACK 0 101; got 1" },
	{ "open: a timeout replays the oldest, ever more slowly",
	  IN_SENDING ">> PAYLOAD 2 0; took 10 13; window 1; >> PAYLOAD 2 0; took 20 25;"
		     ">> PAYLOAD 2 0; took 40 50; < ACK 0 2; > PAYLOAD 3 0; > PAYLOAD 4 0" },
	{ "open: silence fails the user",
	  IN_SENDING "wait 7999; skip; error 0; wait 1; > CLOSE 2 100; error EHOSTDOWN" },
	{ "open: OPEN is answered", IN_HALF_OPEN IN_HALF_OPEN "< PAYLOAD 101 0; > ACK 0 101" },
	{ "open: answers to OPEN and CLOSE are dropped",
	  IN_SENDING IGNORES(OPEN_ANSWERS ";" CLOSE_ANSWERS, "open") "; < PAYLOAD 101 0;"
								     "> ACK 0 101" },
	{ "open: CLOSE when drained",
	  IN_OPEN "< CLOSE 102 1; > CLOSE_ACK 0 102; state none; < PAYLOAD 102 0;"
		  "> NACK_NOLINK 0 102" },
	{ "open: CLOSE acknowledges what it covers",
	  IN_SENDING "< CLOSE 101 4; > CLOSE_ACK 0 101; acked 3; error 0; state none" },
	{ "open: CLOSE when not drained", IN_CLOSE_RECD "state close-received" },
	{ "open: CLOSE waits for the closer's own payloads",
	  IN_OPEN "< CLOSE 103 1; > NACK 0 102; < PAYLOAD 102 0; > ACK 0 102; > CLOSE_ACK 0 103;"
		  "got 2; state none" },
	{ "open: the expected PAYLOAD", IN_OPEN "got 1; state open; counter connections-opened 1" },
	{ "open: an older PAYLOAD",
	  IN_OPEN "< PAYLOAD 101 0; >> ACK 0 101; took 0 5; got 1; counter dropped-duplicate 1" },
	{ "open: a newer PAYLOAD",
	  IN_OPEN "< PAYLOAD 103 0; > NACK 0 102; < PAYLOAD 104 0; < PAYLOAD 102 0; > ACK 0 102;"
		  "< PAYLOAD 104 0; > NACK 0 103; got 2; counter dropped-out-of-order 3" },
	{ "open: a PAYLOAD with no room",
	  IN_OPEN "reader full; < PAYLOAD 102 0; > NACK_FULL 0 0; < PAYLOAD 103 0;"
		  "< PAYLOAD 102 0; > NACK_FULL 0 0; reader ready; < PAYLOAD 102 0; > ACK 0 102;"
		  "got 2; counter dropped-receiver-full 2" },
	{ "open: ACK frees", IN_SENDING "< ACK 0 2; acked 1; < ACK 0 4; acked 3; wait 300" },
	{ "open: an ACK for what was not sent is dropped", IN_SENDING "< ACK 0 5; acked 0" },
	{ "open: NACK replays, with a smaller window", IN_SENDING
	  "< NACK 0 2; > PAYLOAD 2 0; > PAYLOAD 3 0; window 2; counter frames-replayed 2" },
	{ "open: NACK_FULL replays after a pause",
	  IN_SENDING "< NACK_FULL 0 0; < NACK_FULL 0 0; >> PAYLOAD 2 0; took 0 1; window 1" },
	{ "open: NACK_NOLINK kills the connection",
	  IN_SENDING "< ACK 0 2; < NACK_NOLINK 0 3; error ECONNRESET; state none; send 1;"
		     "> OPEN 5 0" },
	{ "open: NACK_NOLINK kills a new one too, and nothing is replayed",
	  IN_SENDING "< NACK_NOLINK 0 2; >> CLOSE 2 100; took 2000 2001; error ECONNRESET" },
	{ "open: unless the peer turns out to be closing",
	  IN_SENDING "< NACK_NOLINK 0 2; < CLOSE 101 1; > CLOSE_NACK 4 101;" REPLAYED "error 0" },
	{ "open: or to be opening",
	  IN_SENDING "< NACK_NOLINK 0 2; wait 500;" IN_HALF_OPEN REPLAYED "error 0" },

	{ "close-sent: the user's payloads wait for a new connection",
	  IN_CLOSE_SENT "send 1; < CLOSE_ACK 0 2; > OPEN 2 0; < OPEN_ACK 7 2; > PAYLOAD 3 0" },
	{ "close-sent: CLOSE is repeated, but not for ever",
	  IN_CLOSE_SENT ">> CLOSE 2 101; wait 2000; skip; state none; wait 20000" },
	{ "close-sent: OPEN is answered, and its connection lives",
	  IN_CLOSE_SENT "< OPEN 5000 0; > OPEN_ACK 2 5000; wait 3000; < PAYLOAD 5001 0;"
			"> ACK 0 5001; got 2" },
	{ "close-sent: CLOSE when drained",
	  IN_CLOSE_SENT "< CLOSE 102 1; > CLOSE_ACK 0 102; state none" },
	{ "close-sent: CLOSE when not drained",
	  IN_CLOSE_SENT "< CLOSE 103 2; > NACK 0 102; >> CLOSE 2 101; < PAYLOAD 102 0;"
			"> ACK 0 102; > CLOSE_ACK 0 103; state none" },
	{ "close-sent: CLOSE_ACK closes", IN_CLOSE_SENT "< CLOSE_ACK 0 2; state none; wait 9000" },
	{ "close-sent: CLOSE_NACK holds CLOSE back until the final id has come",
	  IN_CLOSE_SENT "< CLOSE_NACK 103 2; wait 900; < PAYLOAD 102 0; > ACK 0 102;"
			"< PAYLOAD 104 0; > NACK_NOLINK 0 104; < PAYLOAD 103 0; > ACK 0 103;"
			"> CLOSE 2 103; got 3" },
	{ "close-sent: a new PAYLOAD is refused until CLOSE is answered",
	  IN_CLOSE_SENT "< PAYLOAD 102 0; > NACK 0 102; < PAYLOAD 101 0; >> ACK 0 101; got 1" },
	{ "close-sent: other answers are dropped",
	  IN_CLOSE_SENT IGNORES(OPEN_ANSWERS ";" DATA_ANSWERS, "close-sent") },

	{ "close-received: new payloads wait for a new connection",
	  IN_CLOSE_RECD "send 1; < ACK 0 4; > CLOSE_ACK 0 101; > OPEN 4 0; < OPEN_ACK 102 4;"
			"> PAYLOAD 5 0; error 0" },
	{ "close-received: a timeout replays", IN_CLOSE_RECD ">> PAYLOAD 2 0" },
	{ "close-received: it closes once drained",
	  IN_CLOSE_RECD "< ACK 0 3; < ACK 0 4; > CLOSE_ACK 0 101; state none; acked 3; error 0" },
	{ "close-received: OPEN is answered",
	  IN_CLOSE_RECD "< OPEN 100 0; > OPEN_ACK 2 100; state close-received" },
	{ "close-received: CLOSE when drained",
	  IN_CLOSE_RECD "< CLOSE 101 4; > CLOSE_ACK 0 101; state none; error 0" },
	{ "close-received: CLOSE when not drained",
	  IN_CLOSE_RECD "< CLOSE 101 3; > CLOSE_NACK 4 101; > PAYLOAD 4 0; acked 2" },
	{ "close-received: CLOSE_ACK closes",
	  IN_CLOSE_RECD "< CLOSE_ACK 0 0; state none; error ECONNRESET" },
	{ "close-received: CLOSE_NACK does not move the closer's end",
	  IN_CLOSE_RECD "< CLOSE_NACK 105 0; < PAYLOAD 101 0; > NACK_NOLINK 0 101; got 0" },
	{ "close-received: NACK replays", IN_CLOSE_RECD "< NACK 0 4; > PAYLOAD 4 0" },
	{ "close-received: NACK_FULL replays",
	  IN_CLOSE_RECD "< NACK_FULL 0 0; >> PAYLOAD 2 0; took 0 1" },
	{ "close-received: NACK_NOLINK and answers to OPEN change nothing",
	  IN_CLOSE_RECD IGNORES("< NACK_NOLINK 0 5;" OPEN_ANSWERS, "close-received") },
};

#define VICTIM	 IN_OPEN "wait 100; peer 10;" IN_HALF_OPEN "< PAYLOAD 101 0;"
#define EVICTING VICTIM "peer 9; > CLOSE 2 101; peer 10; > NACK_FULL 0 0; peer 9;"
#define EVICTED	 EVICTING "wait 250; skip; state none;"

static const struct script victims[] = {
	{ "an OPEN evicts nobody", IN_OPEN "wait 500; peer 10;" IN_HALF_OPEN "peer 9; state open" },
	{ "a connection in use is no victim",
	  IN_OPEN "wait 99; peer 10;" IN_HALF_OPEN "< PAYLOAD 101 0; > NACK_FULL 0 0" },
	{ "the victim's place goes to the newcomer",
	  EVICTING "busy; < CLOSE_ACK 0 2; peer 10; < PAYLOAD 101 0; > ACK 0 101;"
		   "counter connections-evicted 1" },
	{ "a victim that does not answer is gone in 250 ms",
	  EVICTED "peer 10; < PAYLOAD 101 0; > ACK 0 101" },
	{ "its replay is not delivered twice", EVICTED "< PAYLOAD 101 0; >> ACK 0 101; got 1" },
	{ "nor after it has opened again",
	  EVICTED IN_HALF_OPEN "< PAYLOAD 101 0; >> ACK 0 101; got 1" },
	{ "but other content with that id is new",
	  EVICTED IN_HALF_OPEN "< PAYLOAD 101 0 7; > ACK 0 101; got 2" },
	{ "and so is the same after a late CLOSE_ACK", EVICTED "< CLOSE_ACK 0 2;" IN_OPEN "got 2" },
	{ "a peer that may have restarted gets no CLOSE, which would acknowledge its new payload",
	  IN_OPEN "wait 200;" IN_HALF_OPEN "wait 100; peer 10;" IN_OPEN "< CLOSE 102 1;"
		  "> CLOSE_ACK 0 102; peer 9; < PAYLOAD 101 0 7; > ACK 0 101; got 2" },
	{ "nor when it is idle",
	  IN_OPEN "wait 200;" IN_HALF_OPEN "wait 20000; state none; < PAYLOAD 101 0 7;"
		  "> ACK 0 101; got 2" },
	{ "its next payload resumes the connection",
	  EVICTED "< PAYLOAD 102 0; > ACK 0 102; got 2" },
	{ "it is forgotten after two minutes",
	  EVICTED "wait 120000; < PAYLOAD 102 0; > NACK_NOLINK 0 102" },
	{ "a peer that nobody listens to gives way, and keeps its data",
	  "reader full;" IN_HALF_OPEN "< PAYLOAD 101 0; > NACK_FULL 0 0; reader ready;"
	  "peer 10;" IN_OPEN "< CLOSE 102 1; > CLOSE_ACK 0 102; peer 9; state none;"
	  "< PAYLOAD 101 0; > ACK 0 101" },
	{ "a sender whose peer is full gives way, and goes on later", IN_SENDING
	  "< NACK_FULL 0 0; peer 10;" IN_OPEN "< CLOSE 102 1; > CLOSE_ACK 0 102; peer 9;"
	  "state half-open; >> PAYLOAD 2 0; send 1; < ACK 0 4; > PAYLOAD 5 0; state open" },
	{ "our own connection waits for a place",
	  IN_OPEN "wait 100; peer 10;" IN_OPEN_SENT "< OPEN_ACK 5 1; peer 9; > CLOSE 2 101;"
		  "< CLOSE_ACK 0 2; peer 10; >> PAYLOAD 2 0; took 0 1" },
};

static const struct script paths[] = {
	{ "OPEN tries each path, and payloads keep to the one that answered",
	  "paths 0x15;" IN_OPEN_SENT "path 2; >> OPEN 1 0; path 4; >> OPEN 1 0; path 2;"
	  "< OPEN_ACK 101 1; > PAYLOAD 2 0; >> PAYLOAD 2 0" },
	{ "answers go back the way their frame came",
	  "paths 3;" IN_SENDING "path 1; < PAYLOAD 101 0; > ACK 0 101; path 0; >> PAYLOAD 2 0" },
	{ "a silent path is left",
	  "paths 3;" IN_SENDING ">> PAYLOAD 2 0; >> PAYLOAD 2 0; path 1; >> PAYLOAD 2 0;"
	  "< ACK 0 2; > PAYLOAD 3 0; > PAYLOAD 4 0" },
	{ "a lost port is left at once", IN_SENDING "paths 2; path 1;" REPLAYED },
	{ "a short loss of all routes is ridden out", IN_SENDING
	  "route EHOSTUNREACH; wait 3000; route 0; >> PAYLOAD 2 0; took 0 125; error 0" },
	{ "a long one is named", IN_SENDING "route EHOSTUNREACH; wait 8000; error EHOSTUNREACH" },
	{ "a peer that leaves the pod fails at once",
	  IN_SENDING "route EACCES; error EACCES; state none" },
};

int main(void)
{
	return scripts_run("state table", cells, ARRAY_SIZE(cells)) +
	       scripts_run("victims", victims, ARRAY_SIZE(victims)) +
	       scripts_run("paths", paths, ARRAY_SIZE(paths));
}
