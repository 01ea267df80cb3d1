/* The results of link tests and trainings in the YANG model's leaves. */
#pragma once

#include "fabricmgr/link_test/result.h"
#include "fabricmgr/manager.h"

/* The container for the direction that leaves end 0 or 1, with the leaves of `frame-errors`. */
struct lyd_node *test_output_direction(struct lyd_node *parent, int side,
				       const struct test_result *result);
/* The leaves NAME, NAME-lower and NAME-upper. */
void test_output_rate(struct lyd_node *parent, const char *name, struct error_rate rate);
/* Adds `training` to a link's entry in the state, if both ends report one. */
void test_output_training(const struct manager *manager, const struct fabric_link *link,
			  struct lyd_node *entry);
