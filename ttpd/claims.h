/* Local programs' claims on contexts. Each is a socket, on which the program is told its offers. */
#pragma once

#include "common/library.h"
#include "ttpd/daemon.h"

/* NULL on failure. */
struct claims *claims_create(struct daemon *daemon);
void claims_destroy(struct claims *claims);

/* Answers a LIBRARY_CLAIM, also to refuse it, and owns the socket from here on. */
void claims_add(struct claims *claims, int socket, const struct library_request *request);

/* Takes the manager's table "offers". */
void claims_take_offers(struct claims *claims, struct json_object *offers,
			struct json_error *error);
/* Adds the whole table "claims" to a message. */
void claims_report(struct claims *claims, struct json_object *message);
/* Call it when tables or ports have changed. If the node has left its pod, all claims end. */
void claims_review(struct claims *claims, bool left_pod);
