#include "ttpd/session/memory/flit.h"

#include <errno.h>

#include "common/bytes.h"
#include "common/util.h"

/* The top 3 bits of a field's first byte. The other 5 are a code. */
enum form {
	FORM_PADDING,
	FORM_FLOW,
	FORM_BIND,
	FORM_REQUEST,
	FORM_SHORT_REQUEST,
	FORM_RESPONSE,
	FORM_DONE,
	FORM_DATA,
};

#define FORM_SHIFT 5
#define CODE_MASK  0x1fU
#define PAGE_BITS  24
#define MALFORMED  UINT32_MAX

static const uint8_t field_sizes[] = {
	[FORM_PADDING] = 4,	  [FORM_FLOW] = 4,     [FORM_BIND] = 16, [FORM_REQUEST] = 16,
	[FORM_SHORT_REQUEST] = 8, [FORM_RESPONSE] = 8, [FORM_DONE] = 4,	 [FORM_DATA] = 4,
};

static uint32_t in_halves(uint32_t bytes)
{
	return (bytes + FLIT_HALF - 1) & ~(FLIT_HALF - 1);
}

/* The bytes that follow the control half for a request, or MALFORMED. */
static inline uint32_t request_data(unsigned operation, uint32_t length)
{
	switch (operation) {
	case FLIT_READ:
		return length <= FLIT_DATA_MAX ? 0 : MALFORMED;
	case FLIT_WRITE:
		return length <= FLIT_DATA_MAX ? in_halves(length) : MALFORMED;
	case FLIT_WRITE_MASKED:
		return length <= FLIT_DATA_MAX ? FLIT_HALF + in_halves(length) : MALFORMED;
	case FLIT_READ_LONG:
	case FLIT_WRITE_LONG:
		return length && length <= FLIT_LONG_MAX ? 0 : MALFORMED;
	case FLIT_COPY:
		return length <= FLIT_LONG_MAX ? FLIT_HALF : MALFORMED;
	case FLIT_GUARD_READ:
	case FLIT_GUARD_WRITE:
		return 0;
	case FLIT_GUARD_SIGNAL:
		return length == 8 ? 0 : MALFORMED;
	case FLIT_SIGNAL_ADD:
	case FLIT_SIGNAL_SWAP:
		return length == 8 ? FLIT_HALF : MALFORMED;
	default:
		return operation >= FLIT_ATOMIC && operation < FLIT_OPERATIONS &&
				       (length == 4 || length == 8)
			       ? FLIT_HALF
			       : MALFORMED;
	}
}

/* Returns the field's second byte. */
static inline uint8_t *begin_field(struct flit_writer *writer, enum form form, unsigned code)
{
	if (writer->control + field_sizes[form] > writer->control_end) {
		writer->control = writer->length;
		writer->control_end = writer->length += FLIT_HALF;
		writer->is_control[writer->control / FLIT_HALF] = true;
		memset(writer->bytes + writer->control, 0, FLIT_HALF);
	}
	uint8_t *field = writer->bytes + writer->control;

	writer->control += field_sizes[form];
	return put8(field, (uint8_t)(form << FORM_SHIFT | code));
}

static uint8_t *add_data(struct flit_writer *writer, uint32_t size)
{
	uint8_t *data = writer->bytes + writer->length;

	writer->length += size;
	/* What the caller leaves of the last half must not show another application's bytes. */
	if (size)
		memset(data + size - FLIT_HALF, 0, FLIT_HALF);
	return data;
}

uint8_t *flit_put_request(struct flit_writer *writer, const struct flit_request *request)
{
	uint64_t page = request->offset >> PAGE_BITS;
	uint8_t index = (request->space + page * 23) % FLIT_CACHE_ENTRIES, *at;
	struct flit_cache_entry *entry = &writer->cache.entries[index];

	if (unlikely(entry->space != request->space || entry->key != request->key)) {
		*entry = (struct flit_cache_entry){ .key = request->key, .space = request->space };
		at = put8(begin_field(writer, FORM_BIND, 0), index);
		put64(put32(put16(at, 0), request->space), request->key);
	}
	if (likely(entry->page == page && request->length - 1 < FLIT_DATA_MAX)) {
		at = put8(begin_field(writer, FORM_SHORT_REQUEST, request->operation), index);
		at = put8(put16(at, request->tag), (uint8_t)(request->length - 1));
		put24(at, (uint32_t)request->offset);
	} else {
		entry->page = page;
		at = put8(begin_field(writer, FORM_REQUEST, request->operation), index);
		put64(put32(put16(at, request->tag), request->length), request->offset);
	}
	return add_data(writer, request_data(request->operation, request->length));
}

uint8_t *flit_put_response(struct flit_writer *writer, const struct flit_response *response)
{
	enum form form = response->length ? FORM_DATA : FORM_DONE;

	if (unlikely(response->status))
		form = FORM_RESPONSE;
	uint8_t *at = begin_field(writer, form, response->status);

	at = put8(at, (uint8_t)((form == FORM_DATA ? response->length : response->count) - 1));
	at = put16(at, response->tag);
	if (form == FORM_RESPONSE)
		put32(at, response->length);
	return add_data(writer, in_halves(response->length));
}

void flit_put_flow(struct flit_writer *writer, enum flit_flow flow, uint32_t room)
{
	if (flow == FLIT_OPEN)
		writer->cache = (struct flit_cache){ 0 };
	put24(begin_field(writer, FORM_FLOW, flow), room);
}

uint32_t flit_writer_continued(const struct flit_writer *writer)
{
	uint32_t first = writer->taken / FLIT_HALF, half = first;

	while (half < writer->length / FLIT_HALF && !writer->is_control[half])
		half++;
	return half - first;
}

uint32_t flit_writer_take(struct flit_writer *writer, uint8_t *to, uint32_t room)
{
	uint32_t size = MIN(room, writer->length - writer->taken);

	memcpy(to, writer->bytes + writer->taken, size);
	writer->taken += size;
	writer->control = writer->control_end = 0;
	if (writer->taken == writer->length) {
		memset(writer->is_control, 0, sizeof(writer->is_control));
		writer->taken = writer->length = 0;
	}
	return size;
}

static inline uint32_t field_data(const uint8_t *field)
{
	unsigned code = field[0] & CODE_MASK;

	switch (field[0] >> FORM_SHIFT) {
	case FORM_REQUEST:
		return request_data(code, get32(field + 4));
	case FORM_SHORT_REQUEST:
		return request_data(code, field[4] + 1U);
	case FORM_RESPONSE:
		return get32(field + 4) <= FLIT_DATA_MAX ? in_halves(get32(field + 4)) : MALFORMED;
	case FORM_DATA:
		return in_halves(field[1] + 1U);
	default:
		return 0;
	}
}

/* A control half, copied so that what is measured is what is used. */
struct group {
	uint8_t control[FLIT_HALF];
	uint32_t size, fields_end;
	uint16_t data_at[FLIT_HALF / FLIT_SECTOR];
};

static bool measure_group(struct group *group, const uint8_t *control)
{
	unsigned at, size;

	control = memcpy(group->control, control, FLIT_HALF);
	group->size = FLIT_HALF;
	for (at = 0; at < FLIT_HALF && control[at] >> FORM_SHIFT != FORM_PADDING; at += size) {
		size = field_sizes[group->control[at] >> FORM_SHIFT];
		uint32_t data =
			at + size <= FLIT_HALF ? field_data(group->control + at) : MALFORMED;

		if (data == MALFORMED)
			return false;
		group->data_at[at / FLIT_SECTOR] = (uint16_t)group->size;
		group->size += data;
	}
	group->fields_end = at;
	return true;
}

static bool read_request(struct flit_cache *cache, const uint8_t *field,
			 struct flit_request *request)
{
	if (field[1] >= FLIT_CACHE_ENTRIES)
		return false;
	struct flit_cache_entry *entry = &cache->entries[field[1]];

	*request = (struct flit_request){ .operation = field[0] & CODE_MASK,
					  .tag = get16(field + 2),
					  .space = entry->space,
					  .key = entry->key };
	if (field[0] >> FORM_SHIFT == FORM_SHORT_REQUEST) {
		request->length = field[4] + 1U;
		request->offset = entry->page << PAGE_BITS | get24(field + 5);
	} else {
		request->length = get32(field + 4);
		request->offset = get64(field + 8);
		entry->page = request->offset >> PAGE_BITS;
	}
	return request->tag < FLIT_TAGS;
}

static bool read_response(const uint8_t *field, struct flit_response *response)
{
	enum form form = field[0] >> FORM_SHIFT;

	*response = (struct flit_response){ .tag = get16(field + 2), .count = field[1] + 1 };
	if (form == FORM_DATA) {
		response->length = response->count;
		response->count = 1;
	} else if (form == FORM_RESPONSE) {
		response->status = field[0] & CODE_MASK;
		response->length = (uint16_t)get32(field + 4);
	}
	return response->tag + response->count <= FLIT_TAGS &&
	       (!response->length || (response->count == 1 && !response->status));
}

static bool visit_field(struct flit_cache *cache, const uint8_t *field, const uint8_t *data,
			const struct flit_visitor *visitor, void *context)
{
	unsigned code = field[0] & CODE_MASK;
	struct flit_response response;
	struct flit_request request;

	switch (field[0] >> FORM_SHIFT) {
	case FORM_FLOW:
		if (code == FLIT_OPEN)
			*cache = (struct flit_cache){ 0 };
		return code >= FLIT_OPEN && code <= FLIT_CLOSE &&
		       visitor->flow(context, code, get24(field + 1));
	case FORM_BIND:
		if (field[1] >= FLIT_CACHE_ENTRIES)
			return false;
		cache->entries[field[1]] = (struct flit_cache_entry){ .space = get32(field + 4),
								      .key = get64(field + 8) };
		return true;
	case FORM_REQUEST:
	case FORM_SHORT_REQUEST:
		return read_request(cache, field, &request) &&
		       visitor->request(context, &request, data);
	default:
		return read_response(field, &response) &&
		       visitor->response(context, &response, data);
	}
}

static bool visit_group(struct flit_cache *cache, const struct group *group, const uint8_t *bytes,
			const struct flit_visitor *visitor, void *context)
{
	for (unsigned at = 0; at < group->fields_end;
	     at += field_sizes[group->control[at] >> FORM_SHIFT])
		if (!visit_field(cache, group->control + at,
				 bytes + group->data_at[at / FLIT_SECTOR], visitor, context))
			return false;
	return true;
}

bool flit_read(struct flit_reader *reader, const uint8_t *flits, uint32_t count, uint32_t continued,
	       const struct flit_visitor *visitor, void *context)
{
	uint32_t size = count * FLIT_SIZE, at = MIN(reader->missing, size);
	struct group group;

	if (continued != at / FLIT_HALF)
		return false;
	if (at) {
		memcpy(reader->group + reader->held, flits, at);
		reader->held += at;
		reader->missing -= at;
		if (!reader->missing &&
		    !(measure_group(&group, reader->group) &&
		      visit_group(&reader->cache, &group, reader->group, visitor, context)))
			return false;
	}
	for (; at < size; at += group.size) {
		if (!measure_group(&group, flits + at))
			return false;
		if (group.size > size - at) {
			reader->held = size - at;
			reader->missing = group.size - reader->held;
			memcpy(reader->group, flits + at, reader->held);
		} else if (!visit_group(&reader->cache, &group, flits + at, visitor, context)) {
			return false;
		}
	}
	return true;
}

#define FIRST_FATAL_STATUS 5

/* By status. */
static const int errors[] = {
	0,
	-EKEYREJECTED,
	-EBADRQC,
	-ERANGE,
	-EFAULT,
	[FIRST_FATAL_STATUS] = -ECONNRESET,
	-EACCES,
	-EHOSTDOWN,
	-EHOSTUNREACH,
	-EPROTONOSUPPORT,
	-ECOMM,
	-ENOSYS,
	-ENOBUFS,
	-EBADMSG,
	-ENOKEY,
};

uint8_t flit_status(int error)
{
	for (size_t status = 0; status < ARRAY_SIZE(errors); status++)
		if (errors[status] == error)
			return (uint8_t)status;
	return FIRST_FATAL_STATUS;
}

int flit_error(uint8_t status)
{
	return status < ARRAY_SIZE(errors) ? errors[status] : -EBADMSG;
}

bool flit_error_is_fatal(int error)
{
	return flit_status(error) >= FIRST_FATAL_STATUS;
}
