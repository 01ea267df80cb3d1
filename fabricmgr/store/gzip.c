#include "fabricmgr/store/gzip.h"

#include <endian.h>
#include <errno.h>
#include <isa-l/igzip_lib.h>
#include <stdlib.h>
#include <string.h>

#include "common/util.h"

#define TEXT_MAX (128 * MIB)

void *gzip_pack(const char *text, size_t *packed_length)
{
	size_t length = strlen(text), room = length + length / 8 + KIB;
	struct isal_zstream *stream = calloc(1, sizeof(*stream) + ISAL_DEF_LVL1_DEFAULT);
	uint8_t *packed = stream ? malloc(room) : NULL;

	if (!packed) {
		free(stream);
		return NULL;
	}
	isal_deflate_stateless_init(stream);
	stream->level = 1;
	stream->level_buf = (uint8_t *)(stream + 1);
	stream->level_buf_size = ISAL_DEF_LVL1_DEFAULT;
	stream->gzip_flag = IGZIP_GZIP;
	stream->end_of_stream = 1;
	stream->next_in = (uint8_t *)text;
	stream->avail_in = (uint32_t)length;
	stream->next_out = packed;
	stream->avail_out = (uint32_t)room;
	if (isal_deflate_stateless(stream) != COMP_OK) {
		free(packed);
		packed = NULL;
	}
	*packed_length = stream->total_out;
	free(stream);
	return packed;
}

int gzip_unpack(const void *packed, size_t packed_length, char **text)
{
	uint32_t length;

	if (packed_length < sizeof(length))
		return -EBADMSG;
	memcpy(&length, (const char *)packed + packed_length - sizeof(length), sizeof(length));
	length = le32toh(length);
	if (length > TEXT_MAX)
		return -EBADMSG;
	struct inflate_state *state = malloc(sizeof(*state));
	char *plain = malloc(length + 1);
	int err = -ENOMEM;

	if (state && plain) {
		isal_inflate_init(state);
		state->crc_flag = ISAL_GZIP;
		state->next_in = (uint8_t *)packed;
		state->avail_in = (uint32_t)packed_length;
		state->next_out = (uint8_t *)plain;
		state->avail_out = length;
		err = isal_inflate_stateless(state) || state->total_out != length ? -EBADMSG : 0;
		plain[length] = '\0';
	}
	free(state);
	if (err)
		free(plain);
	else
		*text = plain;
	return err;
}
