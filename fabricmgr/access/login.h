/*
 * Basic authentication. Clients send the password with every request and hashing it is slow by
 * design, so that happens on a thread, and a keyed digest of a good password is remembered.
 */
#pragma once

#include "fabricmgr/restconf/restconf.h"

struct login;

/* Returns 0, or a negative errno once it has logged the cause. */
int login_open(struct login **opened, struct event_base *base, const char *users_file);
/* Calls that still wait are left to restconf_free(). */
void login_close(struct login *login);

/* Ends the call, now or later. `source` is the client's address. */
void login_authenticate(struct login *login, struct restconf_call *call, const char *source,
			const char *authorization);
/* Whether credentials that were admitted before still hold. */
bool login_holds(struct login *login, const char *authorization);
