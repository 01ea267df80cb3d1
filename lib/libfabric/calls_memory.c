/* The many forms of fi_rma(3) and fi_atomic(3), each put as one operation. */
#include "lib/libfabric/atomics.h"
#include "lib/libfabric/endpoint.h"

/* `direction` is FI_READ or FI_WRITE. */
static ssize_t transfer(struct fid_ep *fid, uint64_t direction, const struct iovec *iov,
			size_t count, fi_addr_t peer, struct op op)
{
	if (!op_take_vector(&op, iov, count))
		return -FI_EINVAL;
	op.kind = FI_RMA | direction;
	if (direction == FI_READ) {
		op.result = op.buffer;
		op.flags &= ~FI_INJECT;
	}
	return transmit_start(endpoint_of(fid), &op, peer);
}

static ssize_t transfer_described(struct fid_ep *fid, uint64_t direction,
				  const struct fi_msg_rma *message, uint64_t flags)
{
	const struct fi_rma_iov *remote = message->rma_iov;

	if (flags & ~TX_FLAGS)
		return -FI_EBADFLAGS;
	if (message->rma_iov_count != 1 ||
	    (message->iov_count && message->msg_iov->iov_len > remote->len))
		return -FI_EINVAL;
	return transfer(fid, direction, message->msg_iov, message->iov_count, message->addr,
			(struct op){ .context = message->context,
				     .flags = flags,
				     .data = message->data,
				     .key = remote->key,
				     .address = remote->addr });
}

#define ONE(buffer, size) (&(struct iovec){ (void *)(buffer), size }), 1
#define AT(...)		  ((struct op){ .key = key, .address = address, __VA_ARGS__ })

static ssize_t rma_read(struct fid_ep *fid, void *buffer, size_t size, void *desc UNUSED,
			fi_addr_t peer, uint64_t address, uint64_t key, void *context)
{
	return transfer(fid, FI_READ, ONE(buffer, size), peer,
			AT(.context = context, .flags = tx_flags(fid)));
}

static ssize_t rma_readv(struct fid_ep *fid, const struct iovec *iov, void **desc UNUSED,
			 size_t count, fi_addr_t peer, uint64_t address, uint64_t key,
			 void *context)
{
	return transfer(fid, FI_READ, iov, count, peer,
			AT(.context = context, .flags = tx_flags(fid)));
}

static ssize_t rma_readmsg(struct fid_ep *fid, const struct fi_msg_rma *message, uint64_t flags)
{
	return transfer_described(fid, FI_READ, message, flags);
}

static ssize_t rma_write(struct fid_ep *fid, const void *buffer, size_t size, void *desc UNUSED,
			 fi_addr_t peer, uint64_t address, uint64_t key, void *context)
{
	return transfer(fid, FI_WRITE, ONE(buffer, size), peer,
			AT(.context = context, .flags = tx_flags(fid)));
}

static ssize_t rma_writev(struct fid_ep *fid, const struct iovec *iov, void **desc UNUSED,
			  size_t count, fi_addr_t peer, uint64_t address, uint64_t key,
			  void *context)
{
	return transfer(fid, FI_WRITE, iov, count, peer,
			AT(.context = context, .flags = tx_flags(fid)));
}

static ssize_t rma_writemsg(struct fid_ep *fid, const struct fi_msg_rma *message, uint64_t flags)
{
	return transfer_described(fid, FI_WRITE, message, flags);
}

static ssize_t rma_inject(struct fid_ep *fid, const void *buffer, size_t size, fi_addr_t peer,
			  uint64_t address, uint64_t key)
{
	return transfer(fid, FI_WRITE, ONE(buffer, size), peer, AT(.flags = INJECTED));
}

static ssize_t rma_writedata(struct fid_ep *fid, const void *buffer, size_t size, void *desc UNUSED,
			     uint64_t data, fi_addr_t peer, uint64_t address, uint64_t key,
			     void *context)
{
	return transfer(
		fid, FI_WRITE, ONE(buffer, size), peer,
		AT(.context = context, .flags = tx_flags(fid) | FI_REMOTE_CQ_DATA, .data = data));
}

static ssize_t rma_injectdata(struct fid_ep *fid, const void *buffer, size_t size, uint64_t data,
			      fi_addr_t peer, uint64_t address, uint64_t key)
{
	return transfer(fid, FI_WRITE, ONE(buffer, size), peer,
			AT(.flags = INJECTED | FI_REMOTE_CQ_DATA, .data = data));
}

struct fi_ops_rma rma_ops = {
	.size = sizeof(rma_ops),
	.read = rma_read,
	.readv = rma_readv,
	.readmsg = rma_readmsg,
	.write = rma_write,
	.writev = rma_writev,
	.writemsg = rma_writemsg,
	.inject = rma_inject,
	.writedata = rma_writedata,
	.injectdata = rma_injectdata,
};

/* The local arrays of an atomic. `kind` is as for atomic_is_valid(), and says which it has. */
struct arrays {
	uint64_t kind;
	const struct fi_ioc *operands, *results, *compares;
	size_t operand_count, result_count, compare_count;
};

static bool holds(const struct fi_ioc *vector, size_t vector_count, size_t elements)
{
	return vector_count == 1 && vector->count >= elements && (vector->addr || !elements);
}

static ssize_t operate(struct fid_ep *fid, struct arrays arrays, fi_addr_t peer, struct op op)
{
	bool only_reads = op.atomic == FI_ATOMIC_READ;

	if (!atomic_is_valid(op.datatype, op.atomic, arrays.kind))
		return -FI_EOPNOTSUPP;
	if ((only_reads ? arrays.result_count : arrays.operand_count) != 1)
		return -FI_EINVAL;
	size_t count = (only_reads ? arrays.results : arrays.operands)->count;

	if (count > ATOMIC_BYTES_MAX / atomic_size(op.datatype))
		return -FI_EMSGSIZE;
	if ((!only_reads && !holds(arrays.operands, arrays.operand_count, count)) ||
	    (arrays.kind && !holds(arrays.results, arrays.result_count, count)) ||
	    (atomic_compares(op.atomic) && !holds(arrays.compares, arrays.compare_count, count)))
		return -FI_EINVAL;
	op.kind = FI_ATOMIC | (arrays.kind ? FI_READ : FI_WRITE);
	op.length = count * atomic_size(op.datatype);
	op.buffer = only_reads ? NULL : arrays.operands->addr;
	op.result = arrays.results ? arrays.results->addr : NULL;
	op.compare = arrays.compares ? arrays.compares->addr : NULL;
	return transmit_start(endpoint_of(fid), &op, peer);
}

static ssize_t operate_described(struct fid_ep *fid, struct arrays arrays,
				 const struct fi_msg_atomic *message, uint64_t flags)
{
	if (flags & ~TX_FLAGS)
		return -FI_EBADFLAGS;
	if (message->rma_iov_count != 1)
		return -FI_EINVAL;
	const struct fi_ioc *counted = message->msg_iov;
	size_t vector_count = message->iov_count;

	if (message->op == FI_ATOMIC_READ) {
		counted = arrays.results;
		vector_count = arrays.result_count;
	}
	if (vector_count && counted->count > message->rma_iov->count)
		return -FI_EINVAL;
	arrays.operands = message->msg_iov;
	arrays.operand_count = message->iov_count;
	return operate(fid, arrays, message->addr,
		       (struct op){ .context = message->context,
				    .flags = flags,
				    .data = message->data,
				    .key = message->rma_iov->key,
				    .address = message->rma_iov->addr,
				    .datatype = message->datatype,
				    .atomic = message->op });
}

#define ARRAY(buffer) (&(struct fi_ioc){ (void *)(buffer), count })
#define ASKED	      AT(.context = context, .flags = tx_flags(fid), .datatype = datatype, .atomic = op)

static ssize_t update_vector(struct fid_ep *fid, const struct fi_ioc *iov, void **desc UNUSED,
			     size_t count, fi_addr_t peer, uint64_t address, uint64_t key,
			     enum fi_datatype datatype, enum fi_op op, void *context)
{
	return operate(fid, (struct arrays){ .operands = iov, .operand_count = count }, peer,
		       ASKED);
}

static ssize_t update(struct fid_ep *fid, const void *buffer, size_t count, void *desc UNUSED,
		      fi_addr_t peer, uint64_t address, uint64_t key, enum fi_datatype datatype,
		      enum fi_op op, void *context)
{
	return update_vector(fid, ARRAY(buffer), NULL, 1, peer, address, key, datatype, op,
			     context);
}

static ssize_t update_described(struct fid_ep *fid, const struct fi_msg_atomic *message,
				uint64_t flags)
{
	return operate_described(fid, (struct arrays){ 0 }, message, flags);
}

static ssize_t update_injected(struct fid_ep *fid, const void *buffer, size_t count, fi_addr_t peer,
			       uint64_t address, uint64_t key, enum fi_datatype datatype,
			       enum fi_op op)
{
	return operate(fid, (struct arrays){ .operands = ARRAY(buffer), .operand_count = 1 }, peer,
		       AT(.flags = INJECTED, .datatype = datatype, .atomic = op));
}

static ssize_t fetch_vector(struct fid_ep *fid, const struct fi_ioc *iov, void **desc UNUSED,
			    size_t count, struct fi_ioc *results, void **result_desc UNUSED,
			    size_t result_count, fi_addr_t peer, uint64_t address, uint64_t key,
			    enum fi_datatype datatype, enum fi_op op, void *context)
{
	struct arrays arrays = { FI_FETCH_ATOMIC, iov, results, NULL, count, result_count, 0 };

	return operate(fid, arrays, peer, ASKED);
}

static ssize_t fetch(struct fid_ep *fid, const void *buffer, size_t count, void *desc UNUSED,
		     void *result, void *result_desc UNUSED, fi_addr_t peer, uint64_t address,
		     uint64_t key, enum fi_datatype datatype, enum fi_op op, void *context)
{
	return fetch_vector(fid, ARRAY(buffer), NULL, 1, ARRAY(result), NULL, 1, peer, address, key,
			    datatype, op, context);
}

static ssize_t fetch_described(struct fid_ep *fid, const struct fi_msg_atomic *message,
			       struct fi_ioc *results, void **result_desc UNUSED,
			       size_t result_count, uint64_t flags)
{
	struct arrays arrays = { FI_FETCH_ATOMIC, NULL, results, NULL, 0, result_count, 0 };

	return operate_described(fid, arrays, message, flags);
}

static ssize_t compare_vector(struct fid_ep *fid, const struct fi_ioc *iov, void **desc UNUSED,
			      size_t count, const struct fi_ioc *compares,
			      void **compare_desc UNUSED, size_t compare_count,
			      struct fi_ioc *results, void **result_desc UNUSED,
			      size_t result_count, fi_addr_t peer, uint64_t address, uint64_t key,
			      enum fi_datatype datatype, enum fi_op op, void *context)
{
	struct arrays arrays = { FI_COMPARE_ATOMIC, iov,	  results, compares, count,
				 result_count,	    compare_count };

	return operate(fid, arrays, peer, ASKED);
}

static ssize_t compare(struct fid_ep *fid, const void *buffer, size_t count, void *desc UNUSED,
		       const void *compared, void *compare_desc UNUSED, void *result,
		       void *result_desc UNUSED, fi_addr_t peer, uint64_t address, uint64_t key,
		       enum fi_datatype datatype, enum fi_op op, void *context)
{
	return compare_vector(fid, ARRAY(buffer), NULL, 1, ARRAY(compared), NULL, 1, ARRAY(result),
			      NULL, 1, peer, address, key, datatype, op, context);
}

static ssize_t compare_described(struct fid_ep *fid, const struct fi_msg_atomic *message,
				 const struct fi_ioc *compares, void **compare_desc UNUSED,
				 size_t compare_count, struct fi_ioc *results,
				 void **result_desc UNUSED, size_t result_count, uint64_t flags)
{
	struct arrays arrays = { FI_COMPARE_ATOMIC, NULL,	  results, compares, 0,
				 result_count,	    compare_count };

	return operate_described(fid, arrays, message, flags);
}

static int validate(enum fi_datatype datatype, enum fi_op op, uint64_t kind, size_t *count)
{
	if (!atomic_is_valid(datatype, op, kind))
		return -FI_EOPNOTSUPP;
	if (count)
		*count = ATOMIC_BYTES_MAX / atomic_size(datatype);
	return 0;
}

static int update_is_valid(struct fid_ep *fid UNUSED, enum fi_datatype datatype, enum fi_op op,
			   size_t *count)
{
	return validate(datatype, op, 0, count);
}

static int fetch_is_valid(struct fid_ep *fid UNUSED, enum fi_datatype datatype, enum fi_op op,
			  size_t *count)
{
	return validate(datatype, op, FI_FETCH_ATOMIC, count);
}

static int compare_is_valid(struct fid_ep *fid UNUSED, enum fi_datatype datatype, enum fi_op op,
			    size_t *count)
{
	return validate(datatype, op, FI_COMPARE_ATOMIC, count);
}

struct fi_ops_atomic atomic_ops = {
	.size = sizeof(atomic_ops),
	.write = update,
	.writev = update_vector,
	.writemsg = update_described,
	.inject = update_injected,
	.readwrite = fetch,
	.readwritev = fetch_vector,
	.readwritemsg = fetch_described,
	.compwrite = compare,
	.compwritev = compare_vector,
	.compwritemsg = compare_described,
	.writevalid = update_is_valid,
	.readwritevalid = fetch_is_valid,
	.compwritevalid = compare_is_valid,
};
