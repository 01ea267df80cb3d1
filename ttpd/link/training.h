/* The record of a link's last training, in each direction. It decides nothing. */
#pragma once

#include "ttpd/link/link_probe.h"

/* A training that needs more probes than these is reported by them. */
#define TRAINING_RECORDED 1024

struct training {
	uint32_t serial; /* grows when either direction begins anew */
	uint16_t sent, length;

	/* The neighbour's. It numbers its probes from 1, so the highest tells how many it sent. */
	uint32_t instance;
	uint8_t session;
	uint16_t highest;
	uint16_t damaged_since; /* the last intact one */
	struct arrivals arrivals;
};

void training_begin(struct training *training);
/* Returns whether the next full probe is on the record, and counts it. */
bool training_send(struct training *training, uint16_t length);

/* Call for each of the neighbour's bulletins. */
void training_follow(struct training *training, uint32_t instance, uint8_t session);
void training_hear_intact(struct training *training, const struct link_probe *probe);
/* For a probe with a wrong CRC. */
void training_hear_damaged(struct training *training, const struct link_probe *probe,
			   const uint8_t *bytes, uint32_t length);

/* How many the neighbour has sent, at least. */
static inline uint32_t training_expected(const struct training *training)
{
	return (uint32_t)training->highest + training->damaged_since;
}
