/* The file of secrets for nodes that have no manager. docs/encryption.md has the format. */
#pragma once

#include "common/json.h"
#include "common/keyring.h"

#define KEY_FILE_VERSION 1

/* Returns 0 or a negative errno. The error holds neither the path nor a secret. */
int key_file_read(struct keyring *ring, const char *path, struct json_error *error);
/* The same for its text, whoever may read that. */
int key_file_parse(struct keyring *ring, const char *text, struct json_error *error);
/* Replaces the file whole, for its owner alone to read. Returns 0 or a negative errno. */
int key_file_write(const struct keyring *ring, const char *path);
