#include "tests/fuzz/codecs.h"

#include "ttpd/link/lldp.h"
#include "ttpd/link/test_frame.h"
#include "ttpd/link/test_words.h"
#include "ttpd/mesh/message.h"
#include "ttpd/port/envelope.h"
#include "ttpd/port/tagger.h"
#include "xdp/nic.h"

static void check_name(const char *name)
{
	require(strlen(name) <= HELLO_NAME_MAX);
	for (; *name; name++)
		require(*name >= ' ' && *name <= '~');
}

void check_lldp(const uint8_t *bytes, size_t length)
{
	uint8_t again[LLDP_SIZE_MAX];
	struct lldp first, second;

	if (lldp_decode(&first, bytes, length))
		return;
	check_name(first.chassis);
	check_name(first.port);
	check_name(first.system);
	require(!lldp_decode(&second, again, lldp_encode(&first, again)));
	require(!strcmp(first.chassis, second.chassis) && !strcmp(first.port, second.port));
	require(first.ttl_s == second.ttl_s);
	require(!first.ttl_s ||
		(first.is_switch == second.is_switch && !strcmp(first.system, second.system)));
}

static void check_hello(const uint8_t *bytes, size_t length)
{
	uint8_t first[HELLO_SIZE_MAX], second[HELLO_SIZE_MAX];
	struct hello hello;

	if (hello_decode(&hello, bytes, length))
		return;
	check_name(hello.node);
	check_name(hello.port);
	length = hello_encode(&hello, first);
	require(!hello_decode(&hello, first, length));
	require(hello_encode(&hello, second) == length && !memcmp(first, second, length));
}

static void check_message(const uint8_t *bytes, size_t length)
{
	uint8_t first[MESSAGE_SIZE_MAX], second[MESSAGE_SIZE_MAX];
	struct message message;

	if (message_decode(&message, bytes, length))
		return;
	length = message_encode(&message, first, 0);
	require(!message_decode(&message, first, length));
	require(message_encode(&message, second, 0) == length && !memcmp(first, second, length));
}

/* The words are read whatever the CRC says, and those of our own encoder have no fault. */
static void check_test_frame(const uint8_t *bytes, uint32_t length)
{
	static uint8_t again[NIC_FRAME_MAX];
	struct star_tally found = { 0 }, own = { 0 };
	struct test_frame first, second;

	if (length < TEST_FRAME_MIN || !frame_is_link_test(ETHERTYPE_HELLO, bytes))
		return;
	test_words_check(bytes, length, TEST_FRAME_WORDS, &found);
	require((found.corrected + found.uncorrectable) * STAR_BYTES <= length);
	if (!test_frame_decode(&first, bytes, length))
		return;
	test_frame_encode(&first, again);
	require(test_frame_decode(&second, again, first.length));
	require(second.test == first.test && second.sequence == first.sequence &&
		second.second == first.second);
	test_words_check(again, first.length, TEST_FRAME_WORDS, &own);
	require(!own.corrected && !own.uncorrectable);
}

void check_frame(const uint8_t *frame, uint32_t length, uint16_t vlan)
{
	static uint8_t again[NIC_FRAME_MAX + FRAME_MIN];
	struct envelope first = { 0 }, second = { 0 };

	if (envelope_parse(&first, frame, length, vlan) != PORT_ACCEPT)
		return;
	require(first.packet > frame && first.packet + first.length <= frame + length);
	check_hello(first.packet, first.length);
	check_message(first.packet, first.length);
	check_test_frame(first.packet, first.length);
	if (first.kind == ENVELOPE_HELLO)
		return;
	memcpy(again + envelope_size(&first), first.packet, first.length);
	length = envelope_write(&first, again, first.length);
	require(envelope_parse(&second, again, length, vlan) == PORT_ACCEPT);
	require(second.kind == first.kind && second.extended == first.extended &&
		second.path == first.path && second.source == first.source &&
		second.destination == first.destination && second.length == first.length);
	require(!memcmp(&second.from_ip, &first.from_ip, sizeof(first.from_ip)) &&
		!memcmp(&second.to_ip, &first.to_ip, sizeof(first.to_ip)));
}

static void mend_tag(uint8_t *body, uint32_t covered, const struct keyring *ring)
{
	const uint8_t *at = body + covered - STAMP_SIZE + sizeof(ring->send);
	const struct stamp stamp = { { get32(at), get64(at + 4) },
				     { get32(at + 12), get64(at + 16) } };
	struct tagger tagger = { 0 };

	tagger_write(&tagger, ring, &stamp, body);
	tagger_close(&tagger);
}

void mend_frame(uint8_t *frame, uint32_t length, uint16_t vlan, bool length_too,
		const struct keyring *ring)
{
	struct envelope envelope;

	if (envelope_parse(&envelope, frame, length, vlan) != PORT_ACCEPT || envelope.length < 12 ||
	    get32(envelope.packet) != HELLO_MAGIC)
		return;

	uint8_t *body = frame + (envelope.packet - frame);

	if (length_too)
		put16(body + HELLO_OFFSET_LENGTH, (uint16_t)envelope.length);

	uint32_t covered = get16(body + HELLO_OFFSET_LENGTH) - HELLO_CRC_SIZE;

	if (covered > envelope.length - HELLO_CRC_SIZE)
		return;
	if (ring && covered >= HELLO_OFFSET_LENGTH + 2 + STAMP_SIZE)
		mend_tag(body, covered, ring);
	else
		put32(body + covered, hello_checksum(body, covered));
}
