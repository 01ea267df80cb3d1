#include "ttpd/health/faults.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/clock.h"
#include "common/text.h"
#include "ttpd/chore.h"
#include "ttpd/health/describe.h"
#include "ttpd/health/repairs.h"

#define FORMAT_VERSION 1
#define FILE_NAME      "faults.json"
#define FILE_SIZE_MAX  MIB
#define TIME_MS_MAX    (INT64_MAX / (int64_t)MSEC)

struct stored_fault {
	struct evidence evidence;
	uint64_t since; /* monotonic, and perhaps before 0 */
	unsigned relapses;
};

struct record {
	struct stored_fault tx, rx;
	struct damping damping; /* only while it is held */
	uint64_t failed_at;
};

struct faults {
	struct daemon *daemon;
	char path[PATH_MAX + sizeof(FILE_NAME)];
	bool restored;
	char *text; /* as last written */
	struct chore *writing;
	int error;
	uint64_t ports;
	struct record records[PORTS_MAX];
};

static struct stored_fault fault_of(const struct verdict *verdict)
{
	return (struct stored_fault){ verdict->evidence, verdict->since, verdict->relapses };
}

static void take_records(struct datapath *datapath, void *argument)
{
	struct faults *faults = argument;

	faults->ports = 0;
	for_each_bit(number, datapath->ports.tables->ports) {
		const struct health *health = &datapath->ports.port[number].health;

		if (!health->verdict.evidence.fault && !health->rx_verdict.evidence.fault &&
		    !health->damping.held)
			continue;
		faults->ports |= port_bit(number);
		faults->records[number] =
			(struct record){ fault_of(&health->verdict), fault_of(&health->rx_verdict),
					 health->damping, health->failed_at };
	}
}

static void give_fault(struct verdict *verdict, const struct stored_fault *fault)
{
	verdict->evidence = fault->evidence;
	verdict->since = fault->since;
	verdict->relapses = fault->relapses;
}

static void give_records(struct datapath *datapath, void *argument)
{
	const struct faults *faults = argument;

	for_each_bit(number, faults->ports) {
		struct health *health = &datapath->ports.port[number].health;
		const struct record *record = &faults->records[number];

		give_fault(&health->verdict, &record->tx);
		give_fault(&health->rx_verdict, &record->rx);
		health->damping = record->damping;
		health->held_told = record->damping.held;
		health->failed_at = record->failed_at;
		datapath->ports.stale = true;
	}
}

static uint64_t to_calendar(const struct faults *faults, uint64_t time)
{
	return repairs_epoch_ms(faults->daemon) + (uint64_t)((int64_t)time / (int64_t)MSEC);
}

/* No later than now, whatever the calendar has done meanwhile. */
static uint64_t read_time(const struct faults *faults, struct json_object *row, const char *key,
			  struct json_error *error)
{
	uint64_t ms = json_get_uint(row, key, 0, TIME_MS_MAX, 0, error);

	return (MIN(ms, to_calendar(faults, clock_now())) - repairs_epoch_ms(faults->daemon)) *
	       MSEC;
}

static void write_fault(const struct faults *faults, struct json_object *port, const char *key,
			const struct stored_fault *fault)
{
	if (!fault->evidence.fault)
		return;

	struct json_object *row = json_set_object(port, key);

	json_set_string(row, "fault", fault_names[fault->evidence.fault]);
	json_set_uint(row, "since-ms", to_calendar(faults, fault->since));
	json_set_uint(row, "bad", fault->evidence.bad);
	json_set_uint(row, "total", fault->evidence.total);
	json_set_uint(row, "ms", fault->evidence.ms);
	json_set_uint(row, "longest", fault->evidence.longest);
	json_set_uint(row, "relapses", fault->relapses);
}

static uint32_t read_count(struct json_object *row, const char *key, uint32_t max,
			   struct json_error *error)
{
	return (uint32_t)json_get_uint(row, key, 0, max, 0, error);
}

static void read_fault(const struct faults *faults, struct json_object *port, const char *key,
		       struct stored_fault *fault, struct json_error *error)
{
	struct json_object *row = json_get(port, key, json_type_object, error);

	if (!row)
		return;

	const char *name = json_need_string(row, "fault", NAME_MAX, error);

	for (enum fault each = FAULT_LOSS; each < FAULT_COUNT; each++)
		if (!strcmp(name, fault_names[each]))
			fault->evidence.fault = each;
	if (!fault->evidence.fault)
		json_fail(error, "\"%s\" is no fault that this ttpd knows", name);
	fault->since = read_time(faults, row, "since-ms", error);
	fault->evidence.bad = read_count(row, "bad", UINT32_MAX, error);
	fault->evidence.total = read_count(row, "total", UINT32_MAX, error);
	fault->evidence.ms = read_count(row, "ms", UINT32_MAX, error);
	fault->evidence.longest = (uint16_t)read_count(row, "longest", UINT16_MAX, error);
	fault->relapses = read_count(row, "relapses", RELAPSES_MAX, error);
}

/* With the penalty as it was at the last flap, the text stays the same while that decays. */
static void write_port(const struct faults *faults, struct json_object *ports, unsigned number)
{
	const struct port_plan *plan = &faults->daemon->tables->port[number];
	const struct record *record = &faults->records[number];
	struct json_object *port = json_set_object(ports, plan->name);

	json_set_uint(port, "neighbour", plan->link.id);
	write_fault(faults, port, "tx", &record->tx);
	write_fault(faults, port, "rx", &record->rx);
	if (!record->damping.held)
		return;

	struct json_object *held = json_set_object(port, "held");

	json_set_uint(held, "since-ms", to_calendar(faults, record->failed_at));
	json_set_uint(held, "flaps", record->damping.flaps);
	json_set_uint(held, "penalty", record->damping.peak);
}

static void read_port(struct faults *faults, const char *name, struct json_object *port,
		      struct json_error *error)
{
	const struct tables *tables = faults->daemon->tables;
	struct json_object *held = json_get(port, "held", json_type_object, error);
	uint64_t neighbour = json_need_uint(port, "neighbour", 0, NODE_ID_MAX, error);
	int number = tables_port(tables, name);

	if (number < 0 || tables->port[number].link.id != neighbour)
		return;

	struct record *record = &faults->records[number];

	faults->ports |= port_bit((unsigned)number);
	read_fault(faults, port, "tx", &record->tx, error);
	read_fault(faults, port, "rx", &record->rx, error);
	if (!held)
		return;
	record->failed_at = record->damping.at = read_time(faults, held, "since-ms", error);
	record->damping.flaps = read_count(held, "flaps", UINT32_MAX, error);
	record->damping.penalty = record->damping.peak = read_count(held, "penalty", PPM, error);
	record->damping.held = true;
}

static void read_document(struct faults *faults, struct json_object *document,
			  struct json_error *error)
{
	uint64_t version = json_need_uint(document, "version", 1, UINT32_MAX, error);

	if (version != FORMAT_VERSION)
		json_fail(error, "it has version %u, and this ttpd reads version %d",
			  (unsigned)version, FORMAT_VERSION);

	struct json_object *ports = json_need(document, "ports", json_type_object, error);

	if (json_failed(error))
		return;
	json_object_object_foreach(ports, name, port)
		read_port(faults, name, port, error);
}

void faults_restore(struct faults *faults)
{
	struct json_object *document;
	struct json_error error = { 0 };
	char aside[sizeof(faults->path) + sizeof(".refused")];
	int err = json_read_file(faults->path, FILE_SIZE_MAX, &document, &error);

	faults->restored = true;
	if (err == -ENOENT)
		return;
	if (!err) {
		read_document(faults, document, &error);
		json_object_put(document);
	}
	if (!json_failed(&error)) {
		faults->text = strdup("");
		worker_call(faults->daemon->worker, give_records, faults);
		return;
	}
	snprintf(aside, sizeof(aside), "%s.refused", faults->path);
	log_error("%s: %s; it is kept as %s, and the links are judged anew", faults->path,
		  error.text, rename(faults->path, aside) ? "it is" : aside);
}

static void write_file(void *context)
{
	struct faults *faults = context;

	faults->error = file_write_atomic(faults->path, faults->text, strlen(faults->text), 0600);
}

static void on_written(void *context)
{
	struct faults *faults = context;

	chore_finish(faults->writing);
	faults->writing = NULL;
	if (faults->error && log_allowed(&faults->daemon->log_limit))
		log_error("cannot write %s: %s; after a restart the links will be judged anew",
			  faults->path, strerror(-faults->error));
	faults_save(faults);
}

void faults_save(struct faults *faults)
{
	if (!faults->restored || faults->writing)
		return;
	worker_call(faults->daemon->worker, take_records, faults);
	if (!faults->ports && !faults->text)
		return;

	struct json_object *document = json_object_new_object();

	json_set_uint(document, "version", FORMAT_VERSION);

	struct json_object *ports = json_set_object(document, "ports");

	for_each_bit(number, faults->ports)
		write_port(faults, ports, (unsigned)number);

	const char *text = json_print(document);

	if (!faults->text || strcmp(text, faults->text) != 0) {
		free(faults->text);
		faults->text = strdup(text);
		if (faults->text)
			faults->writing =
				chore_start(faults->daemon->events, write_file, on_written, faults);
	}
	json_object_put(document);
}

struct faults *faults_create(struct daemon *daemon)
{
	struct faults *faults = calloc(1, sizeof(*faults));

	if (!faults)
		return NULL;
	faults->daemon = daemon;
	snprintf(faults->path, sizeof(faults->path), "%s/" FILE_NAME, daemon->settings->state_dir);
	return faults;
}

void faults_destroy(struct faults *faults)
{
	if (!faults)
		return;
	chore_finish(faults->writing);
	free(faults->text);
	free(faults);
}
