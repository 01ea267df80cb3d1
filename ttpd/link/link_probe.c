#include "ttpd/link/link_probe.h"

#include "common/bytes.h"
#include "ttpd/link/hello.h"

#define OFFSET_FLAGS	8
#define OFFSET_SEQUENCE 10
#define FLAG_STAMPED	0x01
#define FLAG_TRAINING	0x02

_Static_assert(LINK_PROBE_WORDS + STAMP_SIZE + HELLO_CRC_SIZE == LINK_PROBE_STAMPED,
	       "a stamp must fit");

void link_probe_encode(const struct link_probe *probe, uint8_t *bytes)
{
	uint8_t *crc = bytes + probe->length - HELLO_CRC_SIZE;
	uint8_t *at = hello_put_prefix(bytes, HELLO_TYPE_PROBE, probe->length);

	at = put8(at, (probe->stamped ? FLAG_STAMPED : 0) | (probe->training ? FLAG_TRAINING : 0));
	put16(put8(at, probe->mark), probe->sequence);
	test_words_write(bytes, probe->length, LINK_PROBE_WORDS, probe->sequence);
	put32(crc, hello_checksum(bytes, (size_t)(crc - bytes)));
}

bool link_probe_decode(struct link_probe *probe, const uint8_t *bytes, uint32_t length)
{
	*probe = (struct link_probe){ .mark = bytes[MARK_OFFSET],
				      .sequence = get16(bytes + OFFSET_SEQUENCE),
				      .length = get16(bytes + HELLO_OFFSET_LENGTH),
				      .training = bytes[OFFSET_FLAGS] & FLAG_TRAINING };
	probe->stamped = bytes[OFFSET_FLAGS] & FLAG_STAMPED && probe->length >= LINK_PROBE_STAMPED;
	return probe->length >= LINK_PROBE_MIN && probe->length <= length &&
	       get32(bytes + probe->length - HELLO_CRC_SIZE) ==
		       hello_checksum(bytes, probe->length - HELLO_CRC_SIZE);
}
