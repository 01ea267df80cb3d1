#include "ttpd/link/link_probe.h"

#include "common/bytes.h"
#include "ttpd/link/hello.h"

#define OFFSET_FLAGS	8
#define OFFSET_SEQUENCE 10
#define FLAG_STAMPED	0x01

_Static_assert(OFFSET_SEQUENCE + 2 + STAMP_SIZE + HELLO_CRC_SIZE == LINK_PROBE_STAMPED,
	       "a stamp must fit");

/* No transitions and the most, then noise: marginal receivers fail on different ones. */
static void fill(uint8_t *at, size_t length, uint16_t sequence)
{
	static const uint8_t steady[] = { 0x00, 0xff, 0x55, 0x0f };
	unsigned turn = sequence % (2 * sizeof(steady));
	uint64_t state = sequence;

	if (turn < sizeof(steady)) {
		memset(at, steady[turn], length);
		return;
	}
	for (size_t done = 0; done < length; done += sizeof(state)) {
		uint64_t noise = random_next(&state);

		memcpy(at + done, &noise, MIN(sizeof(noise), length - done));
	}
}

void link_probe_encode(const struct link_probe *probe, uint8_t *bytes)
{
	uint8_t *crc = bytes + probe->length - HELLO_CRC_SIZE;
	uint8_t *at = put8(put8(put32(bytes, HELLO_MAGIC), HELLO_VERSION), HELLO_TYPE_PROBE);

	at = put8(put16(at, probe->length), probe->stamped ? FLAG_STAMPED : 0);
	at = put16(put8(at, probe->mark), probe->sequence);
	fill(at, (size_t)(crc - at), probe->sequence);
	put32(crc, hello_checksum(bytes, (size_t)(crc - bytes)));
}

bool link_probe_decode(struct link_probe *probe, const uint8_t *bytes, uint32_t length)
{
	*probe = (struct link_probe){ .mark = bytes[MARK_OFFSET],
				      .sequence = get16(bytes + OFFSET_SEQUENCE),
				      .length = get16(bytes + HELLO_OFFSET_LENGTH) };
	probe->stamped = bytes[OFFSET_FLAGS] & FLAG_STAMPED && probe->length >= LINK_PROBE_STAMPED;
	return probe->length >= LINK_PROBE_MIN && probe->length <= length &&
	       get32(bytes + probe->length - HELLO_CRC_SIZE) ==
		       hello_checksum(bytes, probe->length - HELLO_CRC_SIZE);
}
