/*
 * The lead judges links in meetings, for which it halts the other workers. It first moves their
 * counts to its own ports, which so stand for the whole node, and last gives them its findings.
 * An epoch therefore ends at one moment for all, and a link's loss is counted as exactly as by one
 * worker.
 */
#pragma once

#include "ttpd/datapath.h"

/* They nest. Both do nothing on any data path but a lead's. */
void meeting_begin(struct datapath *datapath);
void meeting_end(struct datapath *datapath);

/* Holds one if this turn will look at counts outside a review. */
void meeting_if_due(struct datapath *lead);
/* Has the other workers work their paths out again. */
void meeting_routes_changed(struct datapath *datapath);

/* In a meeting. Before new tables: serves the frames that were sorted by the old ones. */
void meeting_empty_post(struct datapath *lead);
/* Once the lead has them: gives them, and a part of its endpoint, to the others. */
void meeting_install(struct datapath *lead);

/* The frames that this host has dropped on their way from the port to any of its workers. */
uint64_t meeting_overruns(struct datapath *datapath, unsigned port);
/* The frames that have come from the port's cable to any worker: flit frames, not those inside. */
uint64_t meeting_arrivals(struct datapath *datapath, unsigned port);
