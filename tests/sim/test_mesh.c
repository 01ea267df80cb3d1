/* Nodes on unmanaged switches find their own bad cables, and no others. SEEDS=N runs more. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>

#include "common/util.h"
#include "tests/sim/mesh_world.h"

#define SEEDS 6

static unsigned seed;
static struct mesh_world *world;
/* The direction that the seed has picked. */
static unsigned node, plane;
static enum direction direction;

#define check(condition)                                                       \
	do {                                                                   \
		if (!(condition))                                              \
			fail_msg("%s; replay with SEED=%u", #condition, seed); \
	} while (0)

static unsigned setting(const char *name, unsigned fallback)
{
	const char *text = getenv(name);

	return text ? (unsigned)strtoul(text, NULL, 10) : fallback;
}

static void each_seed(unsigned nodes, void (*run)(struct strand *strand))
{
	unsigned first = setting("SEED", 0), count = getenv("SEED") ? 1 : setting("SEEDS", SEEDS);

	for (seed = first; seed < first + count; seed++) {
		world = mesh_world_new(nodes ? nodes : 3 + seed % 6, seed);
		node = random_next(&world->random) % world->count;
		plane = random_next(&world->random) % MESH_PLANES;
		direction = seed % 2;
		mesh_world_run(world, SEC + random_next(&world->random) % SEC);
		run(&world->nodes[node].strands[plane][direction]);
		free(world);
	}
}

static struct finding finding(void)
{
	return mesh_world_finding(world, node, plane, direction);
}

static void expect_only(enum finding_fault fault, uint64_t within)
{
	uint64_t start = world->now;

	while (!finding().fault && world->now < start + within)
		mesh_world_run(world, MSEC);
	check(finding().fault == fault);
	mesh_world_run(world, 2 * SEC);
	check(finding().fault == fault);
	check(mesh_world_faults(world) == 1);
}

static void expect_return(struct strand *strand, uint64_t within)
{
	*strand = (struct strand){ 0 };
	for (uint64_t end = world->now + within; finding().fault && world->now < end;)
		mesh_world_run(world, 10 * MSEC);
	check(!finding().fault && !finding().shunned);
	check(mesh_world_faults(world) == 1);
}

static void loss_under_traffic(struct strand *strand)
{
	world->loaded = true;
	strand->loss_ppm = 1000;
	expect_only(FINDING_LOSS, 5 * SEC);
	check(finding().loss_ppm > 400 && finding().loss_ppm < 2500);
	expect_return(strand, 8 * SEC);
}

static void loss_under_a_trickle(struct strand *strand)
{
	world->trickle = true;
	strand->loss_ppm = 1000;
	expect_only(FINDING_LOSS, 5 * SEC);
}

static void test_a_tenth_of_a_percent_is_found_within_five_seconds(void **state UNUSED)
{
	each_seed(8, loss_under_traffic);
	each_seed(4, loss_under_a_trickle);
}

static void idle_loss(struct strand *strand)
{
	strand->loss_ppm = seed % 3 ? 2000 << seed % 8 : 1000;
	expect_only(FINDING_LOSS, 120 * SEC);
}

static void bursts(struct strand *strand)
{
	strand->burst_ppm = 3000;
	expect_only(FINDING_LOSS, 60 * SEC);
}

static void test_loss_is_found_on_an_idle_link(void **state UNUSED)
{
	each_seed(0, idle_loss);
	each_seed(0, bursts);
}

static void last_path_loss(struct strand *strand)
{
	world->loaded = world->traffic_stays = true;
	strand->loss_ppm = 1000;
	expect_only(FINDING_LOSS, 10 * SEC);
}

static void test_loss_is_found_where_traffic_cannot_leave(void **state UNUSED)
{
	each_seed(0, last_path_loss);
}

static void corruption(struct strand *strand)
{
	world->loaded = true;
	strand->corrupt_ppm = 1000;
	expect_only(FINDING_CORRUPTION, 5 * SEC);
}

static void large_frames(struct strand *strand)
{
	strand->drops_large = true;
	expect_only(FINDING_LARGE_FRAMES, 2 * SEC);
	expect_return(strand, 8 * SEC);
}

static void test_corruption_and_large_frames_are_told_from_loss(void **state UNUSED)
{
	each_seed(0, corruption);
	each_seed(0, large_frames);
}

static void silence(struct strand *strand)
{
	strand->loss_ppm = PPM;
	mesh_world_run(world, 410 * MSEC);
	check(finding().fault || finding().shunned);
	expect_only(FINDING_SILENCE, 110 * MSEC);
	expect_return(strand, 410 * MSEC);
}

static void test_one_way_silence_is_left_within_four_hellos(void **state UNUSED)
{
	each_seed(0, silence);
}

static void two_nodes(struct strand *strand)
{
	strand->loss_ppm = seed % 4 < 2 ? PPM : 10000;
	mesh_world_run(world, 30 * SEC);
	check(finding().shunned);
	check(!mesh_world_finding(world, node, !plane, direction).shunned);
	check(mesh_world_faults(world) == 0);
}

static void test_two_nodes_leave_a_bad_plane_and_blame_neither_cable(void **state UNUSED)
{
	each_seed(2, two_nodes);
}

static void congestion(struct strand *strand)
{
	world->loaded = true;
	world->traffic_stays = seed % 3 == 0;
	strand->queue = seed % 3 == 1 ? QUEUE_SHALLOW : QUEUE_DEEP;
	mesh_world_run(world, 20 * SEC);
	check(mesh_world_faults(world) == 0);
}

static void own_congestion(struct strand *strand)
{
	strand->tail_loss_ppm = 3000;
	for (unsigned second = 0; second < 20; second++) {
		mesh_suspect(&world->nodes[node].mesh, plane, direction);
		mesh_world_run(world, SEC);
	}
	check(mesh_world_faults(world) == 0);
}

static void test_congestion_is_never_blamed(void **state UNUSED)
{
	each_seed(4, congestion);
	each_seed(4, own_congestion);
}

static void sick_hosts(struct strand *strand UNUSED)
{
	world->starved = true;
	world->nodes[node].ring_loss_ppm = 50000;
	mesh_world_run(world, 20 * SEC);
	for (unsigned other = 1; other < world->count; other++) {
		world->nodes[other].dead = true;
		mesh_world_run(world, seed % 2 * SEC);
	}
	mesh_world_run(world, 3 * SEC);
	check(mesh_world_faults(world) == 0);
	check(!mesh_world_finding(world, 0, plane, direction).shunned);
}

static void test_busy_and_dead_hosts_are_no_bad_cables(void **state UNUSED)
{
	each_seed(0, sick_hosts);
}

static void training(struct strand *strand)
{
	struct mesh *mesh = &world->nodes[node].mesh;

	check(!watch_findings(&mesh->watch[plane]).training);
	mesh_reset(mesh, plane);
	check(watch_findings(&mesh->watch[plane]).training);
	mesh_world_run(world, 10 * MSEC);
	check(!watch_findings(&mesh->watch[plane]).training);

	strand->drops_large = true;
	mesh_reset(mesh, plane);
	for (unsigned ms = 0; ms < 2500 && !finding().fault; ms++) {
		check(watch_findings(&mesh->watch[plane]).training);
		mesh_world_run(world, MSEC);
	}
	check(finding().fault == FINDING_LARGE_FRAMES);
}

static void test_only_a_link_that_passes_large_frames_passes_training(void **state UNUSED)
{
	each_seed(0, training);
}

/* The longest rest between two inquiries, and one of them. */
static void expect_withdrawal(void)
{
	check(mesh_world_faulty_pairs(world));
	world->trunk_loss_ppm = 0;
	for (uint64_t end = world->now + 25 * SEC;
	     mesh_world_faulty_pairs(world) && world->now < end;)
		mesh_world_run(world, 10 * MSEC);
	check(!mesh_world_faulty_pairs(world));
	check(!mesh_world_faults(world));
}

/* A run that the repair falls into finds a much lower rate, which takes more probes to clear. */
static void trunk_loss(struct strand *strand UNUSED)
{
	world->trunk_loss_ppm = 30000;
	mesh_world_run(world, 3 * SEC + random_next(&world->random) % (20 * SEC));
	expect_withdrawal();
}

static void rare_trunk_loss(struct strand *strand UNUSED)
{
	world->trunk_loss_ppm = 1200;
	for (unsigned i = 0; i < 600 && !mesh_world_faulty_pairs(world); i++)
		mesh_world_run(world, SEC);
	expect_withdrawal();
}

static void test_a_fault_between_two_switches_is_withdrawn_once_it_is_gone(void **state UNUSED)
{
	each_seed(4, trunk_loss);
	each_seed(4, rare_trunk_loss);
}

static void idle(struct strand *strand UNUSED)
{
	uint64_t before = world->probes;

	mesh_world_run(world, 10 * SEC);
	check((world->probes - before) / 10 / world->count / MESH_PLANES <= 165);
}

static void test_a_healthy_port_sends_few_probes(void **state UNUSED)
{
	each_seed(8, idle);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_tenth_of_a_percent_is_found_within_five_seconds),
		cmocka_unit_test(test_loss_is_found_on_an_idle_link),
		cmocka_unit_test(test_loss_is_found_where_traffic_cannot_leave),
		cmocka_unit_test(test_corruption_and_large_frames_are_told_from_loss),
		cmocka_unit_test(test_one_way_silence_is_left_within_four_hellos),
		cmocka_unit_test(test_two_nodes_leave_a_bad_plane_and_blame_neither_cable),
		cmocka_unit_test(test_a_fault_between_two_switches_is_withdrawn_once_it_is_gone),
		cmocka_unit_test(test_congestion_is_never_blamed),
		cmocka_unit_test(test_busy_and_dead_hosts_are_no_bad_cables),
		cmocka_unit_test(test_only_a_link_that_passes_large_frames_passes_training),
		cmocka_unit_test(test_a_healthy_port_sends_few_probes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
