/* Strict JSON on top of json-c. */
#pragma once

#include <json-c/json.h>
#include <stdbool.h>
#include <stdint.h>

#define JSON_ERROR_MAX 256
#define JSON_DEPTH_MAX 32

/* The first fault found, in words: "line 3: ..." or "\"id\" must be ...". Start it zeroed. */
struct json_error {
	char text[JSON_ERROR_MAX];
};

static inline bool json_failed(const struct json_error *error)
{
	return error->text[0];
}

/* Records a fault unless one is recorded already. Returns -EINVAL. */
int json_fail(struct json_error *error, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/*
 * Parses one object. It refuses all that json-c would let pass or misread: comments, trailing
 * commas and text, repeated members, NaN, single quotes, \u0000 and integers beyond 64 bits.
 * The caller puts the result. NULL on failure, with the line in the error.
 */
struct json_object *json_parse(const char *text, size_t length, struct json_error *error);

/*
 * The line of `member` in `object`, or of its first member if that is NULL. `object` is a part of
 * `document`, which json_parse() made from the NUL-terminated `text`.
 */
unsigned json_line(const char *text, struct json_object *document, struct json_object *object,
		   const char *member);

/* One line, or indented. The text lives as long as the object, or until it is printed again. */
const char *json_print(struct json_object *object);
const char *json_print_pretty(struct json_object *object);

/*
 * Checked getters. A member of the wrong type or range records a fault, and so does a missing one
 * for json_need_*(). They then return the fallback, or `min`, "" or NULL, so read all members and
 * test json_failed() once. `object` may be NULL or no object: it then has no members.
 * Results are borrowed from it.
 */
uint64_t json_get_uint(struct json_object *object, const char *key, uint64_t min, uint64_t max,
		       uint64_t fallback, struct json_error *error);
uint64_t json_need_uint(struct json_object *object, const char *key, uint64_t min, uint64_t max,
			struct json_error *error);
/* Any number, and 0 if it is missing. */
uint64_t json_get_count(struct json_object *object, const char *key, struct json_error *error);
bool json_get_bool(struct json_object *object, const char *key, bool fallback,
		   struct json_error *error);
const char *json_get_string(struct json_object *object, const char *key, size_t max_length,
			    const char *fallback, struct json_error *error);
const char *json_need_string(struct json_object *object, const char *key, size_t max_length,
			     struct json_error *error);
/* For objects and arrays. */
struct json_object *json_get(struct json_object *object, const char *key, enum json_type type,
			     struct json_error *error);
struct json_object *json_need(struct json_object *object, const char *key, enum json_type type,
			      struct json_error *error);
/* For an array's element. `what` names it in the error. */
uint64_t json_as_uint(struct json_object *value, const char *what, uint64_t min, uint64_t max,
		      struct json_error *error);

/*
 * Unchecked getters, for display and for objects of our own making. A missing member gives the
 * fallback, 0 or false; one of another type is converted as json-c does.
 */
const char *json_text(struct json_object *object, const char *key, const char *fallback);
uint64_t json_number(struct json_object *object, const char *key);
bool json_flag(struct json_object *object, const char *key);
/* 0 for NULL, and for what is no array. */
size_t json_length(struct json_object *array);

/* Setters. A NULL string adds nothing. The last two return the new, empty member. */
void json_set_string(struct json_object *object, const char *key, const char *value);
void json_set_uint(struct json_object *object, const char *key, uint64_t value);
void json_set_bool(struct json_object *object, const char *key, bool value);
struct json_object *json_set_object(struct json_object *object, const char *key);
struct json_object *json_set_array(struct json_object *object, const char *key);
/* Appends a new, empty object to an array, and returns it. */
struct json_object *json_append_object(struct json_object *array);

/* text_read_file() of common/text.h, then json_parse(). Returns 0 or a negative errno. */
int json_read_file(const char *path, size_t limit, struct json_object **object,
		   struct json_error *error);
