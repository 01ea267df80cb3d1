#include "common/claims.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/frame.h"
#include "common/util.h"

static const char *const kinds[] = {
	[TTP_CONTEXT_DELIVER] = "deliver",
	[TTP_CONTEXT_COPY] = "copy",
	[TTP_CONTEXT_REDUCE] = "reduce",
	[TTP_CONTEXT_ALLREDUCE] = "all-reduce",
};

static const char *const routes[] = {
	[TTP_ROUTE_SWITCHES] = "switches",   [TTP_ROUTE_DIRECT] = "direct",
	[TTP_ROUTE_UNASKED] = "unasked",     [TTP_ROUTE_NO_MANAGER] = "no-manager",
	[TTP_ROUTE_UNMANAGED] = "unmanaged", [TTP_ROUTE_NO_SWITCH] = "no-switch",
	[TTP_ROUTE_ENCRYPTED] = "encrypted", [TTP_ROUTE_NO_QUOTA] = "no-quota",
	[TTP_ROUTE_REFUSED] = "refused",     [TTP_ROUTE_BROKEN] = "broken",
};

const char *claim_kind_name(enum ttp_context_kind kind)
{
	return kinds[kind];
}

const char *claim_route_name(enum ttp_route route)
{
	return routes[route];
}

/* `count` if it is not among them. */
static unsigned find_name(const char *const *names, unsigned count, const char *name)
{
	unsigned at = 0;

	while (at < count && strcmp(names[at], name) != 0)
		at++;
	return at;
}

bool claim_is_valid(const struct context_request *request)
{
	return (unsigned)request->kind < ARRAY_SIZE(kinds) && request->size >= 2 &&
	       request->size <= TTP_CONTEXT_MEMBERS_MAX && request->rank < request->size &&
	       request->service;
}

void claim_print(struct json_object *row, const struct context_request *request)
{
	json_set_uint(row, "id", request->id);
	json_set_uint(row, "fingerprint", request->fingerprint);
	json_set_string(row, "kind", kinds[request->kind]);
	json_set_uint(row, "rank", request->rank);
	json_set_uint(row, "size", request->size);
}

void claim_parse(struct context_request *request, struct json_object *row, struct json_error *error)
{
	request->id = (uint32_t)json_need_uint(row, "id", 0, UINT32_MAX, error);
	request->fingerprint = json_need_uint(row, "fingerprint", 0, UINT64_MAX, error);
	request->size = (uint16_t)json_need_uint(row, "size", 2, TTP_CONTEXT_MEMBERS_MAX, error);
	request->rank = (uint16_t)json_need_uint(row, "rank", 0, request->size - 1U, error);

	unsigned kind =
		find_name(kinds, ARRAY_SIZE(kinds), json_need_string(row, "kind", SIZE_MAX, error));

	if (kind == ARRAY_SIZE(kinds))
		json_fail(error, "\"kind\" must be deliver, copy, reduce or all-reduce");
	else
		request->kind = (enum ttp_context_kind)kind;
}

void offer_print(struct json_object *row, const struct context_offer *offer)
{
	json_set_string(row, "route", routes[offer->route]);
	if (offer->route != TTP_ROUTE_SWITCHES)
		return;
	json_set_uint(row, "switch", offer->first_switch);
	json_set_uint(row, "service", offer->service);
	json_set_uint(row, "generation", offer->generation);
}

void offer_parse(struct context_offer *offer, struct json_object *row, struct json_error *error)
{
	unsigned route = find_name(routes, ARRAY_SIZE(routes),
				   json_need_string(row, "route", SIZE_MAX, error));

	*offer = (struct context_offer){ .route = route < ARRAY_SIZE(routes) ? (enum ttp_route)route
									     : TTP_ROUTE_REFUSED };
	if (offer->route != TTP_ROUTE_SWITCHES)
		return;
	offer->first_switch = (uint32_t)json_need_uint(row, "switch", 1, NODE_ID_MAX, error);
	offer->service = (uint16_t)json_need_uint(row, "service", 1, UINT16_MAX, error);
	offer->generation = (uint32_t)json_need_uint(row, "generation", 1, UINT32_MAX, error);
}

uint16_t service_of_key(const char *key, struct json_error *error)
{
	unsigned long service = key[strspn(key, "0123456789")] ? 0 : strtoul(key, NULL, 10);

	if (*key != '0' && service && service <= UINT16_MAX)
		return (uint16_t)service;
	json_fail(error, "\"%.16s\" is no service from 1 to 65535", key);
	return 0;
}

void service_row_set(struct json_object *message, const char *table, uint16_t service,
		     struct json_object *row)
{
	struct json_object *rows = json_object_object_get(message, table);
	char key[sizeof("65535")];

	if (!rows)
		rows = json_set_object(message, table);
	snprintf(key, sizeof(key), "%u", service);
	if (!rows || json_object_object_add(rows, key, row))
		json_object_put(row);
}
