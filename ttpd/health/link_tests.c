#include "ttpd/health/link_tests.h"

#include "ttpd/crew/meeting.h"
#include "ttpd/health/describe.h"
#include "ttpd/health/sensors.h"
#include "ttpd/link/test_frame.h"

#define DURATION_MAX_MS 600000

/* What goes to the worker for one request, and comes back. */
struct errand {
	unsigned number;
	struct test_plan plan;
	struct test_load load;
	uint64_t duration;

	const char *problem;
	bool carrier;
	uint16_t mtu;
	uint32_t allowance;
	struct tester tester;
	struct test_host host;
};

static void read_subject(const struct daemon *daemon, struct json_object *params,
			 struct errand *errand, struct json_error *error)
{
	const char *name = json_need_string(params, "port", NODE_NAME_MAX, error);
	int number = tables_port(daemon->tables, name);

	*errand = (struct errand){ .number = (unsigned)MAX(number, 0) };
	errand->plan.id = (uint32_t)json_need_uint(params, "test", 1, UINT32_MAX, error);
	if (number < 0)
		json_fail(error, "this node has no port \"%s\"", name);
}

/* Returns whether it was done. */
static bool run(struct daemon *daemon, void (*function)(struct datapath *, void *),
		struct errand *errand, struct json_error *error)
{
	if (!json_failed(error))
		worker_call(daemon->worker, function, errand);
	if (errand->problem)
		json_fail(error, "port %s %s", daemon->tables->port[errand->number].name,
			  errand->problem);
	return !json_failed(error);
}

/* All but what the NIC itself counts. */
static void count_in_host(struct datapath *datapath, unsigned number, struct test_host *host)
{
	const struct port *port = &datapath->ports.port[number];
	struct mark_counts tally;

	host->uncounted = nic_tally(port->nic, &tally);
	host->arrived = tally.tests;
	host->ring_drops = (uint32_t)meeting_overruns(datapath, number);
	host->frames = meeting_arrivals(datapath, number);
	host->traffic = port->data_sent;
}

static void open_test(struct datapath *datapath, void *argument)
{
	struct errand *errand = argument;
	struct ports *ports = &datapath->ports;
	struct port *port = &ports->port[errand->number];

	if (!port->nic || ports->tables->quiet) {
		errand->problem = "is closed; 'ttpcli stats' on that node says why";
		return;
	}
	errand->carrier = port->interface.carrier;
	errand->mtu = ports_own_mtu(ports, port);
	errand->allowance = tester_allowance(ports, errand->number, errand->mtu);
	count_in_host(datapath, errand->number, &errand->plan.before);
	tester_open(&port->tester, &errand->plan, datapath->now);
}

void link_tests_open(struct daemon *daemon, struct json_object *params, struct json_object *result,
		     struct json_error *error)
{
	struct json_object *partner = json_get(params, "partner", json_type_object, error);
	struct errand errand;

	read_subject(daemon, params, &errand, error);
	errand.plan.second = json_get_bool(params, "second", false, error);
	errand.plan.crosses_switch = partner;
	if (partner) {
		uint32_t id = (uint32_t)json_need_uint(partner, "id", 1, NODE_ID_MAX, error);

		errand.plan.partner = mac_of_port(
			id, (uint16_t)json_need_uint(partner, "index", 0, UINT16_MAX, error));
	}
	if (!json_failed(error))
		errand.plan.before.nic = sensors_read_errors(daemon, errand.number);
	if (!run(daemon, open_test, &errand, error))
		return;
	json_set_bool(result, "carrier", errand.carrier);
	json_set_uint(result, "mtu", errand.mtu);
	json_set_uint(result, "rate", errand.allowance);
}

/* Renews its lease. NULL, with a problem, if that is not the port's test. */
static struct tester *find_test(struct datapath *datapath, struct errand *errand)
{
	struct tester *tester = &datapath->ports.port[errand->number].tester;

	if (tester->plan.id != errand->plan.id) {
		errand->problem = "has given the test up, or has been restarted";
		return NULL;
	}
	tester->lease_until = datapath->now + TEST_LEASE;
	return tester;
}

static void start_sending(struct datapath *datapath, void *argument)
{
	struct errand *errand = argument;
	struct tester *tester = find_test(datapath, errand);

	if (!tester)
		return;
	errand->load.until = datapath->now + errand->duration;
	tester_send(tester, &errand->load, datapath->now);
	datapath->ports.next_pulse = 0;
}

void link_tests_send(struct daemon *daemon, struct json_object *params,
		     struct json_object *result UNUSED, struct json_error *error)
{
	struct errand errand;

	read_subject(daemon, params, &errand, error);
	errand.load.length =
		(uint16_t)json_need_uint(params, "size", TEST_FRAME_MIN, NIC_MTU_MAX, error);
	errand.load.rate = (uint32_t)json_need_uint(params, "rate", 1, UINT32_MAX, error);
	errand.load.frames = (uint32_t)json_need_uint(params, "frames", 1, UINT32_MAX, error);
	errand.duration = json_need_uint(params, "ms", 1, DURATION_MAX_MS, error) * MSEC;
	run(daemon, start_sending, &errand, error);
}

static void read_test(struct datapath *datapath, void *argument)
{
	struct errand *errand = argument;
	const struct tester *tester = find_test(datapath, errand);

	if (!tester)
		return;
	errand->tester = *tester;
	errand->host = tester->plan.before;
	if (!tester->interrupted)
		count_in_host(datapath, errand->number, &errand->host);
}

static void describe_test(const struct errand *errand, struct json_object *result)
{
	const struct tester *tester = &errand->tester;
	const struct test_host *before = &tester->plan.before, *after = &errand->host;

	json_set_bool(result, "sending", tester->sending && !tester->interrupted);
	json_set_bool(result, "interrupted", tester->interrupted);
	json_set_uint(result, "sent", tester->sent);
	json_set_uint(result, "us", (tester->next_at - tester->began) / USEC);
	json_set_uint(result, "traffic", after->traffic - before->traffic);
	describe_arrivals(result, &tester->arrivals);
	json_set_uint(result, "arrived", after->arrived - before->arrived);
	json_set_uint(result, "ring-drops", after->ring_drops - before->ring_drops);
	json_set_uint(result, "uncounted", after->uncounted - before->uncounted);
	/* It runs short by frames out of flits that a busy worker has not counted. */
	json_set_uint(result, "all-frames",
		      (uint64_t)MAX((int64_t)(after->frames - before->frames), 0));
}

void link_tests_read(struct daemon *daemon, struct json_object *params, struct json_object *result,
		     struct json_error *error)
{
	struct errand errand;

	read_subject(daemon, params, &errand, error);
	if (run(daemon, read_test, &errand, error))
		describe_test(&errand, result);
}

static void close_test(struct datapath *datapath, void *argument)
{
	struct errand *errand = argument;

	read_test(datapath, errand);
	if (!errand->problem)
		datapath->ports.port[errand->number].tester = (struct tester){ 0 };
}

void link_tests_close(struct daemon *daemon, struct json_object *params, struct json_object *result,
		      struct json_error *error)
{
	struct errand errand;

	read_subject(daemon, params, &errand, error);
	if (!run(daemon, close_test, &errand, error))
		return;

	struct nic_errors after = sensors_read_errors(daemon, errand.number);

	describe_test(&errand, result);
	describe_nic_change(result, &errand.tester.plan.before.nic, &after);
}
