/* Why a request is refused. */
#pragma once

#include <stdarg.h>

#include "fabricmgr/restconf/restconf.h"

struct fault {
	enum restconf_error error;
	char path[512]; /* an instance identifier, or empty */
	char message[1024];
};

/* Each of these returns -EINVAL, for the caller to pass on. */
int fault_set(struct fault *fault, enum restconf_error error, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
int fault_vset(struct fault *fault, enum restconf_error error, const char *format, va_list args)
	__attribute__((format(printf, 3, 0)));
int fault_no_memory(struct fault *fault);
/* Takes libyang's first stored error, and clears them all. */
int fault_from_yang(struct fault *fault, const struct ly_ctx *yang);
/* Adds the node's path to a fault that is set. */
int fault_at(struct fault *fault, const struct lyd_node *node);
/* The same for a path that is text already. NULL, or one that is too long, is left out. */
void fault_set_path(struct fault *fault, const char *path);
