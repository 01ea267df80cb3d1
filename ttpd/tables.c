#include "ttpd/tables.h"

#include <errno.h>
#include <stdlib.h>

#include "common/util.h"

void tables_free(struct tables *tables)
{
	if (!tables)
		return;
	for (size_t i = 0; i < tables->destination_count; i++) {
		struct destination *destination = &tables->destinations[i];

		if (destination->fallback)
			free(destination->fallback->ways);
		free(destination->fallback);
		free(destination->ways);
	}
	free(tables->destinations);
	free(tables->by_address);
	explicit_bzero(&tables->pod_keys, sizeof(tables->pod_keys));
	explicit_bzero(&tables->link_keys, sizeof(tables->link_keys));
	free(tables);
}

int tables_port(const struct tables *tables, const char *name)
{
	for_each_bit(port, tables->ports)
		if (!strcmp(tables->port[port].name, name))
			return (int)port;
	return -ENODEV;
}

uint32_t tables_resolve(const struct tables *tables, const char *name)
{
	if (!name[0])
		return 0;
	if (!strcmp(tables->name, name))
		return tables->id;
	for (size_t i = 0; i < tables->destination_count; i++)
		if (!strcmp(tables->destinations[i].name, name))
			return tables->destinations[i].id;
	return 0;
}

bool tables_address_in_prefix(const struct tables *tables, uint32_t id, struct ip_address *address)
{
	*address = tables->address;

	uint8_t *low = address->bytes + ip_size(address) - 3;

	put24(low, (get24(low) & ~tables->host_mask) | id);
	return id <= tables->host_mask;
}

static int compare_addresses(const void *a, const void *b)
{
	const struct destination *const *left = a, *const *right = b;

	return ip_compare(&(*left)->address, &(*right)->address);
}

static int compare_with_address(const void *address, const void *entry)
{
	const struct destination *const *destination = entry;

	return ip_compare(address, &(*destination)->address);
}

uint32_t tables_id_at(const struct tables *tables, const struct ip_address *address)
{
	if (tables->standalone) {
		uint32_t id = get24(address->bytes + ip_size(address) - 3) & tables->host_mask;
		struct ip_address expected;

		tables_address_in_prefix(tables, id, &expected);
		return ip_compare(address, &expected) == 0 ? id : 0;
	}
	if (!tables->address_count)
		return 0;

	const struct destination *const *found =
		bsearch(address, tables->by_address, tables->address_count, sizeof(void *),
			compare_with_address);

	return found ? (*found)->id : 0;
}

int tables_index_addresses(struct tables *tables)
{
	tables->by_address = calloc(tables->destination_count + 1, sizeof(void *));
	if (!tables->by_address)
		return -ENOMEM;
	for (size_t i = 0; i < tables->destination_count; i++)
		if (tables->destinations[i].address.version)
			tables->by_address[tables->address_count++] = &tables->destinations[i];
	qsort(tables->by_address, tables->address_count, sizeof(void *), compare_addresses);
	return 0;
}
