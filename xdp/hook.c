#include "xdp/hook.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/if_link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/log.h"

__asm__(".pushsection .rodata\n"
	".balign 8\n"
	"steer_object: .incbin \"xdp/steer.bpf.o\"\n"
	"steer_object_end:\n"
	".popsection");
extern const char steer_object[] __attribute__((visibility("hidden")));
extern const char steer_object_end[] __attribute__((visibility("hidden")));

#define COUNTS_SIZE (STEER_QUEUES_MAX * sizeof(struct steer_counts))

struct hook {
	struct bpf_object *object;
	struct bpf_program *program;
	int link, sockets, address;
	volatile struct steer_counts *counts; /* mapped, so the worker reads them for free */
	bool native;
};

static const uint32_t only_key = 0;

/* Our own messages name the remedy; libbpf's are for whoever debugs. */
static int __attribute__((format(printf, 2, 0)))
log_libbpf(enum libbpf_print_level level, const char *format, va_list args)
{
	char text[1024];

	if (level != LIBBPF_WARN)
		return 0;
	vsnprintf(text, sizeof(text), format, args);
	log_debug("%s", text);
	return 0;
}

static int share_map(struct bpf_object *object, const char *name, int fd)
{
	struct bpf_map *map = bpf_object__find_map_by_name(object, name);

	return fd < 0 ? bpf_map__set_autocreate(map, false) : bpf_map__reuse_fd(map, fd);
}

/* A node that takes no shortcuts loads neither their code nor their maps. */
static int choose_program(struct hook *hook, const struct shortcut_maps *shortcuts)
{
	struct bpf_program *plain = bpf_object__find_program_by_name(hook->object, "ttp_steer");
	struct bpf_program *quick = bpf_object__find_program_by_name(hook->object, "ttp_switch");
	int err = share_map(hook->object, "sets", shortcuts ? shortcuts->sets_fd : -1);

	hook->program = shortcuts ? quick : plain;
	bpf_program__set_autoload(shortcuts ? plain : quick, false);
	return err ? err : share_map(hook->object, "ports", shortcuts ? shortcuts->ports_fd : -1);
}

static int load(struct hook *hook, const struct hook_request *request)
{
	size_t size = (uintptr_t)steer_object_end - (uintptr_t)steer_object;

	libbpf_set_print(log_libbpf);
	hook->object = bpf_object__open_mem(steer_object, size, NULL);
	if (!hook->object)
		return -errno;

	int err = choose_program(hook, request->shortcuts);

	if (!err)
		err = bpf_object__load(hook->object);
	/* Missing capabilities give EPERM. */
	if (err)
		return err == -EACCES ? -ENOEXEC : err;
	hook->sockets = bpf_object__find_map_fd_by_name(hook->object, "sockets");
	hook->address = bpf_object__find_map_fd_by_name(hook->object, "address");

	void *counts = mmap(NULL, COUNTS_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED,
			    bpf_object__find_map_fd_by_name(hook->object, "counts"), 0);

	if (counts == MAP_FAILED)
		return -errno;
	hook->counts = counts;
	for (unsigned queue = 0; request->shortcuts && queue < STEER_QUEUES_MAX; queue++)
		hook->counts[queue].port = request->port;
	return 0;
}

static int link_program(struct hook *hook, unsigned ifindex, bool native)
{
	int program = bpf_program__fd(hook->program);
	LIBBPF_OPTS(bpf_link_create_opts, options,
		    .flags = native ? XDP_FLAGS_DRV_MODE : XDP_FLAGS_SKB_MODE);

	hook->native = native;
	hook->link = bpf_link_create(program, (int)ifindex, BPF_XDP, &options);
	/* A program in the other of the two modes gives EEXIST. */
	if (hook->link == -EEXIST)
		return -EBUSY;
	return hook->link < 0 ? hook->link : 0;
}

int hook_attach(struct hook **attached, const struct hook_request *request)
{
	struct hook *hook = calloc(1, sizeof(*hook));

	if (!hook)
		return -ENOMEM;
	hook->link = -1;

	int err = load(hook, request);

	if (!err) {
		err = link_program(hook, request->ifindex, !request->generic);
		/* Drivers refuse in many ways: no support, the MTU, too few queues. */
		if (err && err != -EBUSY && !request->generic)
			err = link_program(hook, request->ifindex, false);
	}
	if (err) {
		hook_detach(hook);
		return err;
	}
	*attached = hook;
	return 0;
}

void hook_detach(struct hook *hook)
{
	if (!hook)
		return;
	if (hook->link >= 0)
		close(hook->link);
	if (hook->counts)
		munmap((void *)hook->counts, COUNTS_SIZE);
	bpf_object__close(hook->object);
	free(hook);
}

bool hook_is_native(const struct hook *hook)
{
	return hook->native;
}

int hook_set_socket(struct hook *hook, uint32_t queue, int socket, uint32_t longest)
{
	hook->counts[queue].longest = longest;
	hook->counts[queue].too_long = 0;
	return bpf_map_update_elem(hook->sockets, &queue, &socket, BPF_ANY);
}

uint64_t hook_too_long(const struct hook *hook, uint32_t queue)
{
	return hook->counts[queue].too_long;
}

int hook_set_address(struct hook *hook, const struct steer_address *address)
{
	return bpf_map_update_elem(hook->address, &only_key, address, BPF_ANY);
}

uint64_t hook_arrivals(const struct hook *hook)
{
	uint64_t total = 0;

	for (unsigned queue = 0; queue < STEER_QUEUES_MAX; queue++)
		total += hook->counts[queue].arrivals;
	return total;
}

void hook_tally(const struct hook *hook, unsigned queues, struct mark_counts *tally)
{
	*tally = (struct mark_counts){ 0 };
	for (unsigned queue = 0; queue < queues; queue++) {
		for (unsigned colour = 0; colour < MARK_COLOURS; colour++) {
			tally->frames[colour] += hook->counts[queue].tally.frames[colour];
			tally->full[colour] += hook->counts[queue].tally.full[colour];
		}
		tally->tests += hook->counts[queue].tally.tests;
	}
}
