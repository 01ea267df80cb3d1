/* Claims on contexts and the offers that answer them, in the form of the manager protocol. */
#pragma once

#include "common/json.h"
#include "lib/context/offer.h"

/* On one node. */
#define CLAIMS_MAX 512

const char *claim_kind_name(enum ttp_context_kind kind);
const char *claim_route_name(enum ttp_route route);

bool claim_is_valid(const struct context_request *request);
/* All but the service, which is the row's key. */
void claim_print(struct json_object *row, const struct context_request *request);
void claim_parse(struct context_request *request, struct json_object *row,
		 struct json_error *error);

void offer_print(struct json_object *row, const struct context_offer *offer);
/* A route that a later version has made up reads as TTP_ROUTE_REFUSED. */
void offer_parse(struct context_offer *offer, struct json_object *row, struct json_error *error);

static inline bool offer_equal(const struct context_offer *a, const struct context_offer *b)
{
	return a->route == b->route && a->first_switch == b->first_switch &&
	       a->service == b->service && a->generation == b->generation;
}

/* The tables of a message of the type "contexts" have services as their keys. */
uint16_t service_of_key(const char *key, struct json_error *error);
/* Takes the row; NULL is a deletion. Makes the table if the message has none. */
void service_row_set(struct json_object *message, const char *table, uint16_t service,
		     struct json_object *row);
