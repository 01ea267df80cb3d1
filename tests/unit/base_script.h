/*
 * Dialogues with one transport, whose table has a single place. Steps are separated by ";":
 *
 *	< OPCODE TX RX [SERIAL]   a frame arrives; the serial picks a payload's content,
 *	                          or is the length of an OPEN's offer
 *	> OPCODE TX RX            the next frame was sent by now
 *	>> OPCODE TX RX           the next frame is sent within 12 s; time runs until then
 *	wait MS, took MIN MAX     time runs; the last ">>" took that many milliseconds
 *	skip                      forgets the frames sent so far
 *	send N, busy, new-sender  the user queues payloads; is refused; is another application
 *	reader full|ready, port full|ready, route ERRNO, paths MASK
 *	peer ID, vc N, path N     set the other side, for both directions
 *	state NAME, got N, acked N, error ERRNO, window N, counter NAME N
 *
 * A frame that the script does not expect fails it.
 */
#pragma once

#include <stddef.h>

struct script {
	const char *name, *steps;
};

/* Runs each as a test of its own, and returns how many failed. */
int scripts_run(const char *group, const struct script *scripts, size_t count);

/* Ways into each state. Our payloads start at 2, and the peer's at 101. */
#define IN_OPEN_SENT  "send 1; > OPEN 1 0;"
#define IN_HALF_OPEN  "< OPEN 100 0; > OPEN_ACK 2 100;"
#define IN_OPEN	      IN_HALF_OPEN "< PAYLOAD 101 0; > ACK 0 101;"
#define IN_CLOSE_SENT IN_OPEN ">> CLOSE 2 101;"
/* With the payloads 2, 3 and 4 in flight. */
#define SENDING_TO(first)                                                           \
	"send 3; > OPEN 1 0; < OPEN_ACK " first " 1; > PAYLOAD 2 0; > PAYLOAD 3 0;" \
	"> PAYLOAD 4 0;"
#define IN_SENDING    SENDING_TO("101")
#define REPLAYED      "> PAYLOAD 2 0; > PAYLOAD 3 0; > PAYLOAD 4 0;"
#define IN_CLOSE_RECD IN_SENDING "< CLOSE 101 1; > CLOSE_NACK 4 101;" REPLAYED
