/*
 * Reads, writes and atomics, at both ends. A request travels in packets that each name all of its
 * bytes, so one that is out of bounds touches none. The target works on each as it comes, and
 * answers in the same order: every packet of a read, and the last of any other.
 */
#include <string.h>

#include "lib/libfabric/atomics.h"
#include "lib/libfabric/endpoint.h"
#include "lib/libfabric/region.h"

static const int errors[STATUS_COUNT] = {
	[STATUS_NO_KEY] = -EKEYREJECTED,
	[STATUS_NO_ACCESS] = -EBADRQC,
	[STATUS_OUT_OF_BOUNDS] = -ERANGE,
};

static size_t next_extent(uint64_t size, uint64_t offset)
{
	return MIN(size - offset, WIRE_BYTES_MAX);
}

size_t request_extent(const struct packet *packet)
{
	return packet->type == PACKET_WRITE ? packet->length
					    : next_extent(packet->size, packet->offset);
}

static bool is_answered(const struct packet *packet)
{
	return packet->type != PACKET_WRITE || packet->offset + packet->length == packet->size;
}

static size_t result_length(const struct packet *packet)
{
	return packet->type == PACKET_READ || packet->flags & PACKET_FETCH ? request_extent(packet)
									   : 0;
}

size_t request_prepare(const struct op *op, struct packet *packet, uint8_t *scratch)
{
	*packet = (struct packet){ .type = PACKET_READ,
				   .size = op->length,
				   .key = op->key,
				   .address = op->address,
				   .offset = op->done,
				   .data = op->data };
	if (op->kind & FI_ATOMIC) {
		packet->type = PACKET_ATOMIC;
		packet->flags = op->kind & FI_READ ? PACKET_FETCH : 0;
		packet->detail = (uint8_t)op->atomic;
		packet->datatype = op->datatype;
		packet->bytes = op->buffer;
		packet->length = atomic_arrays(op->atomic) * op->length;
		if (atomic_compares(op->atomic) && op->length) {
			memcpy(mempcpy(scratch, op->buffer, op->length), op->compare, op->length);
			packet->bytes = scratch;
		}
	} else if (op->kind & FI_WRITE) {
		packet->type = PACKET_WRITE;
		packet->length = next_extent(op->length, op->done);
		packet->bytes = packet->length ? op->buffer + op->done : NULL;
	}
	if (op->flags & FI_REMOTE_CQ_DATA && packet->type != PACKET_READ)
		packet->flags |= PACKET_HAS_DATA;
	return is_answered(packet) ? wire_cost(result_length(packet)) : 0;
}

/* A long read is answered while its later packets are still to be sent. */
static struct op *oldest_unanswered(const struct peer *peer)
{
	if (!list_empty(&peer->asked))
		return list_first(&peer->asked, struct op, link);
	if (list_empty(&peer->requests))
		return NULL;
	struct op *op = list_first(&peer->requests, struct op, link);

	return op->kind & FI_READ && op->answered < op->done ? op : NULL;
}

int take_result(struct endpoint *endpoint, struct peer *peer, const struct packet *packet)
{
	struct op *op = oldest_unanswered(peer);

	if (!op)
		return -EBADMSG;
	size_t length = op->kind & FI_READ ? next_extent(op->length, op->answered) : 0;

	/* One that was cut off half way is in `asked` too, and has no more answers due. */
	if ((!packet->detail && packet->length != length) ||
	    (op->done < op->length && (!length || op->answered == op->done)))
		return -EBADMSG;
	if (packet->length)
		memcpy(op->result + op->answered, packet->bytes, packet->length);
	op->error = op->error ?: errors[packet->detail];
	op->answered += length;
	peer->request_cost -= wire_cost(length);
	if (!length || op->answered == op->length)
		cq_complete(endpoint->tx.cq, op, op->error);
	if (peer->queued)
		list_append_once(&endpoint->busy, &peer->busy);
	return 0;
}

static bool atomic_makes_sense(const struct packet *packet)
{
	uint64_t kind = !(packet->flags & PACKET_FETCH)	  ? 0
			: atomic_compares(packet->detail) ? FI_COMPARE_ATOMIC
							  : FI_FETCH_ATOMIC;

	return atomic_is_valid(packet->datatype, packet->detail, kind) &&
	       packet->size <= ATOMIC_BYTES_MAX &&
	       !(packet->size % atomic_size(packet->datatype)) &&
	       packet->length == atomic_arrays(packet->detail) * packet->size;
}

static enum packet_status locate(const struct endpoint *endpoint, const struct packet *packet,
				 uint8_t **bytes)
{
	bool is_atomic = packet->type == PACKET_ATOMIC;
	bool reads = packet->type == PACKET_READ || packet->flags & PACKET_FETCH;
	bool writes = is_atomic ? packet->detail != FI_ATOMIC_READ : !reads;
	uint64_t access = (reads ? FI_REMOTE_READ : 0) | (writes ? FI_REMOTE_WRITE : 0);

	if ((access | (is_atomic ? FI_ATOMIC : FI_RMA)) & ~endpoint->caps)
		return STATUS_NO_ACCESS;
	return region_locate(endpoint->domain, packet, access, bytes);
}

static int report_data(struct endpoint *endpoint, struct peer *peer, const struct packet *packet)
{
	if (!(packet->flags & PACKET_HAS_DATA) || !endpoint->rx.cq)
		return 0;
	struct op entry = { .kind = (packet->type == PACKET_ATOMIC ? FI_ATOMIC : FI_RMA) |
				    FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA,
			    .flags = FI_COMPLETION,
			    .data = packet->data,
			    .goal = packet->size,
			    .source = source_of(endpoint, peer) };
	struct op *op = op_new(endpoint->domain, &entry);

	if (!op)
		return -ENOMEM;
	cq_complete(endpoint->rx.cq, op, 0);
	return 0;
}

int take_request(struct endpoint *endpoint, struct peer *peer, const struct packet *packet)
{
	uint8_t former[ATOMIC_BYTES_MAX], *bytes = NULL;
	struct packet result = { .type = PACKET_RESULT, .bytes = former };

	if (packet->type == PACKET_ATOMIC && !atomic_makes_sense(packet))
		return -EBADMSG;
	result.detail = peer->write_status ?: locate(endpoint, packet, &bytes);
	if (!result.detail && packet->size) {
		if (packet->type == PACKET_READ)
			result.bytes = bytes + packet->offset;
		else if (packet->type == PACKET_WRITE)
			memcpy(bytes + packet->offset, packet->bytes, packet->length);
		else
			atomic_apply(packet->datatype, packet->detail, bytes, packet->bytes, former,
				     packet->size);
		result.length = result_length(packet);
	}
	peer->write_status = is_answered(packet) ? STATUS_DONE : result.detail;
	if (!is_answered(packet))
		return 0;
	return (result.detail ? 0 : report_data(endpoint, peer, packet))
		       ?: transmit_reply(endpoint, peer, &result, wire_cost(result.length));
}
