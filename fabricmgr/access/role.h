/* What each role may do. A role is a tls_kind. Each returns NULL, or the reason to refuse. */
#pragma once

#include <libyang/libyang.h>

const char *role_refuse_edit(int role);
/* Judges the difference between the trees, whatever path and method led to it. */
const char *role_refuse_change(int role, const struct lyd_node *running,
			       const struct lyd_node *candidate);
const char *role_refuse_operation(int role, const struct lysc_node *operation);
