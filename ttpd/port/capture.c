#include "ttpd/port/capture.h"

#include <string.h>

#include "common/clock.h"
#include "common/util.h"

static uint64_t append(struct capture *capture, uint64_t position, const void *bytes, size_t length)
{
	size_t at = position % CAPTURE_RING_BYTES, first = MIN(length, CAPTURE_RING_BYTES - at);

	memcpy(capture->bytes + at, bytes, first);
	memcpy(capture->bytes, (const uint8_t *)bytes + first, length - first);
	return position + length;
}

void capture_frame(struct capture *capture, const uint8_t *frame, uint32_t length)
{
	struct capture_record record = { .length = length, .missed = capture->missed };
	uint64_t position = capture->written;

	if (position - capture->taken + sizeof(record) + length > CAPTURE_RING_BYTES) {
		capture->missed++;
		return;
	}
	record.time_ns = clock_calendar();
	position = append(capture, position, &record, sizeof(record));
	capture->written = append(capture, position, frame, length);
	capture->missed = 0;
}

size_t capture_peek(struct capture *capture, const uint8_t **bytes)
{
	uint64_t waiting = capture->written - capture->taken;
	size_t at = capture->taken % CAPTURE_RING_BYTES;

	*bytes = capture->bytes + at;
	return MIN(waiting, CAPTURE_RING_BYTES - at);
}

void capture_consume(struct capture *capture, size_t length)
{
	capture->taken += length;
}

bool capture_next(struct capture *capture, struct capture_record *record)
{
	const uint8_t *bytes;
	size_t first = MIN(capture_peek(capture, &bytes), sizeof(*record));

	if (!first)
		return false;
	memcpy(record, bytes, first);
	memcpy((uint8_t *)record + first, capture->bytes, sizeof(*record) - first);
	return true;
}
