#include "tests/fuzz/stage.h"

#include <errno.h>
#include <stdlib.h>

#include "lib/internal.h"
#include "lib/ttp_zero_copy.h"
#include "tests/fuzz/crew_host.h"
#include "tests/fuzz/repeatable.h"

#define ACTOR_SERVICE	  10
#define BYSTANDER_SERVICE 20
#define ALL_CHANNELS	  7
#define MARGIN		  128
#define SECRET		  "a bystander's secret"

static uint8_t scratch[STAGE_REGION];

static struct owner open_owner(struct rig *rig, uint32_t node, uint16_t service, bool raw,
			       size_t size, unsigned rights)
{
	struct ttp_endpoint **endpoint = &rig->endpoints[rig->endpoint_count++];
	struct host *host = &rig->hosts[node - 1];
	struct owner owner = { .bytes = scratch };

	require(!host_open(host, endpoint, raw, raw ? ALL_CHANNELS : service, 0));
	owner.endpoint = *endpoint;
	if (raw || !size)
		return owner;

	struct backing backing = backing_create(size + MARGIN);

	backing.size = size;
	require(!host_export(host, owner.endpoint, &backing, rights, &owner.region));
	backing.size += MARGIN;
	backing_destroy(&backing);
	owner.address = ttp_region_address(owner.region);
	owner.bytes = ttp_region_memory(owner.region);
	return owner;
}

/* Whatever else comes to the bystander, what bears its partner's address is the next in turn. */
static void exchange(struct stage *stage)
{
	struct ttp_endpoint *sender = stage->bystanders[0].endpoint;
	uint32_t number = ++stage->exchanges, got = 0;
	uint64_t end = stage->rig->network->now + SEC;
	struct ttp_message message = { 0 };

	require(!ttp_send(sender, address(STAGE_NODE, BYSTANDER_SERVICE), &number, 4, 0));
	for (uint64_t pause = 20 * USEC; message.from.node != STAGE_BYSTANDER_NODE;) {
		ssize_t size = ttp_recv(stage->bystanders[1].endpoint, &got, sizeof(got), &message,
					TTP_TRUNCATE, 0);

		require(stage->rig->network->now < end);
		if (size == -EAGAIN || size == -ETIMEDOUT)
			rig_run(stage->rig, pause += pause / 2);
		else
			require(size >= 0);
	}
	require(got == number && message.size == sizeof(got));
}

void stage_open(struct stage *stage, unsigned flags)
{
	bool raw = flags & STAGE_RAW;

	*stage = (struct stage){ .bytes_left = 192 * KIB };
	repeat_randomness();
	require(!rig_setup((void **)&stage->rig));
	if (flags & STAGE_CREW) {
		host_stop(&stage->rig->hosts[STAGE_NODE - 1]);
		crew_host_start(&stage->rig->hosts[STAGE_NODE - 1]);
	}
	for (uint32_t i = 0; i < 2; i++) {
		stage->actors[i] = (struct actor){
			.owner = open_owner(stage->rig, STAGE_NODE + i, ACTOR_SERVICE, raw,
					    STAGE_REGION, TTP_RIGHTS_ALL),
			.address = address(STAGE_NODE + i, raw ? 0 : ACTOR_SERVICE),
			.host = &stage->rig->hosts[STAGE_NODE + i - 1],
		};
		/* A fuzzer finds any key that is compared, so the secret's region has no rights. */
		stage->bystanders[i] = open_owner(stage->rig, STAGE_BYSTANDER_NODE + i,
						  BYSTANDER_SERVICE, false, i * sizeof(SECRET), 0);
	}
	memcpy(stage->bystanders[1].bytes, SECRET, sizeof(SECRET));
	exchange(stage);
}

static void check_region(const struct actor *actor)
{
	if (!actor->owner.region)
		return;
	require(is_all(actor->owner.bytes + STAGE_REGION, MARGIN, 0));
	require(!memmem(actor->owner.bytes, 4096, SECRET, sizeof(SECRET)));
}

static void close_actor(struct stage *stage, struct actor *actor)
{
	check_region(actor);
	rig_close(stage->rig, actor->owner.endpoint);
	actor->owner.endpoint = NULL;
	actor->owner.region = NULL;
}

static void receive_all(struct ttp_endpoint *endpoint, unsigned most)
{
	struct ttp_completion completions[8];
	struct ttp_result results[8];
	struct ttp_arrival arrival;

	while (most--) {
		ssize_t size = ttp_recv_in_place(endpoint, scratch, sizeof(scratch), &arrival,
						 TTP_TRUNCATE, 0);

		require(size <= (ssize_t)sizeof(scratch));
		ttp_reap(endpoint, completions, ARRAY_SIZE(completions), 0);
		ttp_complete(endpoint, results, ARRAY_SIZE(results), 0);
	}
}

static void operate(const struct actor *actor, const struct actor *other, enum act act,
		    uint8_t variant, size_t size)
{
	struct ttp_fabric_address own = actor->owner.address, far = other->owner.address;
	struct ttp_operation operation = {
		.kind = (uint8_t)(TTP_OP_READ + act - ACT_READ),
		.channel = variant % 4 % VC_COUNT,
		.remote = variant & 8 ? own : far,
		.buffer = variant & 4 && actor->owner.region ? actor->owner.bytes : scratch,
		.size = size,
	};

	if (act == ACT_WRITE_MASKED) {
		operation.mask = scratch;
	} else if (act == ACT_WRITE_SIGNAL) {
		operation.signal = operation.remote;
	} else if (act == ACT_ATOMIC) {
		operation.atomic = (variant >> 4) % (TTP_ATOMIC_COMPARE_SWAP + 1);
		operation.operand = size;
		operation.size = size % 2 ? 4 : 8;
	} else if (act == ACT_COPY) {
		operation.source = variant & 16 ? own : far;
		operation.buffer = NULL;
	}
	ttp_submit(actor->owner.endpoint, &operation, 1);
}

/* The simulator's applications cannot wait for their daemon, so they go in two steps. */
static void recall(struct stage *stage, struct ttp_endpoint *endpoint, struct ttp_address from)
{
	recall_begin(endpoint, from);
	rig_run(stage->rig, 2 * USEC);
	recall_finish(endpoint, from);
}

/* Behind the library's back, which goes on using the region. */
static void withdraw(const struct owner *owner)
{
	struct region_request *request = &owner->endpoint->ours->region_request;

	request->serial++;
	request->space = owner->address.space;
	region_request_send(owner->endpoint->socket, -1);
}

void stage_act(struct stage *stage, struct reader *input)
{
	uint8_t code = read8(input), variant = read8(input), scale = read8(input);
	bool partner = code & ACT_BY_PARTNER;
	struct actor *actor = &stage->actors[partner], *other = &stage->actors[!partner];
	struct ttp_endpoint *endpoint = actor->owner.endpoint;
	size_t size = scale < 128 ? scale : (size_t)(scale - 127) * (scale - 127) * 5;
	uint8_t *place = actor->owner.region ? actor->owner.bytes : scratch;
	struct ttp_address to = other->address;
	enum act act = code % ACT_COUNT;

	if (act != ACT_WAIT && act != ACT_LEND) {
		size = MIN(size, stage->bytes_left);
		stage->bytes_left -= size;
	}
	to.channel = variant % 4 % VC_COUNT;
	to.service += variant >> 6 == 3;
	if (act == ACT_WAIT) {
		rig_run(stage->rig, read_duration(&(struct reader){ .at = &scale, .left = 1 }));
	} else if (!endpoint || actor->retired) {
		return;
	} else if (act == ACT_SEND) {
		ttp_send(endpoint, to, scratch, size, 0);
	} else if (act == ACT_POST_IN_PLACE) {
		ttp_post_in_place(endpoint, to, place, size, NULL);
	} else if (act == ACT_FLUSH) {
		ttp_flush(endpoint, to, 0);
	} else if (act == ACT_RECEIVE) {
		receive_all(endpoint, 1 + scale % 8);
	} else if (act == ACT_LEND) {
		ttp_lend(endpoint, to, place, size, NULL);
	} else if (act == ACT_RECALL) {
		recall(stage, endpoint, to);
	} else if (act <= ACT_COPY) {
		operate(actor, other, act, variant, size);
	} else if (act == ACT_WITHDRAW && actor->owner.region) {
		withdraw(&actor->owner);
	} else if (act == ACT_CLOSE) {
		close_actor(stage, actor);
	} else if (act == ACT_RESTART && partner) {
		close_actor(stage, actor);
		host_stop(actor->host);
		host_start(actor->host);
		actor->owner = open_owner(stage->rig, STAGE_PARTNER_NODE, ACTOR_SERVICE,
					  !actor->address.service, STAGE_REGION, TTP_RIGHTS_ALL);
	}
}

void stage_close(struct stage *stage)
{
	struct rig *rig = stage->rig;
	struct host *host = stage->actors[0].host;

	rig_run(rig, MSEC);
	exchange(stage);
	for (unsigned i = 0; i < 2; i++) {
		if (stage->actors[i].owner.endpoint && !stage->actors[i].retired)
			receive_all(stage->actors[i].owner.endpoint, 2);
		close_actor(stage, &stage->actors[i]);
	}
	require(!memcmp(stage->bystanders[1].bytes, SECRET, sizeof(SECRET)));
	require(!host_counter(&rig->hosts[STAGE_BYSTANDER_NODE - 1], "sessions-broken-by-peer"));

	host_stop(stage->actors[1].host);
	for (unsigned i = 0; i < rig->endpoint_count; i++)
		rig_close(rig, rig->endpoints[i]);
	rig_run(rig, 60 * SEC);
	require(!endpoint_users(host->endpoint));
	rig_teardown((void **)&stage->rig);
}

#define THEY(act)      ((act) | ACT_BY_PARTNER)
#define BOTH(act, ...) act, __VA_ARGS__, THEY(act), __VA_ARGS__
#define MOMENT	       ACT_WAIT, 0, 85
#define SECONDS	       ACT_WAIT, 0, 245
#define MET	       BOTH(ACT_SEND, 0, 5), MOMENT, BOTH(ACT_RECEIVE, 0, 0)
#define SCRIPT(...)    take((const uint8_t[]){ __VA_ARGS__ }, sizeof((uint8_t[]){ __VA_ARGS__ }))

void stage_scripts(void (*take)(const uint8_t *script, size_t length))
{
	SCRIPT(MET, BOTH(ACT_FLUSH, 0, 0), MOMENT, THEY(ACT_CLOSE), 0, 0);
	SCRIPT(BOTH(ACT_SEND, 1, 200), MOMENT, BOTH(ACT_RECEIVE, 0, 1), MOMENT, SECONDS);
	SCRIPT(BOTH(ACT_SEND, 0xc0, 9), MOMENT, MET, THEY(ACT_RESTART), 0, 0, MET);
	SCRIPT(MET, BOTH(ACT_LEND, 0, 190), MOMENT, BOTH(ACT_SEND, 0, 20), MOMENT,
	       BOTH(ACT_RECEIVE, 0, 0));
	SCRIPT(MET, BOTH(ACT_LEND, 0, 190), BOTH(ACT_POST_IN_PLACE, 0, 170), MOMENT,
	       BOTH(ACT_RECALL, 0, 0));
	SCRIPT(BOTH(ACT_WRITE, 0, 40), BOTH(ACT_READ, 0, 9), MOMENT, BOTH(ACT_RECEIVE, 0, 0));
	SCRIPT(BOTH(ACT_WRITE, 4, 135), BOTH(ACT_READ, 4, 135), MOMENT, BOTH(ACT_WITHDRAW, 0, 0));
	SCRIPT(BOTH(ACT_WRITE_MASKED, 2, 20), BOTH(ACT_WRITE_SIGNAL, 2, 8), MOMENT, SECONDS);
	SCRIPT(BOTH(ACT_ATOMIC, 0x90, 8), BOTH(ACT_ATOMIC, 0x40, 3), MOMENT);
	SCRIPT(BOTH(ACT_COPY, 8, 100), BOTH(ACT_COPY, 0, 150), BOTH(ACT_COPY, 16, 9), MOMENT);
}
