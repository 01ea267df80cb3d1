#include <stdlib.h>
#include <sys/random.h>

#include "lib/libfabric/atomics.h"
#include "lib/libfabric/endpoint.h"
#include "lib/libfabric/region.h"

void domain_hold(struct domain *domain)
{
	domain_lock(domain);
	domain->users++;
	domain_unlock(domain);
}

int domain_release_unused(struct domain *domain, const unsigned *users)
{
	domain_lock(domain);
	bool busy = *users;

	domain->users -= !busy;
	domain_unlock(domain);
	return busy ? -FI_EBUSY : 0;
}

void domain_release(struct domain *domain)
{
	domain_release_unused(domain, &(unsigned){ 0 });
}

static int domain_close(struct fid *fid)
{
	struct domain *domain = container_of(fid, struct domain, fid.fid);

	if (domain->users)
		return -FI_EBUSY;
	list_for_each(op, &domain->spare_ops, struct op, link)
		free(op);
	index_destroy(&domain->regions);
	pthread_mutex_destroy(&domain->lock);
	domain->fabric->users--;
	free(domain);
	return 0;
}

static int query_atomic(struct fid_domain *fid UNUSED, enum fi_datatype datatype, enum fi_op op,
			struct fi_atomic_attr *attr, uint64_t flags)
{
	if (flags && flags != FI_FETCH_ATOMIC && flags != FI_COMPARE_ATOMIC)
		return flags & FI_TAGGED ? -FI_EOPNOTSUPP : -FI_EBADFLAGS;
	if (!atomic_is_valid(datatype, op, flags))
		return -FI_EOPNOTSUPP;
	if (attr)
		*attr = (struct fi_atomic_attr){ ATOMIC_BYTES_MAX / atomic_size(datatype),
						 atomic_size(datatype) };
	return 0;
}

static struct fi_ops fid_ops = FID_OPS(domain_close, NOT_OFFERED, NOT_OFFERED);

static struct fi_ops_domain domain_ops = {
	.size = sizeof(domain_ops),
	.av_open = av_open,
	.cq_open = cq_open,
	.endpoint = endpoint_open,
	.scalable_ep = NOT_OFFERED,
	.cntr_open = NOT_OFFERED,
	.poll_open = NOT_OFFERED,
	.stx_ctx = NOT_OFFERED,
	.srx_ctx = NOT_OFFERED,
	.query_atomic = query_atomic,
	.query_collective = NOT_OFFERED,
};

int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **opened,
		void *context)
{
	uint64_t seed;

	if (!info || !info_is_ours(info))
		return -FI_EINVAL;
	if (getentropy(&seed, sizeof(seed)))
		return -FI_EIO;
	struct domain *domain = calloc(1, sizeof(*domain));
	int mode = info->domain_attr ? info->domain_attr->mr_mode : 0;

	if (!domain)
		return -FI_ENOMEM;
	domain->fid = (struct fid_domain){ { FI_CLASS_DOMAIN, context, &fid_ops },
					   &domain_ops,
					   &region_ops };
	domain->fabric = container_of(fabric, struct fabric, fid);
	domain->fabric->users++;
	domain->first_thread = pthread_self();
	domain->seed = seed;
	domain->virtual_addresses = mode & (MR_BASIC | FI_MR_VIRT_ADDR);
	domain->own_keys = mode & (MR_BASIC | FI_MR_PROV_KEY);
	pthread_mutex_init(&domain->lock, NULL);
	index_init(&domain->regions, seed);
	list_init(&domain->spare_ops);
	*opened = &domain->fid;
	return 0;
}
