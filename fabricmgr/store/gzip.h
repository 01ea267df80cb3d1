/* Texts are stored as gzip: a history then takes a tenth of the room, and each has a checksum. */
#pragma once

#include <stddef.h>

/* The caller frees the result. NULL if out of memory. */
void *gzip_pack(const char *text, size_t *packed_length);
/* Returns 0, -ENOMEM, or -EBADMSG if the bytes are damaged. The caller frees the text. */
int gzip_unpack(const void *packed, size_t packed_length, char **text);
