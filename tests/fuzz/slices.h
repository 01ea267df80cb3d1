#pragma once

/* The slice that the manager would cut for a node. The fabric has ' for ". The caller frees it. */
char *slice_for(const char *fabric, const char *node);
