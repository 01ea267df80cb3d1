#include "lib/collectives/verdict.h"

#include <stdarg.h>
#include <stdio.h>

/* The wire has the index, since errno values differ between CPUs. The first stands for any other.
 */
static const int causes[] = {
	-EPIPE,	 -EBADE, -EEXIST,  -EHOSTDOWN, -ECONNRESET, -EHOSTUNREACH,
	-EACCES, -ECOMM, -EBADMSG, -ENOKEY,    -EDEADLK,    -EILSEQ,
};

/* The text may hold a group's name, or come from the wire, and will reach a terminal. */
static void make_printable(char *text)
{
	for (; *text; text++)
		if ((unsigned char)*text < ' ' || *text == '\x7f')
			*text = '?';
}

int verdict_set(struct verdict *verdict, int error, int culprit, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(verdict->text, sizeof(verdict->text), format, arguments);
	va_end(arguments);
	make_printable(verdict->text);
	verdict->error = error;
	verdict->culprit = culprit;
	return error;
}

uint8_t *verdict_put(uint8_t *at, const struct verdict *verdict)
{
	uint16_t cause = ARRAY_SIZE(causes) - 1;

	while (cause && causes[cause] != verdict->error)
		cause--;
	at = put16(put16(at, cause), (uint16_t)verdict->culprit);
	return mempcpy(at, verdict->text, strlen(verdict->text));
}

void verdict_read(struct verdict *verdict, struct reader *reader, unsigned group_size)
{
	unsigned cause = read16(reader), culprit = read16(reader);

	verdict_set(verdict, causes[cause < ARRAY_SIZE(causes) ? cause : 0],
		    culprit < group_size ? (int)culprit : NO_RANK, "%.*s",
		    (int)MIN(reader->left, VERDICT_TEXT_MAX), (const char *)reader->at);
}
