/* Text from outside, on its way to where only printable UTF-8 may go. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The length of the character at `text`, or 0 for what is not UTF-8. */
static inline size_t utf8_read(const char *text, uint32_t *code)
{
	static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const unsigned char *at = (const unsigned char *)text;
	size_t length = *at < 0x80 ? 1 : *at < 0xc0 ? 0 : *at < 0xe0 ? 2 : *at < 0xf0 ? 3 : 4;

	*code = length == 1 ? *at : *at & (0xff >> length);
	for (size_t i = 1; i < length; i++) {
		if ((at[i] & 0xc0) != 0x80)
			return 0;
		*code = *code << 6 | (at[i] & 0x3f);
	}
	if (*code < least[length] || *code > 0x10ffff || (*code >= 0xd800 && *code <= 0xdfff))
		return 0;
	return length;
}

/* The same, but also 0 for a control character. */
static inline size_t utf8_printable_length(const char *text)
{
	uint32_t code;
	size_t length = utf8_read(text, &code);

	return code < ' ' || (code >= 0x7f && code < 0xa0) || (code & 0xfffe) == 0xfffe ? 0
											: length;
}

/* The same for the characters that XML can carry, and so a YANG string. */
static inline size_t utf8_yang_length(const char *text)
{
	uint32_t code;
	size_t length = utf8_read(text, &code);

	if (code < ' ')
		return code == '\t' || code == '\n' || code == '\r' ? length : 0;
	return code == 0xfffe || code == 0xffff ? 0 : length;
}

static inline bool utf8_is_yang_text(const char *text)
{
	for (size_t length; (length = utf8_yang_length(text));)
		text += length;
	return !*text;
}
