/*
 * The promise to applications while a pod's keys keep changing, and that no key seals twice under
 * one nonce. `test_sealed_promise FIRST [COUNT]` picks other seeds.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "common/bytes.h"
#include "tests/sim/scenario.h"
#include "ttpd/crypto/cipher.h"

#define SEEDS	  100
#define MARKS_MAX (1U << 20)

static const char *program;
static uint64_t first_seed, seed_count = SEEDS;

static struct {
	uint64_t mark, run;
} marks[MARKS_MAX];
static uint64_t run, marked, repeats;

static void note(uint64_t mark)
{
	uint64_t place = mark % MARKS_MAX;

	assert_in_range(++marked, 0, MARKS_MAX - 1);
	for (; marks[place].run == run; place = (place + 1) % MARKS_MAX)
		repeats += marks[place].mark == mark;
	marks[place].mark = mark;
	marks[place].run = run;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
__typeof__(cipher_seal) __real_cipher_seal, __wrap_cipher_seal;

/* The tag of a fixed message depends on key and nonce alone, wherever they came from. */
bool __wrap_cipher_seal(struct cipher *cipher, const uint8_t nonce[CIPHER_NONCE],
			struct octets header, struct octets text, uint8_t *to,
			uint8_t tag[CIPHER_TAG])
{
	const uint8_t fixed = 0;
	uint8_t mark[CIPHER_TAG];

	assert_true(__real_cipher_seal(cipher, nonce, (struct octets){ &fixed, 1 },
				       (struct octets){ 0 }, to, mark));
	note(get64(mark));
	return __real_cipher_seal(cipher, nonce, header, text, to, tag);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void test_no_message_is_lost_and_no_nonce_repeats(void **state)
{
	struct coverage seen = { 0 };
	uint64_t sealed = 0;

	(void)state;
	for (uint64_t seed = first_seed; seed < first_seed + seed_count; seed++) {
		run++;
		marked = 0;

		const char *failure = scenario_run_with_keys(seed, &seen);

		if (failure || repeats)
			fail_msg("%s. Replay it with: %s %llu",
				 failure ? failure : "a key has sealed twice under one nonce",
				 program, (unsigned long long)seed);
		sealed += marked;
	}
	if (seed_count < SEEDS)
		return;
	assert_true(seen.messages > 20 * seed_count && sealed > 500 * seed_count);
	assert_true(seen.rotations > seed_count && seen.worn_keys);
	assert_true(seen.replays && seen.evictions && seen.restarts);
	assert_true(seen.bad_seals && seen.refused_replays);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_no_message_is_lost_and_no_nonce_repeats),
	};

	program = argv[0];
	if (argc > 1) {
		first_seed = strtoull(argv[1], NULL, 10);
		seed_count = argc > 2 ? strtoull(argv[2], NULL, 10) : 1;
	}
	return cmocka_run_group_tests(tests, NULL, NULL);
}
