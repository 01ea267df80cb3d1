#include "lib/libfabric/av.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/bytes.h"

#define NAME_FORMAT 1
#define HOST_MAX    256
#define SCHEME	    "ttp://"

void name_write(struct ttp_address address, uint8_t name[NAME_SIZE])
{
	put16(put16(put24(put8(name, NAME_FORMAT), address.node), address.service), 0);
}

bool name_read(const void *name, size_t size, struct ttp_address *address)
{
	const uint8_t *bytes = name;

	if (!name || size != NAME_SIZE || bytes[0] != NAME_FORMAT || get16(bytes + 6))
		return false;
	*address = (struct ttp_address){ .node = get24(bytes + 1), .service = get16(bytes + 4) };
	return true;
}

int name_resolve(const char *node, const char *service, struct ttp_address *address)
{
	char host[HOST_MAX], *end;

	*address = (struct ttp_address){ 0 };
	if (node && !service && !strncmp(node, SCHEME, strlen(SCHEME))) {
		node += strlen(SCHEME);
		const char *colon = strchrnul(node, ':');

		snprintf(host, sizeof(host), "%.*s", (int)(colon - node), node);
		node = host;
		service = *colon ? colon + 1 : NULL;
	}
	if (service) {
		unsigned long number = strtoul(service, &end, 10);

		if (end == service || *end || number > UINT16_MAX)
			return -FI_EINVAL;
		address->service = (uint16_t)number;
	}
	return node && ttp_resolve(node, &address->node) ? -FI_EADDRNOTAVAIL : 0;
}

static bool make_room(struct av *av)
{
	while (av_entry(av, av->first_free))
		av->first_free++;
	if (av->first_free < av->capacity)
		return true;
	size_t capacity = MAX(2 * av->capacity, 64);
	struct av_entry **entries = reallocarray(av->entries, capacity, sizeof(struct av_entry *));

	if (!entries)
		return false;
	while (av->capacity < capacity)
		entries[av->capacity++] = NULL;
	av->entries = entries;
	return true;
}

static int add(struct av *av, struct ttp_address address, fi_addr_t *number)
{
	struct av_entry *entry = av_find(av, address);

	if (!address.node || !address.service)
		return -FI_EINVAL;
	if (!entry) {
		if (!make_room(av) || !(entry = malloc(sizeof(*entry))))
			return -FI_ENOMEM;
		*entry = (struct av_entry){ .address = address, .number = av->first_free };
		av->entries[entry->number] = entry;
		index_add(&av->by_address, &entry->by_address, service_key(address));
	}
	entry->insertions++;
	entry->serial = ++av->serial;
	*number = entry->number;
	return 0;
}

static int insert(struct fid_av *fid, const void *names, size_t count, fi_addr_t *numbers,
		  uint64_t flags, void *context)
{
	struct av *av = container_of(fid, struct av, fid);
	int *errors = flags & FI_SYNC_ERR ? context : NULL, inserted = 0;

	if (flags & ~(FI_MORE | FI_SYNC_ERR))
		return -FI_EBADFLAGS;
	if (count > INT_MAX || (count && !names))
		return -FI_EINVAL;
	domain_lock(av->domain);
	for (size_t i = 0; i < count; i++) {
		fi_addr_t number = FI_ADDR_NOTAVAIL;
		struct ttp_address address;
		int error = name_read((const uint8_t *)names + i * NAME_SIZE, NAME_SIZE, &address)
				    ? add(av, address, &number)
				    : -FI_EINVAL;

		inserted += !error;
		if (numbers)
			numbers[i] = number;
		if (errors)
			errors[i] = -error;
	}
	domain_unlock(av->domain);
	return inserted;
}

static int insert_service(struct fid_av *fid, const char *node, const char *service,
			  fi_addr_t *number, uint64_t flags, void *context)
{
	struct ttp_address address;
	uint8_t name[NAME_SIZE];
	int error = name_resolve(node, service, &address);

	name_write(address, name);
	return error ? error : insert(fid, name, 1, number, flags, context);
}

static int remove_addresses(struct fid_av *fid, fi_addr_t *numbers, size_t count, uint64_t flags)
{
	struct av *av = container_of(fid, struct av, fid);
	int error = 0;

	if (flags)
		return -FI_EBADFLAGS;
	domain_lock(av->domain);
	for (size_t i = 0; i < count; i++) {
		struct av_entry *entry = av_entry(av, numbers[i]);

		if (!entry) {
			error = -FI_EINVAL;
		} else if (!--entry->insertions) {
			av->entries[entry->number] = NULL;
			av->first_free = MIN(av->first_free, entry->number);
			index_remove(&av->by_address, &entry->by_address);
			free(entry);
		}
	}
	domain_unlock(av->domain);
	return error;
}

static int look_up(struct fid_av *fid, fi_addr_t number, void *buffer, size_t *size)
{
	struct av *av = container_of(fid, struct av, fid);
	uint8_t name[NAME_SIZE];

	domain_lock(av->domain);
	const struct av_entry *entry = av_entry(av, number);

	if (entry) {
		name_write(entry->address, name);
		if (*size)
			memcpy(buffer, name, MIN(*size, NAME_SIZE));
		*size = NAME_SIZE;
	}
	domain_unlock(av->domain);
	return entry ? 0 : -FI_EINVAL;
}

static const char *print_name(struct fid_av *fid UNUSED, const void *name, char *text, size_t *size)
{
	struct ttp_address address = { 0 };

	name_read(name, NAME_SIZE, &address);
	*size = (size_t)snprintf(text, *size, SCHEME "%u:%u", address.node, address.service) + 1;
	return text;
}

static int av_close(struct fid *fid)
{
	struct av *av = container_of(fid, struct av, fid.fid);
	int error = domain_release_unused(av->domain, &av->users);

	if (error)
		return error;
	for (size_t i = 0; i < av->capacity; i++)
		free(av->entries[i]);
	index_destroy(&av->by_address);
	free(av->entries);
	free(av);
	return 0;
}

static struct fi_ops fid_ops = FID_OPS(av_close, NOT_OFFERED, NOT_OFFERED);

static struct fi_ops_av av_ops = {
	.size = sizeof(av_ops),
	.insert = insert,
	.insertsvc = insert_service,
	.insertsym = NOT_OFFERED,
	.remove = remove_addresses,
	.lookup = look_up,
	.straddr = print_name,
	.av_set = NOT_OFFERED,
};

int av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **opened,
	    void *context)
{
	if (!attr || attr->type > FI_AV_TABLE)
		return -FI_EINVAL;
	if (attr->name || attr->rx_ctx_bits || attr->flags & ~FI_SYMMETRIC)
		return -FI_ENOSYS;
	struct av *av = calloc(1, sizeof(*av));

	if (!av)
		return -FI_ENOMEM;
	if (attr->type == FI_AV_UNSPEC)
		attr->type = FI_AV_TABLE;
	av->fid = (struct fid_av){ { FI_CLASS_AV, context, &fid_ops }, &av_ops };
	av->domain = container_of(domain, struct domain, fid);
	index_init(&av->by_address, av->domain->seed);
	domain_hold(av->domain);
	*opened = &av->fid;
	return 0;
}
