#include "ttpd/mesh/message.h"

#include <errno.h>

#include "common/util.h"
#include "ttpd/link/hello.h"

#define VERSION	      1
#define OFFSET_LENGTH 6
#define OFFSET_FLAGS  11
#define FLAG_STAMPED  0x01
#define HEADER_SIZE   16
#define CRC_SIZE      4
#define ENTRY_SIZE    21

#define ENTRY_HAS_STAND_IN 0x01
#define ENTRY_DELIVERS	   0x02

_Static_assert(HEADER_SIZE + 5 + NOTICE_ENTRIES_MAX * ENTRY_SIZE + STAMP_SIZE + CRC_SIZE <=
		       MESSAGE_SIZE_MAX,
	       "a full notice must fit");

static uint8_t *put_mac(uint8_t *at, const struct mac *mac)
{
	return mempcpy(at, mac, MAC_SIZE);
}

static uint8_t *put_probe(uint8_t *at, const struct probe *probe)
{
	const struct tally *tally = &probe->tally;

	at = put16(put24(put16(put16(at, probe->flags), probe->from_index), probe->to_id),
		   probe->to_index);
	at = put32(put32(put32(at, probe->heard_instance), probe->small), probe->large);
	at = put16(put32(put32(at, probe->sent_us), probe->echo_us), probe->unheard_index);
	at = put32(put32(put_mac(at, &probe->mac), tally->small), tally->large);
	at = put32(put32(put32(at, tally->lost_small), tally->lost_large), tally->damaged);
	at = put32(put32(put32(at, tally->gaps), tally->calm), tally->lone);
	return probe->flags & PROBE_HAS_MTU ? put16(at, probe->mtu) : at;
}

static uint8_t *put_notice(uint8_t *at, const struct notice *notice)
{
	at = put8(put32(at, notice->serial), (uint8_t)notice->count);
	for (unsigned i = 0; i < notice->count; i++) {
		const struct notice_entry *entry = &notice->entries[i];

		at = put8(at, (entry->has_stand_in ? ENTRY_HAS_STAND_IN : 0) |
				      (entry->delivers ? ENTRY_DELIVERS : 0));
		at = put_mac(put16(put32(at, entry->network), entry->index), &entry->mac);
		at = put_mac(put16(at, entry->stand_in_index), &entry->stand_in_mac);
	}
	return at;
}

/* Not zeros, and not the same twice: some faults depend on the bits. */
static uint8_t *pad(uint8_t *at, const uint8_t *end, uint64_t seed)
{
	while (end - at >= (ptrdiff_t)sizeof(seed))
		at = put64(at, random_next(&seed));
	while (at < end)
		at = put8(at, (uint8_t)random_next(&seed));
	return at;
}

static uint32_t encode(const struct message *message, uint8_t *bytes, uint32_t size, uint32_t room)
{
	uint32_t tail = room + CRC_SIZE;
	uint8_t *at = put16(put8(put8(put32(bytes, MESSAGE_MAGIC), VERSION), message->type), 0);

	at = put32(put8(put24(at, message->id), room ? FLAG_STAMPED : 0), message->instance);
	if (message->type == MESSAGE_PROBE)
		at = pad(put_probe(at, &message->probe), bytes + MAX(size, tail) - tail,
			 message->probe.large);
	else if (message->type == MESSAGE_NOTICE)
		at = put_notice(at, &message->notice);
	else if (message->type == MESSAGE_HINT)
		at = put8(at, message->hint);
	at = (uint8_t *)memset(at, 0, room) + room;

	uint32_t length = (uint32_t)(at - bytes);

	put16(bytes + OFFSET_LENGTH, (uint16_t)(length + CRC_SIZE));
	put32(at, hello_checksum(bytes, length));
	return length + CRC_SIZE;
}

uint32_t message_encode(const struct message *message, uint8_t *bytes, uint32_t size)
{
	return encode(message, bytes, size, 0);
}

uint32_t message_encode_for_stamp(const struct message *message, uint8_t *bytes, uint32_t size)
{
	return encode(message, bytes, size, STAMP_SIZE);
}

static struct mac read_mac(struct reader *reader)
{
	const uint8_t *bytes = read_bytes(reader, MAC_SIZE);
	struct mac mac = { 0 };

	if (bytes)
		memcpy(&mac, bytes, MAC_SIZE);
	return mac;
}

static void read_probe(struct probe *probe, struct reader *reader)
{
	probe->flags = read16(reader);
	probe->from_index = read16(reader);
	probe->to_id = read24(reader);
	probe->to_index = read16(reader);
	probe->heard_instance = read32(reader);
	probe->small = read32(reader);
	probe->large = read32(reader);
	probe->sent_us = read32(reader);
	probe->echo_us = read32(reader);
	probe->unheard_index = read16(reader);
	probe->mac = read_mac(reader);
	probe->tally.small = read32(reader);
	probe->tally.large = read32(reader);
	probe->tally.lost_small = read32(reader);
	probe->tally.lost_large = read32(reader);
	probe->tally.damaged = read32(reader);
	probe->tally.gaps = read32(reader);
	probe->tally.calm = read32(reader);
	probe->tally.lone = read32(reader);
	probe->mtu = probe->flags & PROBE_HAS_MTU ? read16(reader) : MTU_ONE_BUFFER;
}

static void read_notice(struct notice *notice, struct reader *reader)
{
	notice->serial = read32(reader);
	notice->count = read8(reader);
	notice->count = MIN(notice->count, NOTICE_ENTRIES_MAX);
	for (unsigned i = 0; i < notice->count; i++) {
		struct notice_entry *entry = &notice->entries[i];
		uint8_t flags = read8(reader);

		entry->has_stand_in = flags & ENTRY_HAS_STAND_IN;
		entry->delivers = flags & ENTRY_DELIVERS;
		entry->network = read32(reader);
		entry->index = read16(reader);
		entry->mac = read_mac(reader);
		entry->stand_in_index = read16(reader);
		entry->stand_in_mac = read_mac(reader);
		reader->failed |= mac_is_multicast(&entry->stand_in_mac);
	}
}

int message_decode(struct message *message, const uint8_t *bytes, size_t length)
{
	if (length < HEADER_SIZE + CRC_SIZE || !message_is_ours(bytes, length))
		return -EBADMSG;

	size_t claimed = get16(bytes + OFFSET_LENGTH);

	if (claimed < HEADER_SIZE + CRC_SIZE || claimed > length ||
	    get32(bytes + claimed - CRC_SIZE) != hello_checksum(bytes, claimed - CRC_SIZE))
		return -EBADMSG;
	if (bytes[4] != VERSION)
		return -EPROTONOSUPPORT;

	struct reader reader = { .at = bytes + HEADER_SIZE,
				 .left = claimed - HEADER_SIZE - CRC_SIZE };

	message->stamped = bytes[OFFSET_FLAGS] & FLAG_STAMPED && reader.left >= STAMP_SIZE;
	reader.left -= message->stamped ? STAMP_SIZE : 0;
	message->type = bytes[5];
	message->id = get24(bytes + 8);
	message->instance = get32(bytes + 12);
	if (message->type == MESSAGE_PROBE)
		read_probe(&message->probe, &reader);
	else if (message->type == MESSAGE_NOTICE)
		read_notice(&message->notice, &reader);
	else if (message->type == MESSAGE_HINT)
		message->hint = read8(&reader) ? DIRECTION_RX : DIRECTION_TX;
	return reader.failed || !message->id || !message->instance ? -EBADMSG : 0;
}
