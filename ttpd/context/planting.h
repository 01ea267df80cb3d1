/* The control thread's side of a switch's trees. Each call returns once the worker has obeyed. */
#pragma once

#include "ttpd/context/tree.h"

struct daemon;
struct tables;

/* Call after the tables have changed: a switch has a hub, for as long as it has its id. */
void planting_follow(struct daemon *daemon, const struct tables *old);

/*
 * Copies the tree. One with the same service is left alone if it has the same generation, and else
 * replaced. -EOPNOTSUPP on an endpoint, -EINVAL, -ENOSPC past TREES_MAX, or -ENOMEM.
 */
int planting_add(struct daemon *daemon, const struct tree *tree);
/* Harmless if there is no such tree. Its members take it for broken. */
void planting_remove(struct daemon *daemon, uint16_t service);
