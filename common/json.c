#include "common/json.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"
#include "common/util.h"

int json_fail(struct json_error *error, const char *format, ...)
{
	va_list arguments;

	if (json_failed(error))
		return -EINVAL;
	va_start(arguments, format);
	vsnprintf(error->text, sizeof(error->text), format, arguments);
	va_end(arguments);
	return -EINVAL;
}

/* A pass over the tokens of a text, for the faults that json-c overlooks or cannot name. */
struct scan {
	const char *text, *at, *end;
	struct json_error *error;
	size_t members;
	/* The names seen in each open object. Kept only once a repeat is known to exist. */
	bool find_repeat;
	struct json_object *names[JSON_DEPTH_MAX + 1];
	unsigned depth;
};

static int refuse(const struct scan *scan, const char *at, const char *cause)
{
	return json_fail(scan->error, "line %u: %s",
			 text_line(scan->text, (size_t)(at - scan->text)), cause);
}

static bool looking_at(const struct scan *scan, const char *word)
{
	size_t length = strlen(word);

	return (size_t)(scan->end - scan->at) >= length && !memcmp(scan->at, word, length);
}

static char next_token(const struct scan *scan)
{
	for (const char *at = scan->at; at < scan->end; at++)
		if (!isspace((unsigned char)*at))
			return *at;
	return '\0';
}

static int note_name(struct scan *scan, const char *start)
{
	char *quoted = strndup(start, (size_t)(scan->at - start));
	struct json_object *name = quoted ? json_tokener_parse(quoted) : NULL;
	struct json_object *seen = scan->names[scan->depth];
	int err = 0;

	if (name && seen && json_object_object_get_ex(seen, json_object_get_string(name), NULL))
		err = json_fail(scan->error, "line %u: %.80s appears twice in one object; keep one",
				text_line(scan->text, (size_t)(start - scan->text)), quoted);
	else if (name && seen)
		json_object_object_add(seen, json_object_get_string(name), NULL);
	json_object_put(name);
	free(quoted);
	return err;
}

static int scan_string(struct scan *scan)
{
	const char *start = scan->at++;

	for (; scan->at < scan->end && *scan->at != '"'; scan->at++) {
		if (*scan->at == '\n')
			return refuse(scan, start, "a string lacks its closing quote");
		if ((unsigned char)*scan->at < ' ')
			return refuse(scan, start, "a string holds a tab or control character");
		if (*scan->at != '\\')
			continue;
		if (looking_at(scan, "\\u0000"))
			return refuse(scan, start, "a string holds \\u0000");
		if (scan->at + 1 < scan->end)
			scan->at++;
	}
	if (scan->at < scan->end)
		scan->at++;
	return scan->find_repeat && next_token(scan) == ':' ? note_name(scan, start) : 0;
}

static int scan_number(struct scan *scan)
{
	bool negative = *scan->at == '-';
	const char *limit = negative ? "9223372036854775808" : "18446744073709551615";
	const char *digits = scan->at += negative;

	while (scan->at < scan->end && isdigit((unsigned char)*scan->at))
		scan->at++;
	size_t count = (size_t)(scan->at - digits);

	if (!count)
		return refuse(scan, digits, "a minus sign needs a number after it");
	if (count > 1 && *digits == '0')
		return refuse(scan, digits, "a number starts with 0; remove the leading zeros");
	if (looking_at(scan, "x") || looking_at(scan, "X"))
		return refuse(scan, digits, "JSON has no hexadecimal numbers; write it in decimal");
	if (count > strlen(limit) || (count == strlen(limit) && memcmp(digits, limit, count) > 0))
		return refuse(scan, digits, "a number is too large");
	while (scan->at < scan->end && *scan->at && strchr("0123456789.eE+-", *scan->at))
		scan->at++;
	if (!isdigit((unsigned char)scan->at[-1]))
		return refuse(scan, digits, "a number must end with a digit");
	return 0;
}

static int scan_word(struct scan *scan)
{
	static const char *const words[] = { "true", "false", "null" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (looking_at(scan, words[i])) {
			scan->at += strlen(words[i]);
			return 0;
		}
	if (*scan->at == '/' || *scan->at == '#')
		return refuse(scan, scan->at, "JSON has no comments; remove this one");
	if (*scan->at == '\'' || looking_at(scan, "\u201c") || looking_at(scan, "\u201d"))
		return refuse(scan, scan->at, "JSON needs straight double quotes (\")");
	if (looking_at(scan, "\u00a0"))
		return refuse(scan, scan->at, "a no-break space; replace it with a plain space");
	if (isalpha((unsigned char)*scan->at))
		return refuse(scan, scan->at,
			      "a bare word; JSON has text in double quotes, and true and false in "
			      "lower case");
	char cause[48];

	snprintf(cause, sizeof(cause),
		 isprint((unsigned char)*scan->at) ? "a stray %c"
						   : "a stray byte 0x%02x, perhaps invisible",
		 (unsigned char)*scan->at);
	return refuse(scan, scan->at, cause);
}

static int scan_bracket(struct scan *scan)
{
	char bracket = *scan->at++;

	if (bracket == '{' || bracket == '[') {
		if (scan->depth == JSON_DEPTH_MAX)
			return refuse(scan, scan->at, "nested more than 32 levels deep");
		scan->names[++scan->depth] = scan->find_repeat ? json_object_new_object() : NULL;
		return 0;
	}
	if (scan->depth)
		json_object_put(scan->names[scan->depth--]);
	if (scan->depth || !next_token(scan))
		return 0;
	while (isspace((unsigned char)*scan->at))
		scan->at++;
	if (*scan->at == '/' || *scan->at == '#')
		return scan_word(scan);
	return refuse(scan, scan->at, "text follows the closing bracket");
}

static int scan_token(struct scan *scan)
{
	const char *start = scan->at;

	switch (*start) {
	case '"':
		return scan_string(scan);
	case '{':
	case '[':
	case '}':
	case ']':
		return scan_bracket(scan);
	case ',':
		scan->at++;
		if (next_token(scan) == '}' || next_token(scan) == ']')
			return refuse(scan, start, "a trailing comma; remove it");
		return 0;
	case ':':
		scan->members++;
		scan->at++;
		return 0;
	case ' ':
	case '\t':
	case '\r':
	case '\n':
		scan->at++;
		return 0;
	default:
		return *start == '-' || isdigit((unsigned char)*start) ? scan_number(scan)
								       : scan_word(scan);
	}
}

static int scan_text(struct scan *scan)
{
	int err = 0;

	for (scan->at = scan->text; !err && scan->at < scan->end;)
		err = scan_token(scan);
	while (scan->depth)
		json_object_put(scan->names[scan->depth--]);
	return err;
}

/* Counts members in the order of the text, up to the one sought if `object` is set. */
struct census {
	const struct json_object *object;
	const char *member;
	size_t count;
	bool found;
};

/* NOLINTNEXTLINE(misc-no-recursion): bounded by JSON_DEPTH_MAX */
static size_t count_members(struct json_object *value, struct census *census)
{
	for (size_t i = 0; i < json_length(value) && !census->found; i++)
		count_members(json_object_array_get_idx(value, i), census);
	if (!json_object_is_type(value, json_type_object))
		return census->count;
	json_object_object_foreach(value, key, member) {
		if (census->found)
			break;
		census->count++;
		census->found = value == census->object &&
				(!census->member || !strcmp(key, census->member));
		count_members(member, census);
	}
	census->found |= value == census->object;
	return census->count;
}

unsigned json_line(const char *text, struct json_object *document, struct json_object *object,
		   const char *member)
{
	struct json_error error = { 0 };
	struct scan scan = { .text = text, .at = text, .end = strchr(text, 0), .error = &error };
	size_t count =
		count_members(document, &(struct census){ .object = object, .member = member });

	while (scan.members < count && scan.at < scan.end && !scan_token(&scan))
		;
	return text_line(text, (size_t)(scan.at - text));
}

static struct json_object *build(const struct scan *scan)
{
	struct json_tokener *tokener = json_tokener_new_ex(JSON_DEPTH_MAX + 1);

	if (!tokener) {
		json_fail(scan->error, "out of memory");
		return NULL;
	}
	/* In strict mode json-c 0.18 refuses all but ASCII. The scan has been strict already. */
	int strict = json_c_version_num() >> 8 == 18 ? 0 : JSON_TOKENER_STRICT;

	json_tokener_set_flags(tokener, strict | JSON_TOKENER_VALIDATE_UTF8);
	struct json_object *object =
		json_tokener_parse_ex(tokener, scan->text, (int)(scan->end - scan->text));
	enum json_tokener_error cause = json_tokener_get_error(tokener);

	if (cause == json_tokener_continue)
		refuse(scan, scan->end - 1, "the text ends before its closing bracket");
	else if (!object)
		refuse(scan, scan->text + json_tokener_get_parse_end(tokener),
		       json_tokener_error_desc(cause));
	json_tokener_free(tokener);
	return object;
}

struct json_object *json_parse(const char *text, size_t length, struct json_error *error)
{
	struct scan scan = { .text = text, .at = text, .end = text + length, .error = error };
	char first = next_token(&scan);

	if (length > INT32_MAX || !first) {
		json_fail(error, first ? "too large" : "line 1: empty; expected a JSON object");
		return NULL;
	}
	if (scan_text(&scan))
		return NULL;
	if (first != '{') {
		refuse(&scan, text, "expected a JSON object, which starts with {");
		return NULL;
	}
	struct json_object *object = build(&scan);

	if (!object || count_members(object, &(struct census){ 0 }) == scan.members)
		return object;
	json_object_put(object);
	scan.find_repeat = true;
	scan_text(&scan);
	json_fail(error, "a member appears twice in one object");
	return NULL;
}

int json_read_file(const char *path, size_t limit, struct json_object **object,
		   struct json_error *error)
{
	char *text;
	int err = text_read_file(path, limit, &text, error);

	if (err)
		return err;
	*object = json_parse(text, strlen(text), error);
	free(text);
	return *object ? 0 : -EINVAL;
}

const char *json_print(struct json_object *object)
{
	return json_object_to_json_string_ext(object, JSON_C_TO_STRING_NOSLASHESCAPE);
}

const char *json_print_pretty(struct json_object *object)
{
	return json_object_to_json_string_ext(object, JSON_C_TO_STRING_NOSLASHESCAPE |
							      JSON_C_TO_STRING_PRETTY |
							      JSON_C_TO_STRING_SPACED);
}

struct json_object *json_get(struct json_object *object, const char *key, enum json_type type,
			     struct json_error *error)
{
	static const char *const kinds[] = {
		[json_type_null] = "null",
		[json_type_boolean] = "true or false",
		[json_type_double] = "a number",
		[json_type_int] = "a whole number, without quotes",
		[json_type_object] = "an object",
		[json_type_array] = "an array",
		[json_type_string] = "a string",
	};
	struct json_object *value;

	if (!json_object_object_get_ex(object, key, &value))
		return NULL;
	if (json_object_is_type(value, type))
		return value;
	json_fail(error, "\"%s\" must be %s", key, kinds[type]);
	return NULL;
}

struct json_object *json_need(struct json_object *object, const char *key, enum json_type type,
			      struct json_error *error)
{
	struct json_object *value = json_get(object, key, type, error);

	if (!value)
		json_fail(error, "\"%s\" is missing", key);
	return value;
}

static bool in_range(struct json_object *value, const char *what, uint64_t min, uint64_t max,
		     struct json_error *error)
{
	if (json_object_is_type(value, json_type_int) && json_object_get_int64(value) >= 0 &&
	    json_object_get_uint64(value) >= min && json_object_get_uint64(value) <= max)
		return true;
	json_fail(error, "\"%s\" must be a whole number from %" PRIu64 " to %" PRIu64, what, min,
		  max);
	return false;
}

uint64_t json_as_uint(struct json_object *value, const char *what, uint64_t min, uint64_t max,
		      struct json_error *error)
{
	return in_range(value, what, min, max, error) ? json_object_get_uint64(value) : min;
}

uint64_t json_get_uint(struct json_object *object, const char *key, uint64_t min, uint64_t max,
		       uint64_t fallback, struct json_error *error)
{
	struct json_object *value = json_get(object, key, json_type_int, error);

	return value && in_range(value, key, min, max, error) ? json_object_get_uint64(value)
							      : fallback;
}

uint64_t json_need_uint(struct json_object *object, const char *key, uint64_t min, uint64_t max,
			struct json_error *error)
{
	return json_as_uint(json_need(object, key, json_type_int, error), key, min, max, error);
}

uint64_t json_get_count(struct json_object *object, const char *key, struct json_error *error)
{
	return json_get_uint(object, key, 0, UINT64_MAX, 0, error);
}

bool json_get_bool(struct json_object *object, const char *key, bool fallback,
		   struct json_error *error)
{
	struct json_object *value = json_get(object, key, json_type_boolean, error);

	return value ? json_object_get_boolean(value) : fallback;
}

const char *json_get_string(struct json_object *object, const char *key, size_t max_length,
			    const char *fallback, struct json_error *error)
{
	struct json_object *value = json_get(object, key, json_type_string, error);

	if (!value)
		return fallback;
	if ((size_t)json_object_get_string_len(value) <= max_length)
		return json_object_get_string(value);
	json_fail(error, "\"%s\" is longer than %zu bytes", key, max_length);
	return fallback;
}

const char *json_need_string(struct json_object *object, const char *key, size_t max_length,
			     struct json_error *error)
{
	json_need(object, key, json_type_string, error);
	return json_get_string(object, key, max_length, "", error);
}

const char *json_text(struct json_object *object, const char *key, const char *fallback)
{
	struct json_object *member = json_object_object_get(object, key);

	return member ? json_object_get_string(member) : fallback;
}

uint64_t json_number(struct json_object *object, const char *key)
{
	return json_object_get_uint64(json_object_object_get(object, key));
}

bool json_flag(struct json_object *object, const char *key)
{
	return json_object_get_boolean(json_object_object_get(object, key));
}

size_t json_length(struct json_object *array)
{
	return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

/* Without memory the member is left out, and so is whatever is then set in it. */
static struct json_object *set(struct json_object *object, const char *key,
			       struct json_object *value)
{
	if (object && value && !json_object_object_add(object, key, value))
		return value;
	json_object_put(value);
	return NULL;
}

void json_set_string(struct json_object *object, const char *key, const char *value)
{
	if (value)
		set(object, key, json_object_new_string(value));
}

void json_set_uint(struct json_object *object, const char *key, uint64_t value)
{
	set(object, key, json_object_new_uint64(value));
}

void json_set_bool(struct json_object *object, const char *key, bool value)
{
	set(object, key, json_object_new_boolean(value));
}

struct json_object *json_set_object(struct json_object *object, const char *key)
{
	return set(object, key, json_object_new_object());
}

struct json_object *json_set_array(struct json_object *object, const char *key)
{
	return set(object, key, json_object_new_array());
}

struct json_object *json_append_object(struct json_object *array)
{
	struct json_object *object = json_object_new_object();

	if (array && object && !json_object_array_add(array, object))
		return object;
	json_object_put(object);
	return NULL;
}
