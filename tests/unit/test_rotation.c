/* A ring's walk under seeded orders, slow holders and restarts of the manager. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <string.h>

#include "common/json.h"
#include "fabricmgr/secrets/ledger.h"

#define HOLDERS 3
#define TURN	(250 * MSEC)

struct holder {
	struct keyring ring;
	uint32_t former_send; /* frames with it are still in flight */
	uint64_t former_until;
};

struct world {
	uint64_t seed, random, now;
	struct fabric *fabric;
	struct ledger *ledger;
	struct holder holders[HOLDERS];
};

static bool chance(struct world *world, unsigned one_in)
{
	return random_next(&world->random) % one_in == 0;
}

static bool accepts(const struct keyring *ring, uint32_t id)
{
	return id ? keyring_find(ring, id) != NULL : !ring->strict;
}

static bool same_ring(const struct keyring *a, const struct keyring *b)
{
	return a->count == b->count && a->send == b->send && a->strict == b->strict &&
	       !memcmp(a->secrets, b->secrets, a->count * sizeof(*a->secrets));
}

static void restart_manager(struct world *world)
{
	char *text = ledger_print(world->ledger, world->fabric);
	struct ledger *read = ledger_new(world->fabric);
	struct json_error error = { 0 };

	if (ledger_read(read, world->fabric, text, &error))
		fail_msg("seed %ju: %s", (uintmax_t)world->seed, error.text);
	assert_true(same_ring(&read->links.ring, &world->ledger->links.ring));
	ledger_free_text(text);
	ledger_free(world->ledger);
	world->ledger = read;
}

static void check_holders(const struct world *world)
{
	for (unsigned pair = 0; pair < HOLDERS * HOLDERS; pair++) {
		const struct holder *from = &world->holders[pair / HOLDERS];
		const struct keyring *to = &world->holders[pair % HOLDERS].ring;

		if (!accepts(to, from->ring.send) ||
		    (world->now < from->former_until && !accepts(to, from->former_send)))
			fail_msg("seed %ju: a frame would be lost", (uintmax_t)world->seed);
	}
}

static void take_turn(struct world *world)
{
	struct rotation *rotation = &world->ledger->links;
	bool all = true;

	world->now += TURN;
	for (struct holder *holder = world->holders; holder < world->holders + HOLDERS; holder++) {
		bool applies = chance(world, 2);

		if (applies && holder->ring.send != rotation->ring.send) {
			holder->former_send = holder->ring.send;
			holder->former_until = world->now + ROTATION_LINGER;
		}
		if (applies)
			holder->ring = rotation->ring;
		all &= same_ring(&holder->ring, &rotation->ring);
	}
	check_holders(world);
	if (all && rotation_confirm(rotation, world->now))
		rotation_step(rotation);
}

static void give_order(struct world *world)
{
	struct rotation *rotation = &world->ledger->links;
	uint8_t secret[SECRET_SIZE];

	for (size_t i = 0; i < sizeof(secret); i++)
		secret[i] = (uint8_t)random_next(&world->random);
	rotation_aim(rotation, rotation->target && chance(world, 3) ? NULL : secret, world->now);
	assert_in_range(rotation->ring.count, 0, KEYRING_MAX - 1);
}

static void
test_holders_always_understand_each_other_and_end_with_the_last_order(void **state UNUSED)
{
	for (uint64_t seed = 1; seed <= 200; seed++) {
		struct world world = { .seed = seed,
				       .random = seed,
				       .fabric = fabric_new(0, 0, 0) };

		world.ledger = ledger_new(world.fabric);
		for (unsigned turn = 0; turn < 300; turn++) {
			if (chance(&world, 2 + seed % 30))
				give_order(&world);
			if (chance(&world, 30))
				restart_manager(&world);
			take_turn(&world);
		}
		for (unsigned turn = 0; turn < 100; turn++)
			take_turn(&world);

		const struct keyring *ring = &world.holders[0].ring;
		uint32_t target = world.ledger->links.target;

		assert_int_equal(ring->send, target);
		assert_int_equal(ring->count, target != 0);
		assert_int_equal(ring->strict, target != 0);
		ledger_free(world.ledger);
		fabric_free(world.fabric);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			test_holders_always_understand_each_other_and_end_with_the_last_order),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
