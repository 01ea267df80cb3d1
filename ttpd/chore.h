/*
 * Work that may block, on a thread of its own, so that the event loop goes on. It has the control
 * thread's capabilities: a transceiver's memory takes one to read, and so may the state directory.
 */
#pragma once

#include <event2/event.h>

struct chore;

/* `done` is then called from the event loop, and must call chore_finish(). NULL on failure. */
struct chore *chore_start(struct event_base *events, void (*work)(void *context),
			  void (*done)(void *context), void *context);
/* Frees it, after waiting for the work if that is not over. Harmless for NULL. */
void chore_finish(struct chore *chore);
