#include "ttpd/mesh/notices.h"

static size_t first_of_set(uint32_t id)
{
	return mix64(id) % NOTICE_SETS * NOTICE_SET_SIZE;
}

/* The node's place, or else the one that it would take. */
static size_t place_of(const struct notices *notices, uint32_t id)
{
	size_t first = first_of_set(id), oldest = first;

	for (size_t at = first; at < first + NOTICE_SET_SIZE; at++) {
		if (notices->holders[at].id == id)
			return at;
		if (notices->holders[at].heard_at < notices->holders[oldest].heard_at)
			oldest = at;
	}
	return oldest;
}

static bool entry_equal(const struct notice_entry *a, const struct notice_entry *b)
{
	return a->network == b->network && a->index == b->index && mac_equal(&a->mac, &b->mac) &&
	       a->has_stand_in == b->has_stand_in && a->stand_in_index == b->stand_in_index &&
	       mac_equal(&a->stand_in_mac, &b->stand_in_mac) && a->delivers == b->delivers;
}

bool notice_equal(const struct notice *a, const struct notice *b)
{
	bool equal = a->count == b->count;

	for (unsigned i = 0; equal && i < a->count; i++)
		equal = entry_equal(&a->entries[i], &b->entries[i]);
	return equal;
}

bool notices_hear(struct notices *notices, const struct message *message, uint64_t now)
{
	size_t at = place_of(notices, message->id);
	struct notice_holder *holder = &notices->holders[at];
	struct notice *notice = &notices->notices[at];
	bool known = holder->id == message->id;

	/* Copies race each other across planes. */
	if (known ? holder->instance == message->instance &&
			    (int32_t)(message->notice.serial - notice->serial) < 0
		  : !message->notice.count)
		return false;

	bool changed = !known || !notice_equal(notice, &message->notice);

	notices->count += (message->notice.count > 0) - (notice->count > 0);
	*holder = (struct notice_holder){ .id = message->id,
					  .instance = message->instance,
					  .heard_at = now };
	notice->serial = message->notice.serial;
	notice->count = message->notice.count;
	memcpy(notice->entries, message->notice.entries,
	       notice->count * sizeof(notice->entries[0]));
	return changed;
}

bool notices_expire(struct notices *notices, uint64_t now)
{
	unsigned before = notices->count;

	for (size_t at = 0; notices->count && at < ARRAY_SIZE(notices->holders); at++) {
		if (!notices->holders[at].id || now < notices->holders[at].heard_at + NOTICE_LIFE)
			continue;
		notices->count -= notices->notices[at].count > 0;
		notices->notices[at].count = 0;
		notices->holders[at] = (struct notice_holder){ 0 };
	}
	return notices->count != before;
}

struct notice_holder *notices_holder(struct notices *notices, uint32_t id)
{
	struct notice_holder *holder = &notices->holders[place_of(notices, id)];

	return holder->id == id ? holder : NULL;
}

static const struct notice *notice_of(const struct notices *notices, uint32_t id)
{
	size_t at = place_of(notices, id);

	return notices->holders[at].id == id ? &notices->notices[at] : NULL;
}

static enum welcome refusal(const struct notice_entry *entry)
{
	return entry->delivers ? UNWELCOME : UNREACHABLE;
}

enum welcome notices_redirect(const struct notices *notices, struct mac *mac)
{
	const struct notice *notice = mac_is_port(mac) ? notice_of(notices, mac_id(mac)) : NULL;

	for (unsigned i = 0; notice && i < notice->count; i++) {
		const struct notice_entry *entry = &notice->entries[i];

		if (entry->index != get16(mac->bytes + 1))
			continue;
		if (!entry->has_stand_in)
			return refusal(entry);
		*mac = mac_of_port(mac_id(mac), entry->stand_in_index);
		break;
	}
	return WELCOME;
}

enum welcome notices_redirect_udp(const struct notices *notices, uint32_t id, uint32_t network,
				  struct mac *mac)
{
	const struct notice *notice = notice_of(notices, id);

	for (unsigned i = 0; notice && i < notice->count; i++) {
		const struct notice_entry *entry = &notice->entries[i];

		if (entry->network != network)
			continue;
		/* No port of its on this network is left, whichever one a router would pick. */
		if (!entry->has_stand_in)
			return refusal(entry);
		if (mac_equal(&entry->mac, mac)) {
			*mac = entry->stand_in_mac;
			break;
		}
	}
	return WELCOME;
}
