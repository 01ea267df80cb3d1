#include "ttpd/usage.h"

#include "ttpd/session/leftovers.h"
#include "ttpd/session/services.h"

void usage_configure(const struct settings *settings)
{
	users_set_quotas(&settings->quotas);
	services_reserve(&settings->quotas);
}

static void add_user(void *rows, const struct user_report *report)
{
	struct json_object *row = json_append_object(rows);

	json_set_uint(row, "uid", report->uid);
	json_set_bool(row, "exempt", report->exempt);

	struct json_object *used = json_set_object(row, "used");
	struct json_object *refused = json_set_object(row, "refused");

	for (unsigned quota = 0; quota < QUOTA_COUNT; quota++) {
		const struct quota_kind *kind = &quota_kinds[quota];

		json_set_uint(used, kind->key, (report->used[quota] + kind->unit - 1) / kind->unit);
		json_set_uint(refused, kind->key, report->refused[quota]);
	}
}

struct json_object *usage_report(const struct settings *settings)
{
	const struct quotas *quotas = &settings->quotas;
	struct json_object *answer = json_object_new_object();
	struct json_object *limits = json_set_object(answer, "quotas");
	struct json_object *reserved = json_set_array(answer, "reserved-services");

	for (unsigned quota = 0; quota < QUOTA_COUNT; quota++)
		json_set_uint(limits, quota_kinds[quota].key, quotas->limits[quota]);
	for (uint32_t i = 0; i < quotas->reservation_count; i++) {
		struct json_object *row = json_append_object(reserved);

		json_set_uint(row, "uid", quotas->reservations[i].uid);
		json_set_uint(row, "first", quotas->reservations[i].first);
		json_set_uint(row, "last", quotas->reservations[i].last);
	}
	leftovers_collect();
	users_report(add_user, json_set_array(answer, "users"));
	return answer;
}
