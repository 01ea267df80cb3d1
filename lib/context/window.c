#include "lib/context/window.h"

#include <errno.h>
#include <sys/mman.h>

#define WINDOW_BYTES ((size_t)WINDOW_SLOTS * SLOT_BYTES)

int window_init(struct window *window)
{
	uint8_t *memory = mmap(NULL, WINDOW_BYTES, PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		return -ENOMEM;
	window->memory = memory;
	for (size_t i = 0; i < WINDOW_SLOTS; i++)
		window->slots[i].data = memory + i * SLOT_BYTES;
	window->taken = window->have = window->next = window->echoed = window->sent = SLOT_FIRST;
	return 0;
}

void window_destroy(struct window *window)
{
	if (window->memory)
		munmap(window->memory, WINDOW_BYTES);
	window->memory = NULL;
}

uint8_t *window_give(struct window *window, struct slot_header header, uint32_t length)
{
	struct slot *slot = window_slot(window, window->next);

	slot->header = header;
	slot->header.direction = CONTEXT_UP;
	slot->header.number = window->next++;
	slot->length = length;
	return slot->data;
}

bool window_rewind(struct window *window, uint32_t base)
{
	if (window->have - base > SLOT_WINDOW)
		return false;
	window->sent = window->echoed = base;
	return true;
}

struct slot *window_unsent(struct window *window)
{
	return window->sent != window->next && window->sent - window->echoed < SLOT_WINDOW
		       ? window_slot(window, window->sent)
		       : NULL;
}

int slot_fault_error(enum slot_fault fault)
{
	return fault == SLOT_FAULT_DAMAGE ? -EILSEQ : fault ? -EBADE : 0;
}

/* Only those who give are compared on the way, so the count shows one who should have. */
static bool answers(const struct slot *result, const struct slot *own, uint32_t member_count)
{
	bool gets_own_kind = own->header.givers && own->header.flags & SLOT_WANTS;

	return result->header.givers == (own->header.reduction == SLOT_COPY ? 1 : member_count) &&
	       result->header.reduction == own->header.reduction &&
	       (!gets_own_kind ||
		(result->length == own->length && result->header.label == own->header.label));
}

static void pass_unwanted(struct window *window)
{
	while (window->taken != window->have &&
	       !(window_slot(window, window->taken)->header.flags & SLOT_FINAL))
		window->taken++;
}

int window_return(struct window *window, const struct slot *result, uint32_t member_count)
{
	struct slot *own = window_slot(window, window->echoed);

	if (result->header.direction != CONTEXT_DOWN || result->header.number != window->echoed ||
	    window->echoed == window->sent)
		return -EBADMSG;
	if (window->echoed != window->have) {
		window->echoed++;
		return 0;
	}
	if (result->header.fault)
		return slot_fault_error(result->header.fault);
	if (!answers(result, own, member_count))
		return -EBADE;
	/* Who gets no result keeps what it gave, in case the result must be made again. */
	if (own->header.flags & SLOT_WANTS) {
		own->header = result->header;
		own->header.direction = CONTEXT_UP;
		own->header.flags = SLOT_FINAL | (result->header.flags & SLOT_WORDS);
		own->length = result->length;
		memcpy(own->data, result->data, result->length);
	}
	window->echoed = ++window->have;
	pass_unwanted(window);
	return 0;
}

struct slot *window_result(struct window *window)
{
	return window->taken != window->have ? window_slot(window, window->taken) : NULL;
}

void window_take(struct window *window)
{
	window->taken++;
	pass_unwanted(window);
}
