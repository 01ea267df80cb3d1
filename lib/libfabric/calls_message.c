/* The many forms of fi_msg(3) and fi_tagged(3), each put as one operation. */
#include "lib/libfabric/endpoint.h"

static uint64_t rx_flags(struct fid_ep *fid)
{
	return endpoint_of(fid)->rx.op_flags;
}

/* `kind` is FI_MSG or FI_TAGGED. */
static ssize_t send_any(struct fid_ep *fid, uint64_t kind, const struct fi_msg_tagged *message,
			uint64_t flags)
{
	struct op op = { .context = message->context,
			 .kind = kind | FI_SEND,
			 .flags = flags,
			 .tag = message->tag,
			 .data = message->data };

	if (!op_take_vector(&op, message->msg_iov, message->iov_count))
		return -FI_EINVAL;
	return transmit_start(endpoint_of(fid), &op, message->addr);
}

static ssize_t receive_any(struct fid_ep *fid, uint64_t kind, const struct fi_msg_tagged *message,
			   uint64_t flags)
{
	struct op op = { .context = message->context,
			 .kind = kind | FI_RECV,
			 .flags = flags,
			 .tag = message->tag };

	if (!op_take_vector(&op, message->msg_iov, flags & FI_DISCARD ? 0 : message->iov_count))
		return -FI_EINVAL;
	return receive_start(endpoint_of(fid), &op, message->addr, message->ignore);
}

#define VECTOR(iov, count, address, ...) \
	(&(struct fi_msg_tagged){        \
		.msg_iov = (iov), .iov_count = (count), .addr = (address), __VA_ARGS__ })
#define BUFFER(buffer, size, address, ...) \
	VECTOR((&(struct iovec){ (void *)(buffer), size }), 1, address, __VA_ARGS__)

static ssize_t tagged_recv(struct fid_ep *fid, void *buffer, size_t size, void *desc UNUSED,
			   fi_addr_t from, uint64_t tag, uint64_t ignore, void *context)
{
	return receive_any(
		fid, FI_TAGGED,
		BUFFER(buffer, size, from, .tag = tag, .ignore = ignore, .context = context),
		rx_flags(fid));
}

static ssize_t tagged_recvv(struct fid_ep *fid, const struct iovec *iov, void **desc UNUSED,
			    size_t count, fi_addr_t from, uint64_t tag, uint64_t ignore,
			    void *context)
{
	return receive_any(
		fid, FI_TAGGED,
		VECTOR(iov, count, from, .tag = tag, .ignore = ignore, .context = context),
		rx_flags(fid));
}

static ssize_t tagged_recvmsg(struct fid_ep *fid, const struct fi_msg_tagged *message,
			      uint64_t flags)
{
	uint64_t looking = flags & (FI_PEEK | FI_CLAIM);

	if (flags & ~(RX_OP_FLAGS | FI_MORE | FI_PEEK | FI_CLAIM | FI_DISCARD) ||
	    (flags & FI_DISCARD && looking != FI_PEEK && looking != FI_CLAIM))
		return -FI_EBADFLAGS;
	if (flags & FI_CLAIM && !message->context)
		return -FI_EINVAL;
	return receive_any(fid, FI_TAGGED, message, flags);
}

static ssize_t tagged_send(struct fid_ep *fid, const void *buffer, size_t size, void *desc UNUSED,
			   fi_addr_t to, uint64_t tag, void *context)
{
	return send_any(fid, FI_TAGGED, BUFFER(buffer, size, to, .tag = tag, .context = context),
			tx_flags(fid));
}

static ssize_t tagged_sendv(struct fid_ep *fid, const struct iovec *iov, void **desc UNUSED,
			    size_t count, fi_addr_t to, uint64_t tag, void *context)
{
	return send_any(fid, FI_TAGGED, VECTOR(iov, count, to, .tag = tag, .context = context),
			tx_flags(fid));
}

static ssize_t tagged_sendmsg(struct fid_ep *fid, const struct fi_msg_tagged *message,
			      uint64_t flags)
{
	return flags & ~TX_FLAGS ? -FI_EBADFLAGS : send_any(fid, FI_TAGGED, message, flags);
}

static ssize_t tagged_inject(struct fid_ep *fid, const void *buffer, size_t size, fi_addr_t to,
			     uint64_t tag)
{
	return send_any(fid, FI_TAGGED, BUFFER(buffer, size, to, .tag = tag), INJECTED);
}

static ssize_t tagged_senddata(struct fid_ep *fid, const void *buffer, size_t size,
			       void *desc UNUSED, uint64_t data, fi_addr_t to, uint64_t tag,
			       void *context)
{
	return send_any(fid, FI_TAGGED,
			BUFFER(buffer, size, to, .tag = tag, .context = context, .data = data),
			tx_flags(fid) | FI_REMOTE_CQ_DATA);
}

static ssize_t tagged_injectdata(struct fid_ep *fid, const void *buffer, size_t size, uint64_t data,
				 fi_addr_t to, uint64_t tag)
{
	return send_any(fid, FI_TAGGED, BUFFER(buffer, size, to, .tag = tag, .data = data),
			INJECTED | FI_REMOTE_CQ_DATA);
}

struct fi_ops_tagged tagged_ops = {
	.size = sizeof(tagged_ops),
	.recv = tagged_recv,
	.recvv = tagged_recvv,
	.recvmsg = tagged_recvmsg,
	.send = tagged_send,
	.sendv = tagged_sendv,
	.sendmsg = tagged_sendmsg,
	.inject = tagged_inject,
	.senddata = tagged_senddata,
	.injectdata = tagged_injectdata,
};

static ssize_t plain_recv(struct fid_ep *fid, void *buffer, size_t size, void *desc UNUSED,
			  fi_addr_t from, void *context)
{
	return receive_any(fid, FI_MSG, BUFFER(buffer, size, from, .context = context),
			   rx_flags(fid));
}

static ssize_t plain_recvv(struct fid_ep *fid, const struct iovec *iov, void **desc UNUSED,
			   size_t count, fi_addr_t from, void *context)
{
	return receive_any(fid, FI_MSG, VECTOR(iov, count, from, .context = context),
			   rx_flags(fid));
}

static ssize_t plain_recvmsg(struct fid_ep *fid, const struct fi_msg *message, uint64_t flags)
{
	if (flags & ~(RX_OP_FLAGS | FI_MORE))
		return -FI_EBADFLAGS;
	return receive_any(fid, FI_MSG,
			   VECTOR(message->msg_iov, message->iov_count, message->addr,
				  .context = message->context),
			   flags);
}

static ssize_t plain_send(struct fid_ep *fid, const void *buffer, size_t size, void *desc UNUSED,
			  fi_addr_t to, void *context)
{
	return send_any(fid, FI_MSG, BUFFER(buffer, size, to, .context = context), tx_flags(fid));
}

static ssize_t plain_sendv(struct fid_ep *fid, const struct iovec *iov, void **desc UNUSED,
			   size_t count, fi_addr_t to, void *context)
{
	return send_any(fid, FI_MSG, VECTOR(iov, count, to, .context = context), tx_flags(fid));
}

static ssize_t plain_sendmsg(struct fid_ep *fid, const struct fi_msg *message, uint64_t flags)
{
	if (flags & ~TX_FLAGS)
		return -FI_EBADFLAGS;
	return send_any(fid, FI_MSG,
			VECTOR(message->msg_iov, message->iov_count, message->addr,
			       .context = message->context, .data = message->data),
			flags);
}

static ssize_t plain_inject(struct fid_ep *fid, const void *buffer, size_t size, fi_addr_t to)
{
	return send_any(fid, FI_MSG, BUFFER(buffer, size, to, .context = NULL), INJECTED);
}

static ssize_t plain_senddata(struct fid_ep *fid, const void *buffer, size_t size,
			      void *desc UNUSED, uint64_t data, fi_addr_t to, void *context)
{
	return send_any(fid, FI_MSG, BUFFER(buffer, size, to, .context = context, .data = data),
			tx_flags(fid) | FI_REMOTE_CQ_DATA);
}

static ssize_t plain_injectdata(struct fid_ep *fid, const void *buffer, size_t size, uint64_t data,
				fi_addr_t to)
{
	return send_any(fid, FI_MSG, BUFFER(buffer, size, to, .data = data),
			INJECTED | FI_REMOTE_CQ_DATA);
}

struct fi_ops_msg message_ops = {
	.size = sizeof(message_ops),
	.recv = plain_recv,
	.recvv = plain_recvv,
	.recvmsg = plain_recvmsg,
	.send = plain_send,
	.sendv = plain_sendv,
	.sendmsg = plain_sendmsg,
	.inject = plain_inject,
	.senddata = plain_senddata,
	.injectdata = plain_injectdata,
};
