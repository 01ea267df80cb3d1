/* The thread that runs a data path. Only it touches that, so nothing there needs a lock. */
#pragma once

#include "ttpd/datapath.h"

struct worker;

/* The tables are borrowed until others are installed. */
int worker_start(struct worker **started, const struct tables *tables, uint64_t seed);
/* Stops the thread. Endpoint, NICs and tables stay with those who made them. */
void worker_stop(struct worker *worker);
void worker_free(struct worker *worker);

/* Runs the function on the worker between two turns, and waits for it. It must not block. */
void worker_call(struct worker *worker, void (*function)(struct datapath *, void *),
		 void *argument);

/* For endpoint_create(). */
struct wire *worker_wire(struct worker *worker);
/* An eventfd that counts up when ports have news, or questions for the kernel wait. */
int worker_news_fd(const struct worker *worker);
