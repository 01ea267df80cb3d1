/* Stamps a cable's hellos and probes, and decides which of the neighbour's may be believed. */
#pragma once

#include "ttpd/port/ports.h"

static inline bool vetting_stamps(const struct ports *ports)
{
	return ports->tables->link_keys.send;
}

/* For a frame that was encoded with room for it. */
void vetting_stamp(struct ports *ports, struct port *port, uint8_t *bytes);

/* For a decoded hello. One that is refused is counted, and is no more than the port's `claim`. */
bool vetting_admits_hello(struct ports *ports, struct port *port, struct hello *hello,
			  const uint8_t *bytes);

enum probe_standing {
	PROBE_REFUSED,
	PROBE_OVERTAKEN, /* genuine and recent, but perhaps not for the first time */
	PROBE_NEW,
};

/* For a probe with a good CRC. */
enum probe_standing vetting_judge_probe(struct ports *ports, struct port *port,
					const struct link_probe *probe, const uint8_t *bytes);
