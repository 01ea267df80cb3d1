#include "ttpd/link/hello.h"

#include <errno.h>
#include <isa-l/crc.h>

#include "common/bytes.h"
#include "common/util.h"

#define FIXED_SIZE 24

uint32_t hello_checksum(const uint8_t *bytes, size_t length)
{
	return ~crc32_iscsi((uint8_t *)bytes, (int)length, UINT32_MAX);
}

static uint8_t *put_name(uint8_t *at, enum hello_option option, const char *name)
{
	size_t length = strnlen(name, HELLO_NAME_MAX);

	return length ? mempcpy(put8(put8(at, option), (uint8_t)length), name, length) : at;
}

uint32_t hello_encode(const struct hello *hello, uint8_t *bytes)
{
	uint8_t *at = hello_put_prefix(bytes, hello->type, 0);

	at = put8(put24(at, hello->id), hello->flags);
	at = put32(put32(at, hello->instance), hello->heard_instance);
	at = put16(put16(at, hello->mtu), hello->interval_ms);
	at = put_name(at, HELLO_OPTION_NODE, hello->node);
	at = put_name(at, HELLO_OPTION_PORT, hello->port);
	if (hello->has_bulletin)
		at = bulletin_write(put8(put8(at, HELLO_OPTION_BULLETIN), BULLETIN_SIZE),
				    &hello->bulletin);
	if (hello->detours.count) {
		at = put8(put8(at, HELLO_OPTION_DETOURS),
			  (uint8_t)(hello->detours.count * DETOUR_SIZE));
		at = detour_list_write(at, &hello->detours);
	}
	if (hello->terms.present)
		at = terms_write(put8(put8(at, HELLO_OPTION_TERMS), TERMS_SIZE), &hello->terms);
	if (hello->stamped) {
		at = put8(put8(at, HELLO_OPTION_STAMP), STAMP_SIZE);
		at = (uint8_t *)memset(at, 0, STAMP_SIZE) + STAMP_SIZE;
	}

	uint32_t length = (uint32_t)(at - bytes);

	put16(bytes + HELLO_OFFSET_LENGTH, (uint16_t)(length + HELLO_CRC_SIZE));
	put32(at, hello_checksum(bytes, length));
	return length + HELLO_CRC_SIZE;
}

void hello_copy_name(char name[HELLO_NAME_MAX + 1], const uint8_t *bytes, size_t length)
{
	length = MIN(length, HELLO_NAME_MAX);
	for (size_t i = 0; i < length; i++)
		name[i] = (char)(bytes[i] >= ' ' && bytes[i] <= '~' ? bytes[i] : '?');
	name[length] = '\0';
}

static void read_options(struct hello *hello, struct reader *reader)
{
	while (reader->left) {
		uint8_t option = read8(reader), length = read8(reader);
		const uint8_t *value = read_bytes(reader, length);
		struct reader content = { .at = value, .left = length };

		if (reader->failed)
			return;
		hello->stamped = option == HELLO_OPTION_STAMP && length == STAMP_SIZE;
		if (option == HELLO_OPTION_NODE)
			hello_copy_name(hello->node, value, length);
		else if (option == HELLO_OPTION_PORT)
			hello_copy_name(hello->port, value, length);
		else if (option == HELLO_OPTION_BULLETIN)
			hello->has_bulletin = bulletin_read(&hello->bulletin, &content);
		else if (option == HELLO_OPTION_DETOURS)
			detour_list_read(&hello->detours, &content);
		else if (option == HELLO_OPTION_TERMS)
			terms_read(&hello->terms, &content);
	}
}

int hello_decode(struct hello *hello, const uint8_t *bytes, size_t length)
{
	struct reader reader = { .at = bytes, .left = length };

	*hello = (struct hello){ 0 };
	if (read32(&reader) != HELLO_MAGIC)
		return -EBADMSG;

	uint8_t version = read8(&reader);

	hello->type = read8(&reader);

	size_t claimed = read16(&reader);

	if (claimed < FIXED_SIZE + HELLO_CRC_SIZE || claimed > length ||
	    get32(bytes + claimed - HELLO_CRC_SIZE) !=
		    hello_checksum(bytes, claimed - HELLO_CRC_SIZE))
		return -EBADMSG;
	if (version != HELLO_VERSION)
		return -EPROTONOSUPPORT;
	reader.left -= length - claimed + HELLO_CRC_SIZE;
	hello->id = read24(&reader);
	hello->flags = read8(&reader);
	hello->instance = read32(&reader);
	hello->heard_instance = read32(&reader);
	hello->mtu = read16(&reader);
	hello->interval_ms = read16(&reader);
	read_options(hello, &reader);
	return reader.failed ? -EBADMSG : 0;
}
