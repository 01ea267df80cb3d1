/*
 * The whole manager, on an SQLite store: what nodes send it, requests on the real model, and
 * records that were damaged while it was down. It must answer in good form, and start again from
 * whatever it has agreed to store.
 */
#include <unistd.h>

#include "common/channel.h"
#include "fabricmgr/store/database.h"
#include "fabricmgr/telemetry/interfaces.h"
#include "model/model.h"
#include "tests/fuzz/fabrics.h"
#include "tests/fuzz/http.h"
#include "tests/fuzz/skip.h"

/* Compiling the model would take most of the time, so all inputs share it. */
static struct ly_ctx *yang;

#define model_context()			 yang
#define interfaces_load_modules(context) (void)0
#define ly_ctx_destroy(context)		 ly_err_clean(context, NULL)
#define main				 fabricmgr_main
int main(int argc, char **argv);
#include "fabricmgr/main.c" // NOLINT(bugprone-suspicious-include): start() and stop() are static
#undef model_context
#undef interfaces_load_modules

#define STEPS_MAX 24
#define NODES	  4

enum step {
	STEP_MESSAGE,
	STEP_REQUEST,
	STEP_WAIT,
	STEP_HANG_UP,
	STEP_RESTART,
	STEP_RECORD,
	STEP_COUNT,
};

static struct settings settings;
static char state_dir[PATH_MAX], fabric_path[PATH_MAX];

struct trial {
	struct program program;
	int nodes[NODES];
	bool damaged;
};

static void prepare(void)
{
	char *fabric = fuzz_quote(FUZZ_FABRIC);

	setenv("TTP_RUNDIR", fuzz_directory(), 1);
	snprintf(state_dir, sizeof(state_dir), "%s/state", fuzz_directory());
	snprintf(fabric_path, sizeof(fabric_path), "%s",
		 fuzz_write_file("fabric.json", fabric, strlen(fabric)));
	free(fabric);
	settings.value[STATE] = state_dir;
	settings.value[FABRIC] = fabric_path;
	log_set_level(LOG_LEVEL_ERROR);
	yang = model_context();
	interfaces_load_modules(yang);
}

static void settle(struct manager *manager)
{
	for (unsigned round = 0; round < 3; round++) {
		http_settle(manager->base);
		store_drain(manager->store);
	}
}

static int dial(const char *socket)
{
	struct sockaddr_un address;

	require(!rundir_address(&address, rundir(), socket));
	return http_connect(&address, sizeof(address));
}

static void hang_up(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

static void tell(struct trial *trial, int *fd, struct reader *input)
{
	char *message = read_text(input);

	if (*fd < 0)
		*fd = dial(MANAGER_NODES_SOCKET);
	dprintf(*fd, "%s\n", message);
	free(message);
	settle(&trial->program.manager);
	for (unsigned i = 0; i < NODES; i++)
		check_json_lines(trial->nodes[i]);
}

static void ask(struct trial *trial, struct reader *input)
{
	int fd = dial(FABRICMGR_SOCKET);

	http_send(fd, input);
	settle(&trial->program.manager);
	require(http_check_reply(fd) != 500 || trial->damaged);
	close(fd);
}

static bool begin(struct trial *trial)
{
	trial->program = (struct program){ .settings = &settings };
	for (unsigned i = 0; i < NODES; i++)
		trial->nodes[i] = -1;

	int err = start(&trial->program);

	require(!err || trial->damaged);
	return !err;
}

static void end(struct trial *trial)
{
	for (unsigned i = 0; i < NODES; i++)
		hang_up(&trial->nodes[i]);
	if (trial->program.access)
		settle(&trial->program.manager);
	stop(&trial->program);
}

/* A record with no name stands for the newest configuration. */
static void damage(struct reader *input)
{
	char *key = read_text(input), *value = read_text(input);
	struct store_status status;
	struct database *database;

	require(!database_open(&database, state_dir, &status));
	if (*key)
		database_put(database, &(struct store_record){ key, value });
	else
		database_commit(database, &(struct store_write){ .config = value,
								 .revision = { status.revision + 1,
									       .user = value,
									       .summary = value },
								 .record = { "other", "" } });
	database_close(database);
	free(key);
	free(value);
}

static bool take_step(struct trial *trial, struct reader *input)
{
	uint8_t code = read8(input);
	enum step step = code % 8 % STEP_COUNT;
	int *node = &trial->nodes[code / 8 % NODES];

	if (step == STEP_MESSAGE) {
		tell(trial, node, input);
	} else if (step == STEP_REQUEST) {
		ask(trial, input);
	} else if (step == STEP_WAIT) {
		skip_time(read_duration(input));
		settle(&trial->program.manager);
	} else if (step == STEP_HANG_UP) {
		hang_up(node);
	} else {
		end(trial);
		trial->damaged |= step == STEP_RECORD;
		if (step == STEP_RECORD)
			damage(input);
		return begin(trial);
	}
	return true;
}

static void play(struct reader *input)
{
	struct trial trial = { 0 };
	bool running = begin(&trial);

	for (unsigned steps = 0; running && input->left && steps < STEPS_MAX; steps++)
		running = take_step(&trial, input);
	end(&trial);
}

static void run_input(struct reader *input)
{
	play(input);
	fuzz_remove(state_dir);
}

#define DATA	  "/restconf/data/ttp-fabric:fabric"
#define OPERATION "POST /restconf/operations/ttp-fabric:"
#define FAULT	  "{'fault':'loss','loss-ppm':900,'since-ms':5,'evidence':'e','avoided':true}"

static void seed_message(unsigned node, const char *message)
{
	SEED((uint8_t)(STEP_MESSAGE + 8 * node));
	seed_json(message);
}

static void seed_call(const char *request, const char *type, const char *body)
{
	char *text = fuzz_quote(body);

	SEED(STEP_REQUEST);
	seed_request(request, *body ? type : NULL, text);
	free(text);
}

static void seed_wait(uint64_t duration)
{
	SEED(STEP_WAIT);
	seed_duration(duration);
}

static void seed_nodes(void)
{
	seed_message(0, "{'type':'hello','version':1,'name':'g1','ports':{'p0':{'state':'up'},"
			"'p1':{'state':'standby'},'p2':{'state':'up'}}}");
	seed_message(1, "{'type':'hello','version':1,'name':'s1','ports':{'p1':{'state':'up'},"
			"'p2':{'state':'standby'},'p3':{'state':'up'}}}");
	seed_message(0, "{'type':'ack','generation':1}");
}

/* The examples of docs/manager-protocol.md, each followed by a read of what it shows up in. */
static void sow_messages(void)
{
	static const char *const messages[] = {
		"{'type':'state','pending-restart':'r','ports':{'p0':{'state':'degraded','reason':'"
		"r',"
		"'mode':'m','kernel-mtu':3400,'tx':" FAULT ",'delay-us':3,'flaps':1,'penalty':2,"
		"'neighbour':{'name':'s1','id':101,'port':'p1','role':'switch'},"
		"'nic':{'fcs-errors':1,'rx-power-mdbm':-2000}},'p1':null}}",
		"{'type':'state','ports':{'p2':{'state':'up','rx':{'cured':true,'slowed-mbps':9},"
		"'lldp':{'system':'u1','chassis':'c','port':'p1'},'pairs':[{'id':2,'index':2,"
		"'heard':true,'unanswered':false,'fault':'loss','probes':90,'lost':3}]}}}",
		"{'type':'state','steps':[{'time-ms':1,'port':'p0','step':'spare-one-way',"
		"'direction':'tx','spare':'p1','rate-mbps':5,'evidence':'e'}]}",
		"{'type':'counters','time-us':8,'started':9,'node':{'frames-sent':9,'dropped-x':1},"
		"'ports':{'p0':{'rx-bytes':5,'speed-mbps':25}},'certificate':{'expires':7}}",
		"{'type':'ack','generation':2,'error':'e'}",
		"{'type':'request','id':1,'method':'ping','params':{}}",
		"{'type':'error','message':'m'}",
	};
	static const char *const reads[] = { "GET /restconf/data?content=nonconfig&fields="
					     "ttp-fabric:state\r\nAccept: " HTTP_DATA_XML,
					     "GET /restconf/data/ietf-interfaces:interfaces",
					     "GET /metrics" };

	for (size_t i = 0; i < ARRAY_SIZE(messages); i++) {
		seed_nodes();
		seed_message(0, messages[i]);
		seed_wait(3 * SEC);
		seed_call(reads[i < 2 ? 0 : i % 2 + 1], NULL, "");
		seed_call(OPERATION "events", NULL, "");
		seed_end();
	}
	seed_message(2, "{'type':'check','version':1,'name':'g2'}");
	seed_message(3, "{'type':'hello','version':2,'min-version':1,'software':'s','name':'new',"
			"'id':7,'role':'endpoint','workers':2,'waits':true,'store':'s','epoch':3}");
	seed_call(reads[0], NULL, "");
	seed_end();
}

#define CLAIM(rank) "'claim':1,'id':7,'fingerprint':9,'kind':'reduce','size':2,'rank':" rank
#define IN_POD(id)  "{'type':'contexts','pod':'x','membership':1,'id':" id
#define OFFER	    "'route':'switches','switch':101,'service':5,'generation':6"

/* A context whose tree is adopted, and one whose tree is built; then something happens to it. */
static void sow_contexts(void)
{
	static const char *const news[] = {
		"{'type':'state','ports':{'p3':{'state':'down'}}}",
		"{'type':'contexts','id':101,'trees':{'5':null}}",
		"{'type':'contexts','id':101,'trees':{'5':{'error':'e'}}}",
	};

	for (size_t i = 0; i < 2 * ARRAY_SIZE(news); i++) {
		seed_nodes();
		seed_message(2, "{'type':'hello','version':1,'name':'g2','contexts':{'id':0},"
				"'ports':{'p0':{'state':'up'},'p2':{'state':'up'}}}");
		seed_wait(SEC);
		seed_message(1, "{'type':'contexts','id':101,'whole':true}");
		if (i % 2)
			seed_message(1, "{'type':'contexts','id':101,'trees':{'5':{'generation':6,"
					"'root':1,'parent':0,'branches':2,'below':[1,2]}}}");
		seed_message(0, IN_POD("1") ",'whole':true,'claims':{'8':{" CLAIM("0") "," OFFER
										       "}}}");
		seed_message(2, IN_POD("2") ",'whole':true,'claims':{'8':{" CLAIM("1") "," OFFER
										       "}}}");
		seed_wait(100 * MSEC);
		seed_call("GET /restconf/data/ttp-fabric:state", NULL, "");
		seed_message(1, news[i / 2]);
		seed_message(2, IN_POD("2") ",'claims':{'8':null,'9':{" CLAIM("0") "}}}");
		seed_wait(2 * SEC);
		seed_call("GET /metrics", NULL, "");
		seed_call(OPERATION "pod-delete", HTTP_DATA_JSON,
			  "{'ttp-fabric:input':{'pod':'x'}}");
		seed_end();
	}
}

static void sow_operations(void)
{
	static const char *const operations[][2] = {
		{ "pod-create", "'pod':'z','node':['g1'],'owner':'o','description':'d'" },
		{ "pod-move", "'pod':'y','node':['g[1-2]']" },
		{ "pod-remove", "'pod':'x','node':['g1']" },
		{ "pod-delete", "'pod':'x','if-exists':true" },
		{ "pod-reset", "'pod':'x'" },
		{ "pod-encrypt", "'pod':'x','encrypt':true" },
		{ "link-rekey", "'timeout-ms':0" },
		{ "config-apply", "'file':'{\\'ttp-fabric:fabric\\':{}}','dry-run':true" },
		{ "config-rollback", "'revision':1" },
		{ "config-history", "'limit':2" },
		{ "config-get", "'revision':1" },
		{ "config-slice", "'node':'s1'" },
		{ "wait", "'since':1" },
		{ "trace", "'from':'g1','to':'g2'" },
		{ "link-drain", "'link':'l1','force':true" },
		{ "link-reset", "'link':'l1'" },
		{ "link-test", "'link':'l4','partner':'l5'" },
		{ "node-drain", "'node':'s1'" },
		{ "node-restore", "'node':'s1'" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(operations); i++) {
		char request[128], body[256];

		snprintf(request, sizeof(request), OPERATION "%s", operations[i][0]);
		snprintf(body, sizeof(body), "{'ttp-fabric:input':{%s}}", operations[i][1]);
		seed_nodes();
		seed_call(request, HTTP_DATA_JSON, body);
		seed_message(0, "{'type':'reply','id':1,'result':{}}");
		seed_end();
	}
	seed_call("PUT " DATA, HTTP_DATA_JSON, FUZZ_FABRIC);
	seed_call("DELETE " DATA "/link=l2", NULL, "");
	seed_end();
	seed_call("PATCH " DATA "/node=g1", HTTP_DATA_JSON,
		  "{'ttp-fabric:node':[{'name':'g1','address':'10.0.0.1','description':'d'}]}");
	SEED(STEP_RESTART);
	seed_end();
}

#define COUNTS                                                                           \
	"'sent':90,'intact':87,'damaged':3,'corrected-words':2,'uncorrectable-words':1," \
	"'nic':{'missed':1,'fcs-errors':2,'fec-corrected':3,'fec-uncorrectable':4}"

/* Both ends answer test-open, test-send, test-read and test-close; then they report a training. */
static void sow_link_test(void)
{
	char reply[512];

	seed_nodes();
	seed_call(OPERATION "link-test", HTTP_DATA_JSON,
		  "{'ttp-fabric:input':{'link':'l1','frames':90,'duration-ms':9,'rate-mbps':5,"
		  "'wanted-ber':'0.0001'}}");
	for (unsigned id = 1; id <= 4; id++) {
		snprintf(reply, sizeof(reply),
			 "{'type':'reply','id':%u,'result':{'carrier':true,'mtu':1500,'rate':9,"
			 "'sending':false,'interrupted':false,'us':9,'traffic':1,'arrived':90,"
			 "'ring-drops':1,'uncounted':1,'all-frames':99," COUNTS "}}",
			 id);
		seed_message(0, reply);
		seed_message(1, reply);
		seed_wait(200 * MSEC);
	}
	seed_end();
	seed_nodes();
	seed_message(0, "{'type':'state','ports':{'p0':{'state':'up','training':{'passed':true,"
			"'size':1500,'expected':95," COUNTS "}}}}");
	seed_message(1, "{'type':'state','ports':{'p1':{'state':'up','training':{" COUNTS "}}}}");
	seed_call("GET /restconf/data/ttp-fabric:state/link=l1", NULL, "");
	seed_end();
}

static void seed_record(void *context UNUSED, const struct store_record *record)
{
	SEED(STEP_RECORD);
	seed_text(record->key);
	seed_text(record->value);
	seed_nodes();
	seed_call("GET /restconf/data/ttp-fabric:state", NULL, "");
	seed_end();
}

/* The records are those that a manager leaves after a fault and a change of pods. */
static void sow_records(void)
{
	struct store_status status;
	struct database *database;

	seed_nodes();
	seed_message(0, "{'type':'state','ports':{'p0':{'state':'up','tx':" FAULT "},"
			"'p2':{'state':'down'}}}");
	seed_call(OPERATION "pod-move", HTTP_DATA_JSON,
		  "{'ttp-fabric:input':{'pod':'y','node':['g1']}}");
	seed_wait(5 * SEC);
	seed_wait(5 * SEC);
	play(seed_so_far());
	seed_end();
	require(!database_open_source(&database, state_dir, &status));
	require(!database_records(database, seed_record, NULL));
	database_close(database);
	fuzz_remove(state_dir);
	SEED(STEP_RECORD, 0);
	seed_json(FUZZ_FABRIC);
	seed_call(OPERATION "config-history", NULL, "");
	seed_end();
}

static void sow(void)
{
	sow_messages();
	sow_contexts();
	sow_operations();
	sow_link_test();
	sow_records();
}

const struct fuzz_target fuzz_target = {
	.name = "manager", .prepare = prepare, .run = run_input, .sow = sow
};
