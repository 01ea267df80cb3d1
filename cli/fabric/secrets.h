/* How the encryption of a pod, or the authentication of links, is shown. */
#pragma once

#include "cli/fabric/manager.h"

/* "on, key 3, 12m old". `keys` is the state's container, or NULL. Valid until the next call. */
const char *secrets_summary(struct json_object *keys);
