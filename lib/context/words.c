#include "lib/context/words.h"

#include "common/util.h"
#include "lib/collectives/arithmetic.h"
#include "lib/ttp_context.h"

#define PAYLOAD ((uint32_t)sizeof(union star_payload))

/* How a reduction reads each type of payload. */
static const struct reading {
	enum ttp_type type;
	unsigned count;
} readings[] = {
	[STAR_TWO_DOUBLES] = { TTP_FP64, 2 },
	[STAR_DOUBLE_AND_INDEX] = { TTP_FP64, 1 },
	[STAR_TWO_INTEGERS] = { TTP_INT64, 2 },
	[STAR_FOUR_FLOATS] = { TTP_FP32, 4 },
};

_Static_assert(sizeof(struct ttp_indexed) == PAYLOAD, "one element a message");

enum slot_fault words_check(struct slot *slot, uint32_t context, struct star_tally *tally)
{
	if (slot->length % STAR_BYTES)
		return SLOT_FAULT_DISAGREEMENT;
	for (uint8_t *word = slot->data; word < slot->data + slot->length; word += STAR_BYTES) {
		struct star_message message;
		enum star_outcome outcome = star_decode(&message, word);

		if (outcome == STAR_UNCORRECTABLE) {
			tally->uncorrectable++;
			return SLOT_FAULT_DAMAGE;
		}
		if (outcome == STAR_CORRECTED) {
			tally->corrected++;
			star_encode(word, &message);
		}
		if (message.context != context || message.type > TTP_STAR_TYPE_MAX)
			return SLOT_FAULT_DISAGREEMENT;
	}
	return SLOT_FAULT_NONE;
}

bool words_are_reducible(unsigned star_type, unsigned reduction)
{
	return star_type != STAR_RAW && star_type <= STAR_FOUR_FLOATS &&
	       reduction < REDUCTION_COUNT &&
	       (star_type == STAR_DOUBLE_AND_INDEX) == (reduction == TTP_MAX_INDEX);
}

bool words_combine(struct slot *sum, const uint8_t *a, const uint8_t *b)
{
	const struct kernels *kernels = best_kernels();
	unsigned type = sum->header.type, reduction = sum->header.reduction;
	struct reading of_bytes = { type, (unsigned)(PAYLOAD / ttp_element_size(type, reduction)) };

	for (uint32_t at = 0; at < sum->length; at += STAR_BYTES) {
		struct star_message left, right;

		if (star_decode(&left, a + at) == STAR_UNCORRECTABLE ||
		    star_decode(&right, b + at) == STAR_UNCORRECTABLE || left.type != right.type ||
		    (left.type != STAR_RAW && !words_are_reducible(left.type, reduction)))
			return false;

		struct reading reading = left.type == STAR_RAW ? of_bytes : readings[left.type];

		combine(kernels->table[reading.type][reduction], &left.payload, &left.payload,
			&right.payload, reading.count);
		star_encode(sum->data + at, &left);
	}
	return true;
}

uint32_t words_length(uint32_t size)
{
	return (size + PAYLOAD - 1) / PAYLOAD * STAR_BYTES;
}

static uint8_t star_type_for(const struct slot_header *header)
{
	for (size_t type = 0; type < ARRAY_SIZE(readings); type++)
		if (words_are_reducible((unsigned)type, header->reduction) &&
		    readings[type].type == header->type)
			return (uint8_t)type;
	return STAR_RAW;
}

void words_pack(uint8_t *words, const struct slot_header *header, uint32_t context,
		const uint8_t *array, uint32_t size)
{
	uint8_t type = star_type_for(header);

	for (uint32_t at = 0; at < size; at += PAYLOAD, words += STAR_BYTES) {
		struct star_message message = { .context = context, .type = type };

		memcpy(&message.payload, array + at, MIN(size - at, PAYLOAD));
		star_encode(words, &message);
	}
}

bool words_unpack(uint8_t *array, const uint8_t *words, uint32_t size)
{
	for (uint32_t at = 0; at < size; at += PAYLOAD, words += STAR_BYTES) {
		struct star_message message;

		if (star_decode(&message, words) == STAR_UNCORRECTABLE)
			return false;
		memcpy(array + at, &message.payload, MIN(size - at, PAYLOAD));
	}
	return true;
}
