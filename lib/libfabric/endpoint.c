#include "lib/libfabric/endpoint.h"

#include <string.h>

atomic_uint endpoints_polled;

static int bind_cq(struct endpoint *endpoint, struct cq *cq, uint64_t flags)
{
	struct binding *bindings[] = { flags & FI_TRANSMIT ? &endpoint->tx : NULL,
				       flags & FI_RECV ? &endpoint->rx : NULL };

	if (flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION) ||
	    !(flags & (FI_TRANSMIT | FI_RECV)))
		return -FI_EBADFLAGS;
	if (cq->domain != endpoint->domain)
		return -FI_EDOMAIN;
	if ((bindings[0] && bindings[0]->cq) || (bindings[1] && bindings[1]->cq))
		return -FI_EINVAL;
	for (size_t i = 0; i < ARRAY_SIZE(bindings); i++) {
		if (!bindings[i])
			continue;
		if (endpoint->tx.cq != cq && endpoint->rx.cq != cq)
			list_append(&cq->bindings, &bindings[i]->link);
		bindings[i]->cq = cq;
		bindings[i]->selective = flags & FI_SELECTIVE_COMPLETION;
		cq->users++;
	}
	return 0;
}

static int bind_av(struct endpoint *endpoint, struct av *av)
{
	if (av->domain != endpoint->domain)
		return -FI_EDOMAIN;
	if (endpoint->av)
		return -FI_EINVAL;
	endpoint->av = av;
	av->users++;
	return 0;
}

static int bind_object(struct fid *fid, struct fid *object, uint64_t flags)
{
	struct endpoint *endpoint = container_of(fid, struct endpoint, fid.fid);
	int error = 0;

	domain_lock(endpoint->domain);
	if (endpoint->enabled)
		error = -FI_EOPBADSTATE;
	else if (object->fclass == FI_CLASS_CQ)
		error = bind_cq(endpoint, container_of(object, struct cq, fid.fid), flags);
	else if (object->fclass == FI_CLASS_AV)
		error = bind_av(endpoint, container_of(object, struct av, fid.fid));
	else if (object->fclass != FI_CLASS_EQ)
		error = -FI_EINVAL;
	domain_unlock(endpoint->domain);
	return error;
}

static int enable(struct endpoint *endpoint)
{
	if (!endpoint->av)
		return -FI_ENOAV;
	if ((!endpoint->tx.cq && endpoint->caps & (FI_SEND | FI_READ | FI_WRITE)) ||
	    (!endpoint->rx.cq && endpoint->caps & (FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE) &&
	     (endpoint->caps & FI_RECV || !endpoint->tx.cq)))
		return -FI_ENOCQ;
	endpoint->enabled = true;
	return 0;
}

static int access_op_flags(struct endpoint *endpoint, uint64_t *flags, bool set)
{
	uint64_t direction = *flags & (FI_TRANSMIT | FI_RECV), given = *flags & ~direction;
	struct binding *binding = direction == FI_RECV ? &endpoint->rx : &endpoint->tx;

	if (direction != FI_RECV && direction != FI_TRANSMIT)
		return -FI_EINVAL;
	if (!set)
		*flags = binding->op_flags;
	else if (given & ~(direction == FI_RECV ? RX_OP_FLAGS : TX_OP_FLAGS))
		return -FI_EBADFLAGS;
	else
		binding->op_flags = given;
	return 0;
}

static int control(struct fid *fid, int command, void *argument)
{
	struct endpoint *endpoint = container_of(fid, struct endpoint, fid.fid);
	int error = -FI_ENOSYS;

	domain_lock(endpoint->domain);
	if (command == FI_ENABLE)
		error = enable(endpoint);
	else if (command == FI_GETOPSFLAG || command == FI_SETOPSFLAG)
		error = access_op_flags(endpoint, argument, command == FI_SETOPSFLAG);
	domain_unlock(endpoint->domain);
	return error;
}

/* Whatever has completed is with the daemon, which delivers it. The rest is dropped unreported. */
static int endpoint_close(struct fid *fid)
{
	struct endpoint *endpoint = container_of(fid, struct endpoint, fid.fid);
	struct domain *domain = endpoint->domain;

	domain_lock(domain);
	cq_unbind(&endpoint->tx);
	cq_unbind(&endpoint->rx);
	ttp_close(endpoint->ttp);
	receives_destroy(endpoint);
	peers_destroy(endpoint);
	if (endpoint->av)
		endpoint->av->users--;
	domain_unlock(domain);
	matcher_destroy(&endpoint->matcher);
	index_destroy(&endpoint->by_address);
	index_destroy(&endpoint->by_id);
	index_destroy(&endpoint->by_context);
	index_destroy(&endpoint->claimed);
	endpoints_polled -= endpoint->polled;
	free(endpoint);
	domain_release(domain);
	return 0;
}

static ssize_t cancel(struct fid *fid, void *context)
{
	return receive_cancel(container_of(fid, struct endpoint, fid.fid), context);
}

static int get_option(struct fid *fid UNUSED, int level UNUSED, int name UNUSED, void *value UNUSED,
		      size_t *size UNUSED)
{
	return -FI_ENOPROTOOPT;
}

static int set_option(struct fid *fid UNUSED, int level UNUSED, int name UNUSED,
		      const void *value UNUSED, size_t size UNUSED)
{
	return -FI_ENOPROTOOPT;
}

static int get_name(struct fid *fid, void *buffer, size_t *size)
{
	const struct endpoint *endpoint = container_of(fid, struct endpoint, fid.fid);
	uint8_t name[NAME_SIZE];
	size_t room = *size;

	name_write(ttp_local_address(endpoint->ttp), name);
	if (room)
		memcpy(buffer, name, MIN(room, NAME_SIZE));
	*size = NAME_SIZE;
	return room < NAME_SIZE ? -FI_ETOOSMALL : 0;
}

static struct fi_ops fid_ops = FID_OPS(endpoint_close, bind_object, control);

static struct fi_ops_ep endpoint_ops = {
	.size = sizeof(endpoint_ops),
	.cancel = cancel,
	.getopt = get_option,
	.setopt = set_option,
	.tx_ctx = NOT_OFFERED,
	.rx_ctx = NOT_OFFERED,
	.rx_size_left = NOT_OFFERED,
	.tx_size_left = NOT_OFFERED,
};

static struct fi_ops_cm connection_ops = {
	.size = sizeof(connection_ops),
	.setname = NOT_OFFERED,
	.getname = get_name,
	.getpeer = NOT_OFFERED,
	.connect = NOT_OFFERED,
	.listen = NOT_OFFERED,
	.accept = NOT_OFFERED,
	.reject = NOT_OFFERED,
	.shutdown = NOT_OFFERED,
	.join = NOT_OFFERED,
};

static int attach(const struct fi_info *info, struct ttp_endpoint **ttp)
{
	struct ttp_address wanted = { .service = TTP_ANY_SERVICE };

	name_read(info->src_addr, info->src_addrlen, &wanted);
	int error = ttp_open(ttp, wanted.service, TTP_REPORT_SENDERS);

	if (error) {
		FI_WARN(&provider, FI_LOG_EP_CTRL, "%s\n", ttp_strerror(error));
		return fabric_error(error);
	}
	if (!wanted.node || wanted.node == ttp_local_address(*ttp).node)
		return 0;
	ttp_close(*ttp);
	return -FI_EADDRNOTAVAIL;
}

static void binding_init(struct binding *binding, struct endpoint *endpoint, uint64_t op_flags)
{
	*binding = (struct binding){ .endpoint = endpoint, .op_flags = op_flags, .watched_fd = -1 };
	list_init(&binding->link);
}

int endpoint_open(struct fid_domain *fid, struct fi_info *info, struct fid_ep **opened,
		  void *context)
{
	struct domain *domain = container_of(fid, struct domain, fid);

	if (!info || !info_is_ours(info))
		return -FI_EINVAL;
	struct endpoint *endpoint = calloc(1, sizeof(*endpoint));
	int error = endpoint ? attach(info, &endpoint->ttp) : -FI_ENOMEM;

	if (error) {
		free(endpoint);
		return error;
	}
	endpoint->fid = (struct fid_ep){ .fid = { FI_CLASS_EP, context, &fid_ops },
					 .ops = &endpoint_ops,
					 .cm = &connection_ops,
					 .msg = &message_ops,
					 .rma = &rma_ops,
					 .tagged = &tagged_ops,
					 .atomic = &atomic_ops };
	endpoint->domain = domain;
	endpoint->caps = caps_in_full(info->caps);
	binding_init(&endpoint->tx, endpoint, info->tx_attr ? info->tx_attr->op_flags : 0);
	binding_init(&endpoint->rx, endpoint, info->rx_attr ? info->rx_attr->op_flags : 0);
	list_init(&endpoint->peers);
	list_init(&endpoint->busy);
	list_init(&endpoint->starved);
	list_init(&endpoint->open_receives);
	list_init(&endpoint->claims);
	index_init(&endpoint->by_address, domain->seed);
	index_init(&endpoint->by_id, domain->seed);
	index_init(&endpoint->by_context, domain->seed);
	index_init(&endpoint->claimed, domain->seed);
	matcher_init(&endpoint->matcher, domain->seed);
	domain_hold(domain);
	*opened = &endpoint->fid;
	return 0;
}
