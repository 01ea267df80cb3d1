/*
 * RESTCONF's paths, queries, headers and bodies, over the unit tests' model, which has every kind
 * of node. Replies must be well formed, and every node that is stored must be found by its own URL.
 */
#include <stdlib.h>
#include <unistd.h>

#include "fabricmgr/restconf/path.h"
#include "fabricmgr/restconf/restconf.h"
#include "tests/fuzz/http.h"
#include "tests/unit/restconf_model.h"

#define SHELF	     "/restconf/data/shelf:shelf"
#define REQUESTS_MAX 6
#define FIRST_TREE                                                                             \
	"{\"shelf:shelf\":{\"tag\":[\"a\",\"b\"],\"book\":[{\"author\":\"a\",\"title\":\"1\"," \
	"\"year\":1999,\"loan\":{\"days\":3}}],\"slot\":[{\"number\":1}]}}"

static struct {
	struct event_base *base;
	struct ly_ctx *yang;
	struct restconf *server;
	struct sockaddr_un address;
	socklen_t address_size;
	struct lyd_node *first, *tree;
	uint64_t version;
} world;

static struct restconf_running running(void *context UNUSED)
{
	return (struct restconf_running){ world.tree, world.version, 0 };
}

static int read_state(void *context UNUSED, const struct restconf_demand *demand UNUSED,
		      struct lyd_node **tree)
{
	return lyd_new_path(NULL, world.yang, "/shelf:shelf/book[author='a'][title='1']/reads", "7",
			    0, tree);
}

static void check_urls(const struct lyd_node *siblings) // NOLINT(misc-no-recursion)
{
	for (const struct lyd_node *node = siblings; node; node = node->next) {
		char *url = path_of(node);
		struct fault fault;
		struct path path;

		require(!path_parse(&path, world.yang, url, &fault));
		require(path_find(&path, path.length, world.tree) == node);
		path_free(&path);
		free(url);
		check_urls(lyd_child(node));
	}
}

static void commit(void *context UNUSED, struct restconf_call *call, struct lyd_node *candidate)
{
	if (lyd_validate_all(&candidate, world.yang, LYD_VALIDATE_NO_STATE, NULL)) {
		lyd_free_all(candidate);
		restconf_fail(call, RESTCONF_INVALID_VALUE, ly_errpath(world.yang), "%s",
			      ly_errmsg(world.yang));
		return;
	}
	lyd_free_all(world.tree);
	world.tree = candidate;
	world.version++;
	check_urls(world.tree);
	restconf_done(call, NULL);
}

static void lend(void *context UNUSED, struct restconf_call *call, const struct lyd_node *input)
{
	struct lyd_node *output;

	require(!lyd_dup_single(input, NULL, LYD_DUP_WITH_PARENTS, &output));
	lyd_new_term(output, NULL, "receipt", lyd_get_value(lyd_child(input)), 1, NULL);
	restconf_done(call, output);
}

static void admit(void *context UNUSED, struct restconf_call *call, struct bufferevent *peer UNUSED,
		  const char *authorization UNUSED)
{
	restconf_admit(call, "reader", 0);
}

static const char *allow_edit(int role UNUSED)
{
	return NULL;
}

static const char *allow_change(int role UNUSED, const struct lyd_node *from UNUSED,
				const struct lyd_node *to UNUSED)
{
	return NULL;
}

static const char *allow_operation(int role UNUSED, const struct lysc_node *operation UNUSED)
{
	return NULL;
}

static void prepare(void)
{
	const struct restconf_backend backend = {
		.running = running, .state = read_state, .commit = commit, .operation = lend
	};
	const struct restconf_gate gate = { .scheme = "http",
					    .authenticate = admit,
					    .refuse_edit = allow_edit,
					    .refuse_change = allow_change,
					    .refuse_operation = allow_operation };
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
	struct sockaddr *address = (struct sockaddr *)&world.address;

	world.base = event_base_new();
	world.yang = shelf_context();
	world.server = restconf_new(world.base, world.yang, &backend);
	world.address.sun_family = AF_UNIX;
	world.address_size = sizeof(world.address);
	/* With no path, the kernel picks an abstract one. */
	require(!bind(fd, address, sizeof(sa_family_t)) && !listen(fd, 8) &&
		!getsockname(fd, address, &world.address_size));
	require(!restconf_listen(world.server, fd, &gate));
	require(!lyd_parse_data_mem(world.yang, FIRST_TREE, LYD_JSON, LYD_PARSE_STRICT,
				    LYD_VALIDATE_NO_STATE, &world.first));
}

static void run(struct reader *input)
{
	int fd = http_connect(&world.address, world.address_size);

	require(!lyd_dup_siblings(world.first, NULL, LYD_DUP_RECURSIVE | LYD_DUP_WITH_FLAGS,
				  &world.tree));
	world.version = 1;
	for (unsigned count = 0; input->left && count < REQUESTS_MAX; count++) {
		http_send(fd, input);
		http_settle(world.base);
		require(http_check_reply(fd) != 500);
	}
	close(fd);
	http_settle(world.base);
	lyd_free_all(world.tree);
	ly_err_clean(world.yang, NULL);
}

#define BOOK	  "{\"shelf:book\":[{\"author\":\"x/y,\",\"title\":\"'\\\"\"}]}"
#define BOOK_URL  SHELF "/book=x%2Fy%2C,%27%22"
#define XML_ONLY  "\r\nAccept: " HTTP_DATA_XML
#define SOME_DATE "Thu, 01 Jan 1970 00:00:00 GMT"

/* The requests of test_restconf.c and test_restconf_url.c, and the headers of test_restconf.py. */
static const struct {
	const char *request, *type, *body;
} requests[] = {
	{ "POST " SHELF, HTTP_DATA_JSON, BOOK },
	{ "PUT " BOOK_URL, HTTP_DATA_JSON, BOOK },
	{ "PUT " SHELF "\r\nIf-Match: \"1\"", HTTP_DATA_JSON, FIRST_TREE },
	{ "PUT /restconf/data", HTTP_DATA_JSON, "{\"ietf-restconf:data\":" FIRST_TREE "}" },
	{ "PATCH /restconf/data", HTTP_DATA_XML,
	  "<data xmlns='urn:ietf:params:xml:ns:yang:ietf-restconf'><shelf xmlns='urn:shelf'>"
	  "<width>7</width><tag>&lt;</tag></shelf></data>" },
	{ "PATCH " SHELF "/book=a,1\r\nOrigin: http://h", HTTP_DATA_JSON,
	  "{\"shelf:book\":[{\"author\":\"a\",\"title\":\"1\",\"loan\":{\"reader\":\"\\u00e9\"}}]"
	  "}" },
	{ "PUT " SHELF "/width\r\nIf-None-Match: *", HTTP_DATA_JSON, "{\"shelf:width\":8}" },
	{ "POST " SHELF "?insert=after&point=%2Fshelf%3Ashelf%2Ftag%3Da", HTTP_DATA_JSON,
	  "{\"shelf:tag\":[\"d\"]}" },
	{ "PUT " SHELF "/tag=a?insert=last", HTTP_DATA_XML, "<tag xmlns='urn:shelf'>a</tag>" },
	{ "PATCH " SHELF, HTTP_PATCH_JSON,
	  "{\"ietf-yang-patch:yang-patch\":{\"patch-id\":\"p\",\"comment\":\"c\",\"edit\":["
	  "{\"edit-id\":\"1\",\"operation\":\"insert\",\"target\":\"/tag=c\",\"where\":\"before\","
	  "\"point\":\"/tag=b\",\"value\":{\"tag\":[\"c\"]}},"
	  "{\"edit-id\":\"2\",\"operation\":\"move\",\"target\":\"/tag=a\"},"
	  "{\"edit-id\":\"3\",\"operation\":\"remove\",\"target\":\"/slot=1\"}]}}" },
	{ "PATCH " SHELF, HTTP_PATCH_XML,
	  "<yang-patch xmlns='urn:ietf:params:xml:ns:yang:ietf-yang-patch'><patch-id>p</patch-id>"
	  "<edit><edit-id>1</edit-id><operation>replace</operation><target>/slot=2</target>"
	  "<value><slot xmlns='urn:shelf'><number>2</number></slot></value></edit></yang-patch>" },
	{ "POST " SHELF "/book=a,1/lend", HTTP_DATA_JSON, "{\"shelf:input\":{\"reader\":\"b\"}}" },
	{ "POST " SHELF "/book=a,1/lend", HTTP_DATA_XML,
	  "<s:input xmlns:s='urn:shelf'><s:reader>c</s:reader></s:input>" },
	{ "DELETE " SHELF "/book=a,1/loan\r\nIf-Unmodified-Since: " SOME_DATE, NULL, NULL },
	{ "GET " SHELF "?fields=book(year;loan/days);width&with-defaults=trim", NULL, NULL },
	{ "GET " SHELF "/book?content=nonconfig&depth=2" XML_ONLY, NULL, NULL },
	{ "GET " SHELF "?with-defaults=report-all-tagged&content=config", NULL, NULL },
	{ "GET " SHELF "/book=a%2Cb+c,%2F'%22%3D%C3%A9/year" XML_ONLY, NULL, NULL },
	{ "HEAD " SHELF "/tag\r\nIf-None-Match: W/\"1\", \"1-xml\"", NULL, NULL },
	{ "GET " SHELF "/slot=1\r\nIf-Modified-Since: " SOME_DATE, NULL, NULL },
	{ "GET /restconf/data/ietf-restconf-monitoring:restconf-state", NULL, NULL },
	{ "GET /restconf/data/ietf-yang-library:modules-state?depth=2", NULL, NULL },
	{ "GET /restconf?depth=1\r\nAccept: application/*;q=0.5, application/xml", NULL, NULL },
	{ "GET /restconf/operations", NULL, NULL },
	{ "GET /restconf/yang-library-version" XML_ONLY, NULL, NULL },
	{ "GET /restconf/yang/shelf", NULL, NULL },
	{ "GET /restconf/streams/NETCONF/xml\r\nAccept: text/event-stream", NULL, NULL },
	{ "GET /.well-known/host-meta", NULL, NULL },
	{ "OPTIONS " SHELF, NULL, NULL },
};

static void sow(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
		seed_request(requests[i].request, requests[i].type, requests[i].body);
		if (requests[i].body)
			seed_request(i % 2 ? "GET " SHELF : "GET " SHELF XML_ONLY, NULL, NULL);
		seed_end();
	}
}

const struct fuzz_target fuzz_target = {
	.name = "restconf", .prepare = prepare, .run = run, .sow = sow
};
