#include "lib/context/note.h"

#include <errno.h>

#include "common/util.h"

#define NO_CULPRIT UINT16_MAX

/* Numbers of errors differ between CPUs, so the wire has places in this table. */
static const int causes[] = { 0,	 EPIPE,	     EBADE,	   EILSEQ, EBADMSG,
			      EHOSTDOWN, ECONNRESET, EHOSTUNREACH, EACCES, ECOMM,
			      ENOKEY,	 ENOBUFS,    ENOLINK };

static uint8_t cause_of(int error)
{
	for (size_t i = 0; i < ARRAY_SIZE(causes); i++)
		if (causes[i] == -error)
			return (uint8_t)i;
	return 1;
}

void note_write(uint8_t bytes[NOTE_BYTES], const struct note *note)
{
	const struct ending *ending = &note->ending;
	uint8_t *at = put16(put8(put8(bytes, note->kind), note->first_route), note->member);

	at = put32(put32(put64(at, note->fingerprint), note->epoch), note->slot);
	at = put32(put32(at, note->serial), note->offer.generation);
	at = put8(put16(at, note->offer.service), note->offer.route);
	at = put8(put8(at, cause_of(ending->error)), ending->has_limit);
	at = put32(put16(at, (uint16_t)ending->culprit), ending->limit);
	put32(put8(at, 0), note->reach);
}

bool note_read(struct note *note, const uint8_t *bytes, size_t length)
{
	struct reader reader = { .at = bytes, .left = length };

	*note = (struct note){ .kind = read8(&reader) };
	note->first_route = read8(&reader);
	note->member = read16(&reader);
	note->fingerprint = read64(&reader);
	note->epoch = read32(&reader);
	note->slot = read32(&reader);
	note->serial = read32(&reader);
	note->offer.generation = read32(&reader);
	note->offer.service = read16(&reader);
	note->offer.route = read8(&reader);

	uint8_t cause = read8(&reader);

	note->ending.error = cause < ARRAY_SIZE(causes) ? -causes[cause] : -EPIPE;
	note->ending.has_limit = read8(&reader);

	uint16_t culprit = read16(&reader);

	note->ending.culprit = culprit == NO_CULPRIT ? -1 : culprit;
	note->ending.limit = read32(&reader);
	read8(&reader);
	note->reach = read32(&reader);
	return !reader.failed && note->kind >= CONTEXT_REPORT && note->kind <= CONTEXT_SETTLED &&
	       (note->kind != CONTEXT_FAREWELL || cause);
}
