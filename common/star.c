/*
 * Bit n of a word belongs to group n mod 5, and each group is an extended Hamming code with the
 * generator x^6 + x + 1. Interleaved like that, the five divisions are one, by x^30 + x^5 + 1. So a
 * few shifts check all groups at once, with no table.
 */
#include "common/star.h"

#include "common/bytes.h"
#include "common/util.h"

#define LOW_BITS(count) ((UINT64_C(1) << (count)) - 1)
#define GROUP_BITS	40
#define HAMMING_BITS	6 /* of a group; its parity is the seventh check bit */
#define GENERATOR	0x43
#define ALL_HAMMING	(HAMMING_BITS * STAR_GROUPS)
#define ALL_CHECKS	(ALL_HAMMING + STAR_GROUPS)

struct word {
	uint64_t high, low; /* the payload */
	uint32_t context;
	uint64_t tail; /* 40 bits: the type, the Hamming bits, the parities */
};

/* r * x^60 + next, modulo the generator's square, x^60 + x^10 + 1. */
static inline uint64_t shift_in(uint64_t r, uint64_t next)
{
	r ^= r >> 50;
	return (next ^ r ^ r << 10) & LOW_BITS(60);
}

/* Uses x^30 = x^5 + 1. */
static inline uint64_t reduce(uint64_t r)
{
	uint64_t over = r >> ALL_HAMMING;

	return (r & LOW_BITS(ALL_HAMMING)) ^ over ^ over << STAR_GROUPS;
}

/* The XOR of the twelve 5-bit parts. */
static inline uint64_t parities(uint64_t bits)
{
	bits ^= bits >> 30;
	bits ^= bits >> 15;
	return (bits ^ bits >> 5 ^ bits >> 10) & LOW_BITS(STAR_GROUPS);
}

/* Laid out like the check bits, and 0 for a valid word. */
static inline uint64_t syndromes(const struct word *word)
{
	uint64_t a = word->high >> 49;
	uint64_t b = (word->high << 11 | word->low >> 53) & LOW_BITS(60);
	uint64_t c = (word->low << 7 | word->context >> 25) & LOW_BITS(60);
	uint64_t d = ((uint64_t)word->context << 35 | word->tail >> STAR_GROUPS) & LOW_BITS(60);
	uint64_t remainder = reduce(reduce(shift_in(shift_in(shift_in(a, b), c), d)));

	/* The Hamming bits travel inverted, so that a line stuck at 0 or 1 gives no message. */
	remainder ^= LOW_BITS(ALL_HAMMING);
	return remainder << STAR_GROUPS |
	       (parities(a ^ b ^ c ^ d) ^ (word->tail & LOW_BITS(STAR_GROUPS)));
}

static inline bool has_64_bit_fields(unsigned type)
{
	return (type >= STAR_TWO_DOUBLES && type <= STAR_TWO_INTEGERS) ||
	       type >= STAR_CONTROL_FIRST;
}

/* Half a payload, between its image in memory and a big-endian number. It is its own inverse. */
static inline uint64_t convert(uint64_t half, unsigned type)
{
	if (BYTE_ORDER == BIG_ENDIAN || has_64_bit_fields(type))
		return half;
	return type == STAR_FOUR_FLOATS ? half << 32 | half >> 32 : be64toh(half);
}

static inline struct word read_word(const uint8_t *wire)
{
	return (struct word){
		.high = get64(wire),
		.low = get64(wire + 8),
		.context = get32(wire + 16),
		.tail = (uint64_t)wire[20] << 32 | get32(wire + 21),
	};
}

void star_encode(uint8_t *wire, const struct star_message *message)
{
	unsigned type = message->type % STAR_TYPES;
	struct word word = {
		.high = convert(message->payload.words[0], type),
		.low = convert(message->payload.words[1], type),
		.context = message->context,
		.tail = (uint64_t)type << ALL_CHECKS,
	};
	uint64_t checks = syndromes(&word);

	/* The parities cover the Hamming bits too. */
	word.tail |= checks ^ parities(checks >> STAR_GROUPS);
	wire = put32(put64(put64(wire, word.high), word.low), word.context);
	put32(put8(wire, (uint8_t)(word.tail >> 32)), (uint32_t)word.tail);
}

/* The bit of a group, counted from its first, whose flip gives this remainder; or -1. */
static int flipped_bit(unsigned remainder)
{
	unsigned power = 1;

	if (!remainder)
		return GROUP_BITS - 1;
	for (int bit = GROUP_BITS - 2; bit >= 0; bit--) {
		if (power == remainder)
			return bit;
		power <<= 1;
		if (power >> HAMMING_BITS)
			power ^= GENERATOR;
	}
	return -1;
}

static bool correct(uint8_t wire[STAR_BYTES], uint64_t all)
{
	for (unsigned group = 0; group < STAR_GROUPS; group++) {
		uint64_t own = all >> (STAR_GROUPS - 1 - group);
		unsigned remainder = 0;

		for (unsigned i = 0; i < HAMMING_BITS; i++)
			remainder |= (own >> (i + 1) * STAR_GROUPS & 1) << i;
		if (!(own & 1)) {
			if (remainder)
				return false;
			continue;
		}
		int bit = flipped_bit(remainder);

		if (bit < 0)
			return false;
		unsigned at = (unsigned)bit * STAR_GROUPS + group;

		wire[at / 8] ^= 0x80 >> at % 8;
	}
	return true;
}

enum star_outcome star_decode(struct star_message *message, const uint8_t *wire)
{
	struct word word = read_word(wire);
	uint64_t wrong = syndromes(&word);

	if (unlikely(wrong)) {
		uint8_t copy[STAR_BYTES];

		memcpy(copy, wire, sizeof(copy));
		if (!correct(copy, wrong))
			return STAR_UNCORRECTABLE;
		word = read_word(copy);
	}
	unsigned type = (unsigned)(word.tail >> ALL_CHECKS);

	message->payload.words[0] = convert(word.high, type);
	message->payload.words[1] = convert(word.low, type);
	message->context = word.context;
	message->type = (uint8_t)type;
	return wrong ? STAR_CORRECTED : STAR_CLEAN;
}
