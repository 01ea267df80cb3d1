/* The fabric, and its event queues, which applications open although nothing of ours is an event.
 */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/libfabric/cq.h"

struct eq {
	struct fid_eq fid;
	struct fabric *fabric;
};

ssize_t not_offered(void)
{
	return -FI_ENOSYS;
}

const char *explain_error(int error, char *buffer, size_t size)
{
	const char *text = error >= FI_ERRNO_OFFSET ? fi_strerror(error) : ttp_strerror(error);

	if (error == EPROTO || error == EBADMSG)
		text = "the peer broke the provider's protocol; give all hosts the same "
		       "libttp-fi.so";
	else if (error == ECONNABORTED)
		text = "the peer has given us up; run it with FI_LOG_LEVEL=warn to see why";
	else if (error == EBADRQC)
		text = "the peer's memory region or endpoint does not allow this access";
	else if (error == ECANCELED)
		text = "the receive was cancelled";
	if (!buffer || !size)
		return text;
	snprintf(buffer, size, "%s", text);
	return buffer;
}

static ssize_t eq_read(struct fid_eq *fid UNUSED, uint32_t *event UNUSED, void *buffer UNUSED,
		       size_t size UNUSED, uint64_t flags UNUSED)
{
	return -FI_EAGAIN;
}

static ssize_t eq_read_error(struct fid_eq *fid UNUSED, struct fi_eq_err_entry *entry UNUSED,
			     uint64_t flags UNUSED)
{
	return -FI_EAGAIN;
}

static ssize_t eq_wait(struct fid_eq *fid UNUSED, uint32_t *event UNUSED, void *buffer UNUSED,
		       size_t size UNUSED, int timeout_ms, uint64_t flags UNUSED)
{
	poll(NULL, 0, timeout_ms);
	return -FI_EAGAIN;
}

static const char *eq_explain(struct fid_eq *fid UNUSED, int error, const void *data UNUSED,
			      char *buffer, size_t size)
{
	return explain_error(error, buffer, size);
}

static int eq_close(struct fid *fid)
{
	struct eq *eq = container_of(fid, struct eq, fid.fid);

	eq->fabric->users--;
	free(eq);
	return 0;
}

static struct fi_ops eq_fid_ops = FID_OPS(eq_close, NOT_OFFERED, NOT_OFFERED);

static struct fi_ops_eq eq_ops = {
	.size = sizeof(eq_ops),
	.read = eq_read,
	.readerr = eq_read_error,
	.write = NOT_OFFERED,
	.sread = eq_wait,
	.strerror = eq_explain,
};

static int eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **opened,
		   void *context)
{
	if (attr && (attr->flags & FI_WRITE || attr->wait_obj > FI_WAIT_UNSPEC))
		return -FI_ENOSYS;
	struct eq *eq = malloc(sizeof(*eq));

	if (!eq)
		return -FI_ENOMEM;
	eq->fid = (struct fid_eq){ { FI_CLASS_EQ, context, &eq_fid_ops }, &eq_ops };
	eq->fabric = container_of(fabric, struct fabric, fid);
	eq->fabric->users++;
	*opened = &eq->fid;
	return 0;
}

static int try_wait(struct fid_fabric *fabric UNUSED, struct fid **fids, int count)
{
	int error = 0;

	for (int i = 0; i < count && !error; i++)
		error = fids[i]->fclass == FI_CLASS_CQ
				? cq_try_wait(container_of(fids[i], struct cq, fid.fid))
				: -FI_EINVAL;
	return error;
}

static int fabric_close(struct fid *fid)
{
	struct fabric *fabric = container_of(fid, struct fabric, fid.fid);

	if (fabric->users)
		return -FI_EBUSY;
	free(fabric);
	return 0;
}

static struct fi_ops fid_ops = FID_OPS(fabric_close, NOT_OFFERED, NOT_OFFERED);

static struct fi_ops_fabric fabric_ops = {
	.size = sizeof(fabric_ops),
	.domain = domain_open,
	.passive_ep = NOT_OFFERED,
	.eq_open = eq_open,
	.wait_open = NOT_OFFERED,
	.trywait = try_wait,
};

int fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **opened, void *context)
{
	if (!info_is_ours(&(struct fi_info){ .fabric_attr = attr }))
		return -FI_ENODATA;
	struct fabric *fabric = calloc(1, sizeof(*fabric));

	if (!fabric)
		return -FI_ENOMEM;
	fabric->fid = (struct fid_fabric){ { FI_CLASS_FABRIC, context, &fid_ops },
					   &fabric_ops,
					   attr->api_version };
	*opened = &fabric->fid;
	return 0;
}
