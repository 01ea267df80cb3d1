/* Reads text files as people save them, and replaces files durably. */
#pragma once

#include <stddef.h>

#include "common/json.h"

/*
 * Reads a file or pipe of at most `limit` bytes as UTF-8 with \n line ends and no BOM, whether it
 * was saved so or as UTF-16, UTF-32, or with CRLF or CR. The caller frees the NUL-terminated text.
 * Returns 0 or a negative errno; the error does not repeat the path.
 */
int text_read_file(const char *path, size_t limit, char **text, struct json_error *error);
/* The same for bytes in memory. */
int text_decode(const void *bytes, size_t length, char **text, struct json_error *error);
/* The number of the line that holds text[offset], from 1. */
unsigned text_line(const char *text, size_t offset);

/* Replaces a file whole and durably, or not at all. Returns 0 or a negative errno. */
int file_write_atomic(const char *path, const void *bytes, size_t length, unsigned mode);
/* Removes what such writes have left behind when their process died, or their disk failed. */
void file_remove_drafts(const char *directory);
