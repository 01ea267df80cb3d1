/* The control thread's part in the quotas. */
#pragma once

#include "ttpd/settings.h"

void usage_configure(const struct settings *settings);
/* The answer to the request "quotas". */
struct json_object *usage_report(const struct settings *settings);
