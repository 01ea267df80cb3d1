/* Edits of the pods in a draft of the configuration. */
#pragma once

#include "fabricmgr/change.h"

/*
 * Each makes change->tree from the input of the operation of its name. They return 0, or with
 * change->error set: -ENOENT, -EEXIST, -EBUSY (a node is in another pod), -EINVAL or -ENOMEM.
 */
int pod_create(struct manager *manager, struct change *change, const struct lyd_node *input);
int pod_delete(struct manager *manager, struct change *change, const struct lyd_node *input);
int pod_add(struct manager *manager, struct change *change, const struct lyd_node *input);
int pod_move(struct manager *manager, struct change *change, const struct lyd_node *input);
int pod_encrypt(struct manager *manager, struct change *change, const struct lyd_node *input);
int pod_remove(struct manager *manager, struct change *change, const struct lyd_node *input);

/*
 * Puts the running pods that have an owner, and their members, back into change->tree. Other owned
 * pods in it are dropped, unless `allow_new`.
 */
int pods_keep_owned(const struct manager *manager, struct change *change, bool allow_new);
