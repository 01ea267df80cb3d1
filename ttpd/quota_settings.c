#include "ttpd/quota_settings.h"

#include <ctype.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>

#include "common/settings.h"

#define LIST_MAX 2048

static const char *const keys[] = {
#define X(name, key, standard, unit) key,
	QUOTAS(X)
#undef X
		NULL
};

void quotas_init(struct quotas *quotas)
{
	for (unsigned quota = 0; quota < QUOTA_COUNT; quota++)
		quotas->limits[quota] = quota_kinds[quota].standard;
}

static uid_t uid_of(const char *name, struct json_error *error)
{
	if (isdigit((unsigned char)name[0]) && !name[strspn(name, "0123456789")])
		return settings_number("a user's id", name, 0, UINT32_MAX - 1, error);

	const struct passwd *entry = getpwnam(name);

	if (!entry)
		json_fail(error, "\"reserved-services\": there is no user \"%.64s\"; give its id",
			  name);
	return entry ? entry->pw_uid : 0;
}

static uint16_t service_in(char *text, struct json_error *error)
{
	text += strspn(text, " \t");
	for (size_t length = strlen(text); length && isblank((unsigned char)text[length - 1]);)
		text[--length] = '\0';
	return (uint16_t)settings_number("a reserved service", text, 1, UINT16_MAX, error);
}

static void reserve(struct quotas *quotas, uid_t uid, char *range, struct json_error *error)
{
	struct reservation next = { .uid = uid, .first = service_in(strsep(&range, "-"), error) };

	next.last = range ? service_in(range, error) : next.first;
	if (next.last < next.first)
		json_fail(error, "\"reserved-services\": write %u-%u with the lower number first",
			  next.first, next.last);
	for (uint32_t i = 0; i < quotas->reservation_count; i++) {
		const struct reservation *old = &quotas->reservations[i];

		if (old->first <= next.last && next.first <= old->last)
			json_fail(error, "\"reserved-services\" names service %u twice",
				  MAX(old->first, next.first));
	}
	if (quotas->reservation_count == RESERVATIONS_MAX)
		json_fail(error, "\"reserved-services\" can have at most %d ranges",
			  RESERVATIONS_MAX);
	else
		quotas->reservations[quotas->reservation_count++] = next;
}

static void read_reservations(struct quotas *quotas, struct json_object *users,
			      struct json_error *error)
{
	json_object_object_foreach(users, name, value) {
		char list[LIST_MAX + 1], *rest = list;
		uid_t uid = uid_of(name, error);

		if (json_object_is_type(value, json_type_int))
			snprintf(list, sizeof(list), "%s", json_object_get_string(value));
		else
			snprintf(list, sizeof(list), "%s",
				 json_need_string(users, name, LIST_MAX, error));
		while (rest && !json_failed(error))
			reserve(quotas, uid, strsep(&rest, ","), error);
		if (json_failed(error))
			return;
	}
}

static void read_limits(struct quotas *quotas, struct json_object *limits, struct json_error *error)
{
	json_object_object_foreach(limits, key, value) {
		unsigned quota = settings_choice("a quota", key, keys, error);

		quotas->limits[quota] = (uint32_t)json_as_uint(value, key, 0, UINT32_MAX, error);
	}
}

void quotas_read(struct quotas *quotas, struct json_object *file, struct json_error *error)
{
	struct json_object *limits = json_get(file, "quotas", json_type_object, error);
	struct json_object *users = json_get(file, "reserved-services", json_type_object, error);

	if (limits)
		read_limits(quotas, limits, error);
	if (users)
		read_reservations(quotas, users, error);
}

void quotas_set(struct quotas *quotas, const char *text, struct json_error *error)
{
	char copy[64], *number = copy;

	snprintf(copy, sizeof(copy), "%s", text);

	const char *key = strsep(&number, "=");

	if (!number)
		json_fail(error, "--quota must be NAME=N, as in endpoints=100");

	unsigned quota = settings_choice("a quota", key, keys, error);

	quotas->limits[quota] = settings_number(key, number ? number : "", 0, UINT32_MAX, error);
}
