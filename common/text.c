#include "common/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <iconv.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/util.h"

#define DRAFT_SUFFIX  ".draft-XXXXXX"
#define DRAFT_PATTERN "*.draft-??????"

unsigned text_line(const char *text, size_t offset)
{
	unsigned line = 1;

	for (size_t i = 0; i < offset; i++)
		line += text[i] == '\n';
	return line;
}

/* Without a BOM, the zero bytes of the first character tell: our formats all start in ASCII. */
static const char *encoding_of(const uint8_t *bytes, size_t length)
{
	if (length >= 4 && !bytes[0] && !bytes[1])
		return "UTF-32BE";
	if (length >= 4 && !bytes[2] && !bytes[3])
		return "UTF-32LE";
	if (length >= 2 && (!bytes[0] || (bytes[0] == 0xfe && bytes[1] == 0xff)))
		return "UTF-16BE";
	if (length >= 2 && (!bytes[1] || (bytes[0] == 0xff && bytes[1] == 0xfe)))
		return "UTF-16LE";
	return "UTF-8";
}

static void tidy(char *text)
{
	const char *from = text;

	while (!strncmp(from, "\ufeff", 3))
		from += 3;
	for (; *from; from++)
		if (*from != '\r')
			*text++ = *from;
		else if (from[1] != '\n')
			*text++ = '\n';
	*text = '\0';
}

static int convert(const void *bytes, size_t length, char *text, size_t room,
		   struct json_error *error)
{
	const char *encoding = encoding_of(bytes, length);
	iconv_t converter = iconv_open("UTF-8", encoding);
	char *in = (char *)bytes, *out = text;

	if ((intptr_t)converter == -1)
		return json_fail(error, "cannot read %s here; save the file as UTF-8", encoding);
	bool failed = length && iconv(converter, &in, &length, &out, &room) == (size_t)-1;

	iconv_close(converter);
	if (text + strlen(text) < out)
		return json_fail(error, "line %u: a NUL byte; this is not a text file",
				 text_line(text, strlen(text)));
	if (failed)
		return json_fail(error, "line %u: not valid %s; save the file as UTF-8",
				 text_line(text, strlen(text)), encoding);
	return 0;
}

int text_decode(const void *bytes, size_t length, char **text, struct json_error *error)
{
	size_t room = length + length / 2;
	char *decoded = calloc(room + 1, 1);

	if (!decoded) {
		json_fail(error, "out of memory");
		return -ENOMEM;
	}
	int err = convert(bytes, length, decoded, room, error);

	if (err) {
		free(decoded);
		return err;
	}
	tidy(decoded);
	*text = decoded;
	return 0;
}

/* The caller frees *bytes, also on failure. */
static int read_all(int fd, size_t limit, char **bytes, size_t *length)
{
	for (size_t room = 0; *length <= limit;) {
		if (*length == room) {
			room = MIN(MAX(2 * room, (size_t)64 * KIB), limit + 1);
			char *grown = realloc(*bytes, room);

			if (!grown)
				return -ENOMEM;
			*bytes = grown;
		}
		ssize_t count = read(fd, *bytes + *length, room - *length);

		if (!count)
			return 0;
		if (count < 0 && errno != EINTR)
			return -errno;
		*length += (size_t)MAX(count, 0);
	}
	return -EFBIG;
}

int text_read_file(const char *path, size_t limit, char **text, struct json_error *error)
{
	char *bytes = NULL;
	size_t length = 0;
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	int err = fd < 0 ? -errno : read_all(fd, limit, &bytes, &length);

	if (fd >= 0)
		close(fd);
	if (err == -EFBIG)
		json_fail(error, "larger than the limit of %zu bytes", limit);
	else if (err)
		json_fail(error, "%s", strerror(-err));
	else
		err = text_decode(bytes, length, text, error);
	free(bytes);
	return err;
}

static int write_all(int fd, const char *bytes, size_t length)
{
	while (length) {
		ssize_t count = write(fd, bytes, length);

		if (count < 0 && errno != EINTR)
			return -errno;
		bytes += MAX(count, 0);
		length -= (size_t)MAX(count, 0);
	}
	return 0;
}

static int sync_directory_of(char *path)
{
	int fd = open(dirname(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		return -errno;
	int err = fsync(fd) ? -errno : 0;

	close(fd);
	return err;
}

int file_write_atomic(const char *path, const void *bytes, size_t length, unsigned mode)
{
	char temporary[PATH_MAX];

	if ((size_t)snprintf(temporary, sizeof(temporary), "%s" DRAFT_SUFFIX, path) >=
	    sizeof(temporary))
		return -ENAMETOOLONG;
	int fd = mkostemp(temporary, O_CLOEXEC);

	if (fd < 0)
		return -errno;
	int err = write_all(fd, bytes, length);

	if (!err && (fchmod(fd, mode) || fsync(fd) || rename(temporary, path)))
		err = -errno;
	close(fd);
	if (err) {
		unlink(temporary);
		return err;
	}
	return sync_directory_of(temporary);
}

void file_remove_drafts(const char *directory)
{
	DIR *entries = opendir(directory);

	if (!entries)
		return;
	for (const struct dirent *entry; (entry = readdir(entries));)
		if (!fnmatch(DRAFT_PATTERN, entry->d_name, 0))
			unlinkat(dirfd(entries), entry->d_name, 0);
	closedir(entries);
}
