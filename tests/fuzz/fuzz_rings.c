/*
 * An application that writes what it likes into its rings and onto its socket. It starts on the
 * real library, which leaves true entries to spoil and to repeat. It must harm only itself.
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/internal.h"
#include "tests/fuzz/stage.h"

#define STEPS_MAX 64

enum step {
	STEP_ACT,
	STEP_SUBMISSION,
	STEP_PIECE,
	STEP_COUNTER,
	STEP_BLOCK,
	STEP_REGION,
	STEP_SOCKET,
	STEP_ATTACH,
	STEP_COUNT,
};

#define AS_NEW_ENTRY 0x80

static void overwrite(void *entry, size_t size, struct reader *input)
{
	size_t at = read8(input) % size;
	struct reader bytes = read_block(input);

	memcpy((uint8_t *)entry + at, bytes.at, MIN(bytes.left, size - at));
}

/* Changes one of the last entries where it is, or a copy that becomes the next. Returns 1 then. */
static uint32_t spoil(void *ring, size_t size, uint32_t places, uint32_t count,
		      struct reader *input)
{
	uint8_t which = read8(input);
	uint8_t *entry = (uint8_t *)ring + (count - which % 16) % places * size;

	if (which & AS_NEW_ENTRY)
		entry = memmove((uint8_t *)ring + count % places * size, entry, size);
	overwrite(entry, size, input);
	return which & AS_NEW_ENTRY ? 1 : 0;
}

static void move_counter(struct ttp_endpoint *endpoint, struct reader *input)
{
	struct application_area *area = endpoint->ours;
	uint8_t which = read8(input);
	uint32_t change = (uint32_t)(int16_t)read16(input) << (which & 0x80 ? 16 : 0);
	uint32_t count = (uint32_t)area->submitted, growth = (uint32_t)(area->submitted >> 32);

	switch (which % 8) {
	case 0:
		area->submitted = submitted_word(count + change, growth);
		break;
	case 1:
		area->submitted = submitted_word(count, growth + change);
		break;
	case 2:
		area->requested += change;
		break;
	case 3:
		area->records_taken = endpoint->theirs->records + change;
		break;
	case 4:
		area->core = change;
		break;
	default:
		area->ticket = change;
	}
}

static void ask_about_region(struct ttp_endpoint *endpoint, struct reader *input)
{
	uint8_t kind = read8(input);
	int fd = kind & 1 ? memfd_create("fuzz", MFD_CLOEXEC | MFD_ALLOW_SEALING) : -1;

	if (fd >= 0) {
		require(!ftruncate(fd, (off_t)(kind >> 5) * 4096));
		fcntl(fd, F_ADD_SEALS, kind >> 1 & (F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_WRITE));
	}
	endpoint->ours->region_request.serial++;
	overwrite(&endpoint->ours->region_request, sizeof(struct region_request), input);
	region_request_send(endpoint->socket, fd);
	if (fd >= 0)
		close(fd);
}

static void attach(struct host *host, struct reader *input)
{
	struct library_request request = { .version = LIBRARY_VERSION,
					   .operation = LIBRARY_ATTACH };
	int sockets[2];

	overwrite(&request, sizeof(request), input);
	require(!socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
	endpoint_attach(host->endpoint, sockets[0], &request);
	close(sockets[1]);
}

static void scribble(struct ttp_endpoint *endpoint, enum step step, struct reader *input)
{
	struct application_area *area = endpoint->ours;

	if (step == STEP_SUBMISSION) {
		uint32_t count = (uint32_t)area->submitted;

		if (spoil(area->submissions, sizeof(struct submission), SUBMISSIONS, count, input))
			area->submitted = submitted_word(count + 1, 0);
	} else if (step == STEP_PIECE) {
		area->requested += spoil(area->requests, sizeof(struct piece_request), PIECES_MAX,
					 area->requested, input);
	} else if (step == STEP_COUNTER) {
		move_counter(endpoint, input);
	} else if (step == STEP_BLOCK) {
		overwrite(area->blocks + (size_t)read8(input) % 4 * SEND_BLOCK, SEND_BLOCK, input);
	} else if (step == STEP_REGION) {
		ask_about_region(endpoint, input);
	} else {
		struct reader bytes = read_block(input);

		send(endpoint->socket, bytes.at, bytes.left, MSG_DONTWAIT | MSG_NOSIGNAL);
	}
}

static void run(struct reader *input)
{
	struct stage stage;
	struct actor *rogue = &stage.actors[0];

	stage_open(&stage, read8(input));
	for (unsigned steps = 0; input->left && steps < STEPS_MAX; steps++) {
		enum step step = read8(input) % STEP_COUNT;

		if (step == STEP_ACT) {
			stage_act(&stage, input);
		} else if (step == STEP_ATTACH) {
			attach(rogue->host, input);
		} else if (rogue->owner.endpoint) {
			rogue->retired = true;
			scribble(rogue->owner.endpoint, step, input);
		}
		network_wake(rogue->host->node, 0);
	}
	rig_run(stage.rig, MSEC);
	/* The daemons keep to the protocol with each other, whatever they are told. */
	for (unsigned i = 0; i < 2; i++)
		require(!host_counter(stage.actors[i].host, "sessions-broken-by-peer"));
	require(!host_counter(stage.actors[1].host, "applications-expelled"));
	stage_close(&stage);
}

static void seed_script(const uint8_t *script, size_t length)
{
	static const uint8_t endings[][8] = {
		{ STEP_SUBMISSION, AS_NEW_ENTRY | 1, 4, 0, 4 },
		{ STEP_PIECE, AS_NEW_ENTRY | 1, 4, 0, 4, 9 },
		{ STEP_COUNTER, 3, 0, 0, STEP_COUNTER, 1, 0, 4 },
		{ STEP_REGION, 0x25, 16, 0, 4 },
		{ STEP_BLOCK, 0, 0, 0, 4, 0x40 },
		{ STEP_SOCKET, 0, 1, SOCKET_REGION_REQUEST, STEP_ATTACH, 12, 0, 1 },
	};

	for (size_t ending = 0; ending < ARRAY_SIZE(endings); ending++) {
		SEED((ending == 4 ? STAGE_RAW : 0) | ((length + ending) % 2 ? STAGE_CREW : 0));
		/* Some stop short of the last wait, so that entries are still to be read. */
		for (size_t at = 0; at < length - ending % 3 * 3; at += 3)
			SEED(STEP_ACT, script[at], script[at + 1], script[at + 2]);
		seed_bytes(endings[ending], sizeof(endings[ending]));
		seed_end();
	}
}

static void sow(void)
{
	stage_scripts(seed_script);
}

const struct fuzz_target fuzz_target = { .name = "rings", .run = run, .sow = sow };
