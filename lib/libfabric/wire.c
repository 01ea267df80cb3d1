#include "lib/libfabric/wire.h"

#include <errno.h>

#include "common/bytes.h"
#include "common/util.h"

/* In their order on the wire, with 8 bytes each. */
enum field {
	ID,
	TAG,
	SIZE,
	KEY,
	ADDRESS,
	OFFSET,
	DATATYPE,
	DATA
};

static const size_t places[] = {
	[ID] = offsetof(struct packet, id),
	[TAG] = offsetof(struct packet, tag),
	[SIZE] = offsetof(struct packet, size),
	[KEY] = offsetof(struct packet, key),
	[ADDRESS] = offsetof(struct packet, address),
	[OFFSET] = offsetof(struct packet, offset),
	[DATATYPE] = offsetof(struct packet, datatype),
	[DATA] = offsetof(struct packet, data),
};

#define HAS(field)    (1U << (field))
#define REMOTE_MEMORY (HAS(SIZE) | HAS(KEY) | HAS(ADDRESS))
#define MESSAGE_FLAGS (PACKET_TAGGED | PACKET_HAS_DATA | PACKET_WANTS_RECEIPT)

static const struct layout {
	unsigned fields, flags;
	bool has_detail, has_bytes;
} layouts[PACKET_TYPES] = {
	[PACKET_MESSAGE] = { 0, MESSAGE_FLAGS, false, true },
	[PACKET_OFFER] = { HAS(ID) | HAS(SIZE), MESSAGE_FLAGS, false, true },
	[PACKET_PULL] = { HAS(ID) | HAS(SIZE), 0, false, false },
	[PACKET_PIECE] = { HAS(ID) | HAS(SIZE), 0, false, false },
	[PACKET_RECEIPT] = { HAS(ID), 0, false, false },
	[PACKET_CREDIT] = { HAS(SIZE), PACKET_SPARING, false, false },
	[PACKET_WRITE] = { REMOTE_MEMORY | HAS(OFFSET), PACKET_HAS_DATA, false, true },
	[PACKET_READ] = { REMOTE_MEMORY | HAS(OFFSET), 0, false, false },
	[PACKET_ATOMIC] = { REMOTE_MEMORY | HAS(DATATYPE), PACKET_HAS_DATA | PACKET_FETCH, true,
			    true },
	[PACKET_RESULT] = { 0, 0, true, true },
	[PACKET_ABORT] = { 0, 0, false, false },
};

static unsigned fields_of(const struct packet *packet)
{
	return layouts[packet->type].fields | (packet->flags & PACKET_TAGGED ? HAS(TAG) : 0) |
	       (packet->flags & PACKET_HAS_DATA ? HAS(DATA) : 0) |
	       (packet->flags & PACKET_WANTS_RECEIPT ? HAS(ID) : 0);
}

size_t packet_write(const struct packet *packet, uint8_t *to)
{
	uint8_t *at = put8(put8(to, WIRE_VERSION), packet->type);

	at = put8(put8(at, packet->flags), packet->detail);
	for_each_bit(field, fields_of(packet))
		at = put64(at, *(const uint64_t *)((const char *)packet + places[field]));
	if (packet->length)
		memcpy(at, packet->bytes, packet->length);
	return (size_t)(at - to) + packet->length;
}

static bool makes_sense(const struct packet *packet)
{
	switch (packet->type) {
	case PACKET_OFFER:
		return packet->length <= packet->size;
	case PACKET_PIECE:
		return packet->size;
	case PACKET_WRITE:
	case PACKET_READ:
		return packet->offset <= packet->size &&
		       packet->length <= packet->size - packet->offset;
	case PACKET_RESULT:
		return packet->detail < STATUS_COUNT && !(packet->detail && packet->length);
	default:
		return true;
	}
}

int packet_read(struct packet *packet, const uint8_t *from, size_t size)
{
	struct reader reader = { from, size, false };

	*packet = (struct packet){ 0 };
	if (read8(&reader) != WIRE_VERSION)
		return reader.failed ? -EBADMSG : -EPROTO;
	packet->type = read8(&reader);
	packet->flags = read8(&reader);
	packet->detail = read8(&reader);
	if (!packet->type || packet->type >= PACKET_TYPES)
		return -EBADMSG;
	const struct layout *layout = &layouts[packet->type];

	if (packet->flags & ~layout->flags || (packet->detail && !layout->has_detail))
		return -EBADMSG;
	for_each_bit(field, fields_of(packet))
		*(uint64_t *)((char *)packet + places[field]) = read64(&reader);
	packet->bytes = reader.at;
	packet->length = reader.left;
	if (reader.failed || packet->length > (layout->has_bytes ? WIRE_BYTES_MAX : 0))
		return -EBADMSG;
	if (packet->type == PACKET_MESSAGE)
		packet->size = packet->length;
	return makes_sense(packet) ? 0 : -EBADMSG;
}
