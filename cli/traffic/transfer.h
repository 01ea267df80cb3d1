/*
 * What `send` and `recv` share. A transfer is NOTE_FILE, NOTE_ACCEPT, any number of NOTE_DATA,
 * NOTE_END and NOTE_DONE. Without the last two it has failed, whatever else has arrived.
 */
#pragma once

#include "cli/traffic/peer.h"
#include "cli/traffic/sink.h"

#define TRANSFER_CHUNK ((size_t)256 * KIB)

/* Reads the options of either command. Returns the exit status. */
int transfer_read_options(const struct cli *cli, struct ttp_address *address);
/* Has a signal that ends the process first clear the terminal's line, and the sink if any. */
void transfer_catch_signals(struct sink *sink);
/* Lets a pipe hold a whole chunk. Harmless for anything else. */
void transfer_widen_pipe(int fd);
