#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdlib.h>

#include "common/util.h"
#include "ttpd/port/envelope.h"

#define FRAME_ROOM 2048

static struct envelope make(uint8_t ip_version, uint16_t vlan, bool extended)
{
	return (struct envelope){
		.kind = ip_version ? ENVELOPE_UDP : ENVELOPE_RAW,
		.vlan = vlan,
		.to_mac = mac_of_node(2),
		.from_mac = mac_of_node(1),
		.extended = extended,
		.path = extended ? 37 : 0,
		.source = 1,
		.destination = 2,
		.from_ip = { ip_version, { 10, 0, 0, 1 } },
		.to_ip = { ip_version, { 10, 0, 0, 2 } },
	};
}

static uint32_t write_frame(const struct envelope *envelope, uint8_t *frame, uint32_t length)
{
	memset(frame, 0xa5, FRAME_ROOM);
	return envelope_write(envelope, frame, length);
}

static void test_a_base_frame_has_the_layout_of_the_reference(void **state UNUSED)
{
	static const uint8_t expected[FRAME_PACKET] = {
		0x98, 0xed, 0x5c, 0, 0,	 2,	   0x98, 0xed, 0x5c, 0, 0, 1, 0x9a,
		0xc6, 5,    0,	  0, 46, [34] = 0, 0,	 1,    0,    0, 2, 0, 26,
	};
	struct envelope envelope = make(0, 0, false);
	uint8_t frame[FRAME_ROOM];

	assert_int_equal(write_frame(&envelope, frame, PACKET_HEADER), 64);
	assert_memory_equal(frame, expected, sizeof(expected));
	assert_int_equal(get32(frame + 60), 0);
}

static void test_every_kind_is_read_back_and_no_cut_one_is(void **state UNUSED)
{
	static const uint8_t versions[] = { 0, 4, 6 };
	uint8_t frame[FRAME_ROOM];

	for (unsigned kind = 0; kind < 12; kind++) {
		struct envelope sent = make(versions[kind % 3], kind & 4 ? 4094 : 0, kind & 1),
				read;
		uint32_t length = write_frame(&sent, frame, 101);

		assert_int_equal(envelope_parse(&read, frame, length + 9, sent.vlan), PORT_ACCEPT);
		assert_int_equal(read.kind, sent.kind);
		assert_int_equal(read.extended, sent.extended);
		assert_int_equal(read.path, sent.path);
		assert_int_equal(read.length, 101);
		assert_ptr_equal(read.packet, frame + envelope_size(&sent));
		if (sent.kind == ENVELOPE_UDP)
			assert_int_equal(ip_compare(&read.from_ip, &sent.from_ip), 0);
		assert_int_equal(envelope_parse(&read, frame, length, 7), PORT_DROP_VLAN);
		while (length--)
			assert_int_not_equal(envelope_parse(&read, frame, length, sent.vlan),
					     PORT_ACCEPT);
	}
}

static uint32_t ones_sum(const uint8_t *bytes, size_t length, uint32_t sum)
{
	for (size_t i = 0; i < length; i++)
		sum += i % 2 ? bytes[i] : bytes[i] << 8;
	return sum % 0xffff;
}

static void test_checksums_agree_with_the_plain_sum(void **state UNUSED)
{
	struct envelope v4 = make(4, 0, true), v6 = make(6, 0, true);
	uint8_t frame[FRAME_ROOM];

	for (uint32_t length = PACKET_HEADER; length < 1500; length++) {
		write_frame(&v4, frame, length);
		assert_int_equal(ones_sum(frame + 14, 20, 0), 0);
		assert_int_equal(get16(frame + 16), MAX(28 + length, 50));
		write_frame(&v6, frame, length);
		assert_int_equal(ones_sum(frame + 22, 40 + length, 17 + 8 + length), 0);
	}
}

static void test_multicast_and_gateway_frames_are_dropped(void **state UNUSED)
{
	struct envelope envelope = make(0, 0, false), read;
	uint8_t frame[FRAME_ROOM];
	uint32_t length = write_frame(&envelope, frame, 40);

	frame[FRAME_FLAGS] = FRAME_FLAG_GATEWAY;
	assert_int_equal(envelope_parse(&read, frame, length, 0), PORT_DROP_GATEWAY);
	frame[0] |= 1;
	assert_int_equal(envelope_parse(&read, frame, length, 0), PORT_DROP_MULTICAST);
}

static void test_forwarding_changes_only_tag_macs_and_hop_limit(void **state UNUSED)
{
	struct envelope sent = make(0, 0, true), read;
	uint8_t frame[FRAME_ROOM], tagged[FRAME_ROOM];
	uint32_t length = write_frame(&sent, frame, 200);

	frame[30] = 0x77;
	assert_int_equal(envelope_parse(&read, frame, length, 0), PORT_ACCEPT);
	read.vlan = 5;
	read.hop_limit = frame[FRAME_HOP_LIMIT] = 9;
	assert_int_equal(envelope_forward(&read, tagged), length + 4);
	assert_int_equal(get32(tagged + 12), 0x81000005);
	assert_memory_equal(tagged + 16, frame + 12, length - 12);
}

static void test_no_mangled_frame_yields_a_packet_beyond_its_end(void **state UNUSED)
{
	uint8_t good[FRAME_ROOM];
	uint64_t seed = 1;

	for (unsigned round = 0; round < 100000; round++) {
		struct envelope sent = make(round % 3 ? 2 + 2 * (round % 3) : 0, round & 1, true),
				read;
		uint32_t length = write_frame(&sent, good, 30) - random_next(&seed) % 8;
		uint8_t *frame = malloc(length);

		memcpy(frame, good, length);
		for (int change = 0; change < 3; change++)
			frame[random_next(&seed) % length] = (uint8_t)random_next(&seed);
		if (envelope_parse(&read, frame, length, sent.vlan) == PORT_ACCEPT)
			assert_true(read.packet + read.length <= frame + length);
		free(frame);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_base_frame_has_the_layout_of_the_reference),
		cmocka_unit_test(test_every_kind_is_read_back_and_no_cut_one_is),
		cmocka_unit_test(test_checksums_agree_with_the_plain_sum),
		cmocka_unit_test(test_multicast_and_gateway_frames_are_dropped),
		cmocka_unit_test(test_forwarding_changes_only_tag_macs_and_hop_limit),
		cmocka_unit_test(test_no_mangled_frame_yields_a_packet_beyond_its_end),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
