/* Slots whose data is STAR messages. */
#pragma once

#include "common/star.h"
#include "lib/context/slot.h"

/* Corrects the slot's messages in place. One that is beyond that, or out of place, is a fault. */
enum slot_fault words_check(struct slot *slot, uint32_t context, struct star_tally *tally);

bool words_are_reducible(unsigned star_type, unsigned reduction);
/*
 * Reduces checked messages into the slot, whose data `a` may be. Those of plain bytes hold elements
 * of the slot's type. False if two of them do not go together.
 */
bool words_combine(struct slot *sum, const uint8_t *a, const uint8_t *b);

/* For short arrays, which travel as messages with zeros after their end. */
uint32_t words_length(uint32_t size);
void words_pack(uint8_t *words, const struct slot_header *header, uint32_t context,
		const uint8_t *array, uint32_t size);
/* False if a message is beyond repair. */
bool words_unpack(uint8_t *array, const uint8_t *words, uint32_t size);
