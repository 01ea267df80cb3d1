/* Base TTP frames to and from one device on raw Ethernet, with a record of both directions. */
#pragma once

#include <pcap/pcap.h>
#include <stdbool.h>
#include <stdint.h>

struct tap_frame {
	uint8_t opcode;
	uint32_t tx, rx;
	uint32_t length;
	uint64_t digest;  /* of a received payload */
	const char *flaw; /* how a received frame breaks the format, or NULL */
};

struct tap {
	const char *port;
	uint32_t id, peer;
	uint8_t vc;
	pcap_t *pcap;
	pcap_dumper_t *record;
	bool broken; /* the port or the record has failed, and that was reported */
};

/* These report their own errors. The first four fields must be set. */
bool tap_open(struct tap *tap);
void tap_close(struct tap *tap);
/* Ends the present record, and starts another unless `path` is NULL. */
bool tap_record(struct tap *tap, const char *path);

/* A payload's content follows from its id. */
void tap_send(struct tap *tap, const struct tap_frame *frame);
/* The device's next frame for us, or false at the deadline or on a signal. */
bool tap_receive(struct tap *tap, struct tap_frame *frame, uint64_t deadline);

const char *tap_opcode_name(unsigned opcode);
