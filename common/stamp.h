/* Tells cheaply whether a file has changed. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

#include "common/util.h"

/* Differs once the file is written, replaced, or given other permissions. 0 if it is missing. */
static inline uint64_t file_stamp(const char *path)
{
	struct stat status;

	if (stat(path, &status))
		return 0;
	uint64_t changed = (uint64_t)status.st_ctim.tv_sec * SEC + (uint64_t)status.st_ctim.tv_nsec;

	return mix64(mix64(mix64(status.st_ino) + (uint64_t)status.st_size) + changed) | 1;
}
