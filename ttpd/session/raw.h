/*
 * Raw endpoints: each message is one payload of base TTP. The wire has no services, so on each
 * channel one application listens, and one at a time sends to a given peer.
 */
#pragma once

#include "ttpd/session/app.h"
#include "ttpd/session/session.h"

extern const struct flow_ops raw_flow_ops;

void raw_init(struct sessions *sessions);
/* `channels` is a mask. Returns 0, -EINVAL or -EADDRINUSE. */
int raw_listen(struct sessions *sessions, struct app *app, uint32_t channels);
void raw_unlisten(struct sessions *sessions, const struct app *app);
void raw_retry(struct sessions *sessions);
void raw_fail_all(struct sessions *sessions, int error);
