/* How a link's state is shown. */
#pragma once

#include "cli/output.h"

enum color link_color(const char *state);
