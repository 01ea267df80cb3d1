/* The daemon's workers: whether they have the cores, and whether they share the work. */
#include <sched.h>

#include "cli/doctor/doctor.h"

/* Less than this says nothing about how the load is spread. */
#define TELLING_BYTES (UINT64_C(1) << 30)

static struct json_object *workers_of(const struct examination *exam)
{
	return json_object_object_get(exam->stats, "workers");
}

unsigned worker_count(const struct examination *exam)
{
	if (json_length(workers_of(exam)))
		return (unsigned)json_length(workers_of(exam));
	return exam->settings ? MAX(exam->settings->workers, 1) : 1;
}

static bool are_pinned(const struct examination *exam)
{
	if (json_length(workers_of(exam)))
		return json_object_object_get(json_object_array_get_idx(workers_of(exam), 0),
					      "cpu");
	return exam->settings && exam->settings->cpus.count;
}

/* The daemon's, or if none runs, this shell's. 0 if unknown. */
static unsigned usable_cpus(const struct examination *exam)
{
	cpu_set_t cpus;

	return sched_getaffinity(exam->daemon_pid, sizeof(cpus), &cpus)
		       ? 0
		       : (unsigned)CPU_COUNT(&cpus);
}

/* The worker that has carried nearly all of the payload, or -1. */
static int find_drudge(const struct examination *exam)
{
	uint64_t total = 0, most = 0;
	int drudge = -1;

	for (size_t i = 0; i < json_length(workers_of(exam)); i++) {
		struct json_object *counters = json_object_object_get(
			json_object_array_get_idx(workers_of(exam), i), "counters");
		uint64_t bytes = json_number(counters, "payload-bytes-sent") +
				 json_number(counters, "payload-bytes-received");

		total += bytes;
		drudge = bytes > most ? (int)i : drudge;
		most = MAX(most, bytes);
	}
	return total >= TELLING_BYTES && most > total - total / 10 ? drudge : -1;
}

void check_workers(struct examination *exam)
{
	struct json_object *counters = json_object_object_get(exam->stats, "counters");
	uint64_t missed = json_number(counters, "dropped-receive-ring-full") +
			  json_number(counters, "dropped-no-receive-buffer") +
			  json_number(counters, "dropped-worker-busy");
	unsigned count = worker_count(exam), cpus = usable_cpus(exam);
	int drudge = count > 1 ? find_drudge(exam) : -1;

	if (!are_pinned(exam) && cpus && count > cpus) {
		finding(exam, FINDING_WARNING, "workers", NULL,
			"%u share %u CPU%s, which is slower than having fewer", count, cpus,
			cpus == 1 ? "" : "s");
		remedy(exam, "set \"workers\" to %u or less, and leave cores to the applications",
		       cpus);
	} else if (drudge >= 0) {
		finding(exam, FINDING_NOTE, "workers", NULL,
			"worker %d of %u has carried nearly all of the traffic", drudge, count);
		remedy(exam,
		       "a peer is served by worker ID mod %u: choose a number of workers that "
		       "parts the busy peers' ids; for one peer, one is enough",
		       count);
	} else if (missed) {
		finding(exam, FINDING_NOTE, "workers", NULL,
			"%ju frames have come while ttpd was too busy to take them",
			(uintmax_t)missed);
		remedy(exam, "if that grows, %s",
		       are_pinned(exam)
			       ? "raise \"workers\", and the ports' queues with it"
			       : "give it cores of its own with \"cpus\", or raise \"workers\"");
	} else {
		finding(exam, FINDING_OK, "workers", NULL, "%u, %s", count,
			are_pinned(exam) ? "pinned" : "not pinned");
	}
}
