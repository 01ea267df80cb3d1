/* Addresses, and address vectors. Both types are a table, and an fi_addr_t is an index. */
#pragma once

#include "common/address.h"
#include "lib/libfabric/provider.h"

#define NAME_SIZE 8

void name_write(struct ttp_address address, uint8_t name[NAME_SIZE]);
/* False if it is no name of ours. Node and service may be 0, for this one and any. */
bool name_read(const void *name, size_t size, struct ttp_address *address);
/* A node's name or id and a service's number, of which either may be NULL; or ttp://NODE:SERVICE */
int name_resolve(const char *node, const char *service, struct ttp_address *address);

struct av_entry {
	struct index_node by_address;
	struct ttp_address address;
	fi_addr_t number;
	uint64_t serial; /* of its latest insertion */
	unsigned insertions;
};

struct av {
	struct fid_av fid;
	struct domain *domain;
	unsigned users;
	struct av_entry **entries;
	size_t capacity, first_free; /* none before it is */
	struct index by_address;
	uint64_t serial;
};

int av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **opened,
	    void *context);

/* Both give NULL if there is none. */
static inline struct av_entry *av_entry(const struct av *av, fi_addr_t number)
{
	return number < av->capacity ? av->entries[number] : NULL;
}

static inline struct av_entry *av_find(const struct av *av, struct ttp_address address)
{
	return index_first(&av->by_address, service_key(address), struct av_entry, by_address);
}
