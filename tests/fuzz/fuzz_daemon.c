/*
 * The whole of ttpd, without interfaces: what a manager sends it, requests on its control socket,
 * and the files in its state directory. A slice that it has taken must come back after a restart.
 * With a first byte of ONLY_SETTINGS or ONLY_KEYS, the rest is such a file, and is only read.
 */
#include <sys/stat.h>
#include <unistd.h>

#include "common/channel.h"
#include "common/claims.h"
#include "common/listen.h"
#include "common/rundir.h"
#include "tests/fuzz/fabrics.h"
#include "tests/fuzz/http.h"
#include "tests/fuzz/slices.h"
#include "ttpd/crypto/key_file.h"
#include "ttpd/daemon.c" // NOLINT(bugprone-suspicious-include): start() is static
#include "ttpd/usage.h"

#define MOVES_MAX     16
#define HELD_MAX      3
#define TWO_WORKERS   0x01
#define AS_SWITCH     0x02
#define ONLY_SETTINGS 0x80
#define ONLY_KEYS     0x81

enum move {
	MOVE_MESSAGE,
	MOVE_BYTES, /* to the same socket, with no end of line added */
	MOVE_REQUEST,
	MOVE_RESTART,
	MOVE_STORED_SLICE,
	MOVE_STORED_FAULTS,
	MOVE_HELD_REQUEST, /* its socket stays open, until HELD_MAX others have come */
	MOVE_COUNT,
};

static struct settings settings;
static struct sockaddr_un control_address;
static int listener;

struct trial {
	struct daemon daemon;
	int manager;
	int held[HELD_MAX];
	unsigned held_count;
};

static void prepare(void)
{
	struct sockaddr_un address;
	char manager[sizeof(address.sun_path) + 8];

	setenv("TTP_RUNDIR", fuzz_directory(), 1);
	/* Or it could be asked to restart. */
	unsetenv("NOTIFY_SOCKET");
	log_set_level(LOG_LEVEL_ERROR);
	listener = listen_unix(rundir(), MANAGER_NODES_SOCKET, &address);
	snprintf(manager, sizeof(manager), "unix:%s", address.sun_path);
	snprintf(settings.state_dir, sizeof(settings.state_dir), "%s/state", fuzz_directory());
	require(listener >= 0 && !rundir_address(&control_address, rundir(), TTPD_SOCKET) &&
		!settings_add_manager(&settings, manager, &(struct json_error){ 0 }));
	usage_configure(&settings);
}

static void begin(struct trial *trial)
{
	trial->daemon = (struct daemon){ .settings = &settings };
	require(!start(&trial->daemon));
	http_settle(trial->daemon.events);
	trial->manager = accept4(listener, NULL, NULL, SOCK_NONBLOCK);
	require(trial->manager >= 0);
	trial->held_count = 0;
}

static void end(struct trial *trial)
{
	destroy_parts(&trial->daemon);
	for (unsigned i = 0; i < MIN(trial->held_count, HELD_MAX); i++)
		close(trial->held[i]);
	do
		close(trial->manager);
	while ((trial->manager = accept(listener, NULL, NULL)) >= 0);
}

static void tell(struct trial *trial, enum move move, struct reader *input)
{
	if (move == MOVE_MESSAGE) {
		char *message = read_text(input);

		dprintf(trial->manager, "%s\n", message);
		free(message);
	} else {
		struct reader bytes = read_block(input);

		send(trial->manager, bytes.at, bytes.left, MSG_NOSIGNAL);
	}
	http_settle(trial->daemon.events);
	check_json_lines(trial->manager);
}

static void ask(struct trial *trial, enum move move, struct reader *input)
{
	struct reader request = read_block(input);
	int fd = http_connect(&control_address, sizeof(control_address));

	send(fd, request.at, request.left, MSG_NOSIGNAL);
	http_settle(trial->daemon.events);
	if (request.left && *request.at != LIBRARY_MAGIC[0])
		check_json_lines(fd);
	if (move == MOVE_REQUEST) {
		close(fd);
		return;
	}
	if (trial->held_count >= HELD_MAX)
		close(trial->held[trial->held_count % HELD_MAX]);
	trial->held[trial->held_count++ % HELD_MAX] = fd;
}

static void restart(struct trial *trial, enum move move, struct reader *input)
{
	struct json_object *before = json_object_get(trial->daemon.slice);

	end(trial);
	if (move != MOVE_RESTART) {
		char *text = read_text(input);

		fuzz_write_file(move == MOVE_STORED_SLICE ? "state/slice.json"
							  : "state/faults.json",
				text, strlen(text));
		free(text);
	}
	begin(trial);
	require(move == MOVE_STORED_SLICE || json_object_equal(before, trial->daemon.slice));
	json_object_put(before);
}

static void read_settings(const struct reader *input)
{
	static struct settings read;
	struct json_error error = { 0 };

	read = (struct settings){ 0 };
	require(!settings_read_file(&read, fuzz_write_file("file", input->at, input->left),
				    &error) == !json_failed(&error));
}

static void read_keys(const struct reader *input)
{
	const char *path = fuzz_write_file("keys", input->at, input->left);
	struct keyring first = { 0 }, second = { 0 };
	struct json_error error = { 0 };

	require(!chmod(path, 0600));
	if (key_file_read(&first, path, &error)) {
		require(json_failed(&error));
		return;
	}
	require(first.send ? keyring_find(&first, first.send) != NULL : !first.strict);
	require(!key_file_write(&first, path) && !key_file_read(&second, path, &error));
	require(!memcmp(first.secrets, second.secrets, sizeof(first.secrets)) &&
		first.send == second.send && first.strict == second.strict);
}

/* Returns whether the daemon has a slice in the end. */
static bool play(struct reader *input)
{
	uint8_t first = read8(input);
	struct trial trial;

	settings.workers = first & TWO_WORKERS ? 2 : 1;
	snprintf(settings.node, sizeof(settings.node), "%s", first & AS_SWITCH ? "s1" : "g2");
	begin(&trial);
	for (unsigned moves = 0; input->left && moves < MOVES_MAX; moves++) {
		enum move move = read8(input) % MOVE_COUNT;

		if (move <= MOVE_BYTES)
			tell(&trial, move, input);
		else if (move == MOVE_REQUEST || move == MOVE_HELD_REQUEST)
			ask(&trial, move, input);
		else
			restart(&trial, move, input);
	}

	bool has_slice = trial.daemon.slice;

	end(&trial);
	fuzz_remove(settings.state_dir);
	return has_slice;
}

static void run(struct reader *input)
{
	uint8_t first = input->left ? *input->at : 0;

	if (first != ONLY_SETTINGS && first != ONLY_KEYS) {
		play(input);
		return;
	}
	read8(input);
	(first == ONLY_KEYS ? read_keys : read_settings)(input);
}

#define SECRET \
	"{'id':1,'secret':'00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff'}"
#define RING   "'send':1,'strict':true,'secrets':[" SECRET "]"
#define CHANGE "{'type':'slice','version':1,'generation':2,'base':1,'tables':"

static void seed_message(const char *message)
{
	SEED(MOVE_MESSAGE);
	seed_json(message);
}

static void seed_slice(const char *fabric, const char *node)
{
	char *slice = slice_for(fabric, node);

	SEED(strcmp(node, "s1") ? 0 : AS_SWITCH);
	seed_message("{'type':'welcome','version':1,'software':'s','store':'','epoch':0}");
	for (char *line_end; (line_end = strchr(slice, '\n'));)
		*line_end = ' ';
	seed_message(slice);
	require(play(seed_so_far()));
	free(slice);
}

static void seed_control(const char *request)
{
	char *text = fuzz_quote(request);

	SEED(MOVE_REQUEST);
	seed_block(text, strlen(text));
	free(text);
}

/* The examples of docs/manager-protocol.md. */
static void sow_messages(void)
{
	static const char *const messages[] = {
		CHANGE "{'peers':{'1':null,'7':{'name':'g7','managed':true,'membership':12}}}}",
		CHANGE "{'keys':{'pod':{" RING "},'link':{" RING "}}}}",
		CHANGE
		"{'ports':{'p7':null,'p9':{'index':9,'bundle':5,'drain':true,'tx':'remove',"
		"'rx':'keep','vlan':7,'pause':true,'high-priority':true,'sources':[1],"
		"'neighbour':{'id':5,'role':'switch','managed':false}}},'routes':{'1':{'hops':"
		"[{'port':'p0'}],'fallback':[{'port':'p9','via':[[1,1]]}],'ways':3}}}}",
		CHANGE "{'node':{'self':{'name':'g2','id':3,'role':'endpoint','pod':'y','mtu':9000,"
		       "'two-way':true,'rate-mbps':9,'address':'fd00::1','health':{'loss-ppm':9,"
		       "'report-only':true}}}}}",
		"{'type':'request','id':1,'method':'port-reset','params':{'ports':['p0']}}",
		"{'type':'request','id':1,'method':'pod-reset','params':{'pod':'x'}}",
		"{'type':'request','id':1,'method':'test-open','params':{'port':'p0','test':7,"
		"'second':true,'partner':{'id':1,'index':2}}}",
		"{'type':'request','id':1,'method':'test-send','params':{'port':'p0','test':7,"
		"'size':1500,'rate':9,'frames':9,'ms':9}}",
		"{'type':'request','id':1,'method':'test-read','params':{'port':'p0','test':7}}",
		"{'type':'request','id':1,'method':'test-close','params':{'port':'p0','test':7}}",
		"{'type':'standby'}\n{'type':'elected'}\n{'type':'error','message':'m'}",
	};

	for (size_t i = 0; i < ARRAY_SIZE(messages); i++) {
		seed_slice(FUZZ_FABRIC, "g2");
		seed_message(messages[i]);
		seed_end();
	}
	seed_slice(FUZZ_FABRIC_UDP, "g2");
	SEED(MOVE_RESTART);
	seed_end();
	seed_slice(FUZZ_FABRIC, "s1");
	SEED(MOVE_STORED_FAULTS);
	seed_json("{'version':1,'ports':{'p1':{'neighbour':1,'tx':{'fault':'loss','since-ms':1,"
		  "'bad':1,'total':2,'ms':3,'longest':4,'relapses':1},"
		  "'held':{'since-ms':1,'flaps':2,'penalty':3}}}}");
	seed_control("{'request':'stats'}\n");
	seed_end();
}

static void sow_requests(void)
{
	static const uint32_t operations[] = { LIBRARY_ATTACH, LIBRARY_RESOLVE, LIBRARY_POD_NODES };

	for (size_t i = 0; i < ARRAY_SIZE(operations); i++) {
		const struct library_request request = { LIBRARY_MAGIC, LIBRARY_VERSION,
							 operations[i], .name = "g1" };

		seed_slice(FUZZ_FABRIC, "g2");
		SEED(MOVE_REQUEST);
		seed_block(&request, sizeof(request));
		seed_end();
	}
	seed_slice(FUZZ_FABRIC, "g2");
	seed_control("{'request':'metrics'}\n{'request':'connections'}\n{'request':'quotas'}\n");
	seed_control("{'request':'restart'}\n{'request':'capture','port':'p0'}\n");
	seed_end();
}

static void sow_contexts(void)
{
	const struct context_request claim = { .kind = TTP_CONTEXT_COPY, .size = 2, .service = 8 };
	struct library_request request = { LIBRARY_MAGIC, LIBRARY_VERSION, LIBRARY_ATTACH,
					   .service = claim.service };

	seed_slice(FUZZ_FABRIC, "g2");
	SEED(MOVE_HELD_REQUEST);
	seed_block(&request, sizeof(request));
	request.operation = LIBRARY_CLAIM;
	memcpy(request.name, &claim, sizeof(claim));
	SEED(MOVE_HELD_REQUEST);
	seed_block(&request, sizeof(request));
	seed_message("{'type':'contexts','report':true,'offers':{'8':{'claim':1,'route':'switches',"
		     "'switch':101,'service':5,'generation':6}}}");
	seed_message(CHANGE "{'keys':{'pod':{" RING "}}}}");
	seed_end();
	seed_slice(FUZZ_FABRIC, "s1");
	seed_message("{'type':'contexts','trees':{'5':{'generation':6,'context':7,'root':1,"
		     "'parent':0,'branches':[[1,8],[2,8],[2,9]]},'6':{'branches':[]}}}");
	seed_message("{'type':'contexts','report':true,'trees':{'5':null}}");
	seed_end();
}

static void sow(void)
{
	sow_messages();
	sow_requests();
	sow_contexts();
	SEED(TWO_WORKERS, MOVE_STORED_SLICE);
	seed_json("{'type':'slice','version':1,'generation':1,'base':0,'tables':{'node':{'self':"
		  "{'id':1,'name':'g2','pod':'x'}}}}");
	seed_end();
	SEED(ONLY_SETTINGS);
	seed_quoted("{'version':1, # c\n'node':'g1','manager':['tls://[::1]:7','unix:m'],'tls':'t',"
		    "'ports':['p0,vlan=7,rate-mbps=9,pause=on'],'id':1,'role':'switch','io':'auto',"
		    "'workers':2,'cpus':'0-1,3','metrics':'127.0.0.1:9','quotas':{'endpoints':9},"
		    "'reserved-services':{'0':'1000-1099, 2000'},'log-level':'info'}");
	seed_end();
	SEED(ONLY_KEYS);
	seed_quoted("{'version':1," RING "}");
	seed_end();
}

const struct fuzz_target fuzz_target = {
	.name = "daemon", .prepare = prepare, .run = run, .sow = sow
};
