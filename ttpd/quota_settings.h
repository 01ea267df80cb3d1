/* The settings "quotas" and "reserved-services". */
#pragma once

#include "common/json.h"
#include "ttpd/session/quotas.h"

void quotas_init(struct quotas *quotas);
/* Changes what the file names. */
void quotas_read(struct quotas *quotas, struct json_object *file, struct json_error *error);
/* NAME=N, from the command line. */
void quotas_set(struct quotas *quotas, const char *text, struct json_error *error);
