#include "lib/libfabric/region.h"

#include <stdlib.h>
#include <sys/random.h>

#define ACCESSES (FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)

struct region {
	struct fid_mr fid;
	struct index_node by_key;
	struct domain *domain;
	uint8_t *bytes;
	uint64_t size, base, access;
};

static bool is_remote(const struct region *region)
{
	return region->access & (FI_REMOTE_READ | FI_REMOTE_WRITE);
}

enum packet_status region_locate(const struct domain *domain, const struct packet *request,
				 uint64_t access, uint8_t **bytes)
{
	const struct region *region =
		index_first(&domain->regions, request->key, struct region, by_key);

	if (!region)
		return STATUS_NO_KEY;
	if (access & ~region->access)
		return STATUS_NO_ACCESS;
	uint64_t offset = request->address - region->base;

	if (offset > region->size || request->size > region->size - offset)
		return STATUS_OUT_OF_BOUNDS;
	*bytes = region->bytes + offset;
	return STATUS_DONE;
}

static int region_close(struct fid *fid)
{
	struct region *region = container_of(fid, struct region, fid.fid);

	domain_lock(region->domain);
	if (is_remote(region))
		index_remove(&region->domain->regions, &region->by_key);
	region->domain->users--;
	domain_unlock(region->domain);
	free(region);
	return 0;
}

static struct fi_ops fid_ops = FID_OPS(region_close, NOT_OFFERED, NOT_OFFERED);

static int publish(struct domain *domain, struct region *region)
{
	uint64_t *key = &region->fid.key;

	if (domain->own_keys && getentropy(key, sizeof(*key)))
		return -FI_EIO;
	if (*key == FI_KEY_NOTAVAIL)
		return -FI_EKEYREJECTED;
	if (index_find(&domain->regions, *key, NULL))
		return -FI_ENOKEY;
	index_add(&domain->regions, &region->by_key, *key);
	return 0;
}

static int register_buffer(struct fid *fid, const void *buffer, size_t size, uint64_t access,
			   uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **opened,
			   void *context)
{
	struct domain *domain = container_of(fid, struct domain, fid.fid);

	if (flags)
		return -FI_EBADFLAGS;
	if (access & ~ACCESSES || offset || (size && !buffer) || (uintptr_t)buffer + size < size)
		return -FI_EINVAL;
	struct region *region = malloc(sizeof(*region));

	if (!region)
		return -FI_ENOMEM;
	*region = (struct region){ .fid = { { FI_CLASS_MR, context, &fid_ops }, region, key },
				   .domain = domain,
				   .bytes = (uint8_t *)buffer,
				   .size = size,
				   .base = domain->virtual_addresses ? (uintptr_t)buffer : 0,
				   .access = access };
	domain_lock(domain);
	int error = is_remote(region) ? publish(domain, region) : 0;

	domain->users += !error;
	domain_unlock(domain);
	if (error)
		free(region);
	else
		*opened = &region->fid;
	return error;
}

static int register_vector(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access,
			   uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **opened,
			   void *context)
{
	if (count != 1)
		return -FI_EINVAL;
	return register_buffer(fid, iov->iov_base, iov->iov_len, access, offset, key, flags, opened,
			       context);
}

/* `iface` counts only with FI_HMEM, which we do not offer. */
static int register_described(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
			      struct fid_mr **opened)
{
	const struct fabric *fabric = container_of(fid, struct domain, fid.fid)->fabric;

	if (FI_VERSION_GE(fabric->fid.api_version, FI_VERSION(1, 5)) && attr->auth_key_size)
		return -FI_EINVAL;
	return register_vector(fid, attr->mr_iov, attr->iov_count, attr->access, attr->offset,
			       attr->requested_key, flags, opened, attr->context);
}

struct fi_ops_mr region_ops = {
	.size = sizeof(region_ops),
	.reg = register_buffer,
	.regv = register_vector,
	.regattr = register_described,
};
