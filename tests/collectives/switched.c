#include "tests/collectives/switched.h"

#include <fcntl.h>
#include <stdlib.h>

#include "lib/context/claim.h"
#include "tests/sim/exported.h"

#define SWITCHES    6
#define CLAIM_LIMIT (300 * MSEC)

struct stage_set set;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
__typeof__(claim_open) __wrap_claim_open;
__typeof__(claim_read) __wrap_claim_read;
__typeof__(ttp_region_create) __wrap_ttp_region_create;

int __wrap_claim_open(const struct context_request *request)
{
	set.circle.definition.id = request->id;
	return open("/dev/null", O_RDONLY | O_CLOEXEC);
}

int __wrap_claim_read(int claim UNUSED, struct context_offer *offer UNUSED)
{
	return 0;
}

int __wrap_ttp_region_create(struct ttp_endpoint *endpoint, size_t size, unsigned rights,
			     struct ttp_region **region)
{
	int rank = (int)ttp_local_address(endpoint).node - 1;

	if (rank == set.lacks_region)
		return -EDQUOT;
	struct backing backing = backing_create(size);
	int error = host_export(&set.grove->hosts[rank], endpoint, &backing, rights, region);

	backing_destroy(&backing);
	return error;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static uint64_t virtual_clock(void)
{
	return set.grove->network->now;
}

static int open_context(struct site *site, struct ttp_context **context)
{
	struct rank *rank = container_of(site, struct rank, site);
	int place = (int)(rank - set.job->ranks);
	struct ttp_endpoint *endpoint;

	if (place == set.lacks_context)
		return -EDQUOT;
	assert_int_equal(site->open(site, &endpoint, TTP_ANY_SERVICE), 0);
	assert_int_equal(context_create(context, endpoint, virtual_clock), 0);
	set.circle.addresses[place] = ttp_context_address(*context);
	return 0;
}

void begin_joining(unsigned size, uint64_t seed, struct faults faults, int old)
{
	set = (struct stage_set){ .grove = grove_create(seed, size, SWITCHES, faults),
				  .job = calloc(1, sizeof(*set.job)),
				  .size = size,
				  .lacks_context = NOBODY,
				  .lacks_region = NOBODY };
	assert_non_null(set.job);
	set.circle = (struct circle){ .grove = set.grove, .definition.member_count = size };
	set.job->network = set.grove->network;
	set.job->hosts = set.grove->hosts;
	set.job->host_count = size;
	for (int rank = 0; rank < (int)size; rank++)
		job_add(set.job, (uint32_t)rank + 1, "job", rank, (int)size)->site.open_context =
			rank == old ? NULL : open_context;
}

void plant(unsigned fan, uint64_t *random)
{
	assert_true(shape_plant(&set.shape, &set.circle, fan, random));
	for (unsigned rank = 0; rank < set.size; rank++) {
		set.circle.members[rank] = set.job->ranks[rank].group->network.context;
		shape_offer(&set.shape, &set.circle, rank);
	}
}

void revoke_tree(enum ttp_route why)
{
	shape_uproot(&set.shape);
	for (unsigned rank = 0; rank < set.size; rank++) {
		struct ttp_context *context = set.job->ranks[rank].group->network.context;

		if (context)
			accord_offer(context, (struct context_offer){ .route = why });
	}
}

bool answer_claims(void)
{
	uint64_t deadline = virtual_clock() + CLAIM_LIMIT;

	for (unsigned rank = 0; rank < set.size; rank++) {
		const struct network_state *network = &set.job->ranks[rank].group->network;

		while (network->stage != STAGE_JOIN_CONTEXT || !network->context)
			if (job_settle(set.job, 100 * USEC) || virtual_clock() > deadline)
				return false;
	}
	plant(GROVE_MEMBERS, NULL);
	return true;
}

void tear_down(void)
{
	for (unsigned rank = 0; rank < set.size; rank++)
		rank_kill(&set.job->ranks[rank]);
	grove_destroy(set.grove);
	free(set.job);
}
