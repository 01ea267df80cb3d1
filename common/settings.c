#include "common/settings.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/suggest.h"
#include "common/text.h"
#include "common/util.h"

#define FILE_MAX MIB

const char *const log_level_names[] = { "error", "warning", "info", "debug", NULL };

/* Spaces take their place, so that errors name the right line. */
static void blank_comments(char *text)
{
	bool quoted = false;

	for (char *at = text; *at; at++) {
		if (quoted && at[0] == '\\' && at[1])
			at++;
		else if (*at == '"' || *at == '\n')
			quoted = *at == '"' && !quoted;
		else if (!quoted && (*at == '#' || !strncmp(at, "//", 2)))
			memset(at, ' ', strcspn(at, "\n"));
	}
}

struct json_object *settings_load(const char *path, struct json_error *error)
{
	char *text;

	if (text_read_file(path, FILE_MAX, &text, error))
		return NULL;
	blank_comments(text);

	struct json_object *file = json_parse(text, strlen(text), error);
	uint64_t version = json_get_uint(file, "version", 1, UINT32_MAX, SETTINGS_VERSION, error);

	free(text);
	if (version != SETTINGS_VERSION)
		json_fail(error, "it has version %u, and this %s reads version %d; upgrade %s",
			  (unsigned)version, program_invocation_short_name, SETTINGS_VERSION,
			  program_invocation_short_name);
	if (!json_failed(error))
		return file;
	json_object_put(file);
	return NULL;
}

static void check_key(const char *key, const char *const *keys, struct json_error *error)
{
	struct suggestion suggestion;

	suggest_start(&suggestion, key);
	for (; *keys; keys++) {
		if (!strcmp(*keys, key))
			return;
		suggest_consider(&suggestion, *keys);
	}
	json_fail(error, "there is no setting \"%.64s\" (`man %s.json` lists them)%s", key,
		  program_invocation_short_name, suggest_text(&suggestion));
}

void settings_check_keys(struct json_object *file, const char *const *keys,
			 struct json_error *error)
{
	json_object_object_foreach(file, key, value) {
		(void)value;
		if (strcmp(key, "version") != 0)
			check_key(key, keys, error);
	}
}

void settings_path(char path[PATH_MAX], struct json_object *file, const char *key,
		   const char *origin, struct json_error *error)
{
	const char *text = json_get_string(file, key, PATH_MAX - 1, NULL, error);
	const char *slash = strrchr(origin, '/');

	if (!text)
		return;

	int directory = text[0] == '/' || !slash ? 0 : (int)(slash + 1 - origin);

	if (!text[0] || snprintf(path, PATH_MAX, "%.*s%s", directory, origin, text) >= PATH_MAX)
		json_fail(error, "\"%s\" must be a path", key);
}

const char *settings_item(struct json_object *file, const char *key, size_t index,
			  struct json_error *error)
{
	struct json_object *value;

	if (json_failed(error) || !json_object_object_get_ex(file, key, &value))
		return NULL;

	bool is_list = json_object_is_type(value, json_type_array);

	if (index >= (is_list ? json_length(value) : 1))
		return NULL;

	struct json_object *item = is_list ? json_object_array_get_idx(value, index) : value;

	if (json_object_is_type(item, json_type_string))
		return json_object_get_string(item);
	json_fail(error, "\"%s\" must be a string, or a list of strings", key);
	return NULL;
}

uint32_t settings_number(const char *what, const char *text, uint32_t min, uint32_t max,
			 struct json_error *error)
{
	char *end;
	/* Not base 0: a leading zero must not mean octal. */
	unsigned long long value = strtoull(text, &end, strncasecmp(text, "0x", 2) ? 10 : 16);

	if (isdigit((unsigned char)text[0]) && !*end && value >= min && value <= max)
		return (uint32_t)value;
	json_fail(error, "%s must be a number from %u to %u, not \"%s\"", what, min, max, text);
	return min;
}

unsigned settings_choice(const char *what, const char *text, const char *const *names,
			 struct json_error *error)
{
	char list[JSON_ERROR_MAX] = "";

	for (unsigned i = 0; names[i]; i++) {
		size_t used = strlen(list);

		if (!strcmp(names[i], text))
			return i;
		snprintf(list + used, sizeof(list) - used, "%s%s", i ? ", " : "", names[i]);
	}
	json_fail(error, "%s cannot be \"%s\"; use one of: %s", what, text, list);
	return 0;
}

static char quoted_keys[32][32];

/* Its own place, the first free one, or NULL. */
static char *place_of_key(const char *key)
{
	size_t length = strlen(key);

	for (size_t i = 0; i < ARRAY_SIZE(quoted_keys); i++) {
		char *quoted = quoted_keys[i];

		if (!*quoted || (!strncmp(quoted + 1, key, length) && quoted[length + 1] == '"'))
			return quoted;
	}
	return NULL;
}

void settings_note_key(const char *key)
{
	char *quoted = place_of_key(key);

	if (quoted && !*quoted)
		snprintf(quoted, sizeof(quoted_keys[0]), "\"%s\"", key);
}

const char *settings_spell(const char *flag)
{
	const char *quoted = place_of_key(flag + strlen("--"));

	return quoted && *quoted ? quoted : flag;
}
