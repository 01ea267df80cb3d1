/*
 * The files that the manager and ttpcli read, and the store in etcd. The first byte picks the kind.
 * What is accepted must come out the same when it is written and read again, and what is refused
 * must get a message.
 */
#include <getopt.h>
#include <iconv.h>
#include <stdlib.h>
#include <unistd.h>

#include <libyang/libyang.h>

#include "common/text.h"
#include "fabricmgr/access/login.h"
#include "fabricmgr/access/users.h"
#include "fabricmgr/settings.h"
#include "model/model.h"
#include "tests/fuzz/etcd.h"
#include "tests/fuzz/fabrics.h"

enum kind {
	KIND_JSON,
	KIND_FABRIC,
	KIND_SETTINGS,
	KIND_USERS,
	KIND_LOGIN,
	KIND_ETCD,
	KIND_COUNT,
};

#define USERS_TEXT "{'version':1,'users':[{'name':'a','role':'admin','hash':'$6$salt$hash'}]}"

static struct ly_ctx *yang;
static struct event_base *base;
static struct login *login;

static void prepare(void)
{
	char *users = fuzz_quote(USERS_TEXT);

	yang = model_context();
	base = event_base_new();
	require(!login_open(&login, base, fuzz_write_file("logins", users, strlen(users))));
	free(users);
	etcd_prepare();
}

/* NULL if the bytes are no text. */
static char *decode(const struct reader *input)
{
	struct json_error error = { 0 };
	char *text = NULL;
	int err = text_decode(input->at, input->left, &text, &error);

	require(!err == !json_failed(&error));
	require(err || !strchr(text, '\r'));
	return err ? NULL : text;
}

static void read_json(struct reader *input)
{
	struct json_error error = { 0 };
	char *text = decode(input);

	/* As from a socket, with no decoding and no zero at the end. */
	json_object_put(json_parse((const char *)input->at, input->left, &error));
	if (!text)
		return;
	error = (struct json_error){ 0 };

	struct json_object *first = json_parse(text, strlen(text), &error);

	require(!first == json_failed(&error));
	if (first) {
		const char *printed = json_print(first);
		struct json_object *second = json_parse(printed, strlen(printed), &error);

		require(second && json_object_equal(first, second));
		json_object_object_foreach(first, key, value) {
			(void)value;
			require(json_line(text, first, first, key) <=
				text_line(text, strlen(text)));
		}
		json_object_put(second);
	}
	json_object_put(first);
	free(text);
}

/* Returns it printed, or NULL if it is refused. */
static char *reprint_fabric(const char *text)
{
	struct fabric_error error = { 0 };
	struct lyd_node *tree;
	struct fabric *fabric;
	char *printed;

	if (model_read(yang, text, &tree, &fabric, &error)) {
		require(*error.message);
		return NULL;
	}
	require(!model_print(tree, &printed));
	fabric_free(fabric);
	lyd_free_all(tree);
	return printed;
}

static void read_fabric(struct reader *input)
{
	char *text = decode(input);
	char *first = text ? reprint_fabric(text) : NULL;
	char *second = first ? reprint_fabric(first) : NULL;

	require(!first || (second && !strcmp(first, second)));
	free(second);
	free(first);
	free(text);
	ly_err_clean(yang, NULL);
}

static void read_settings(struct reader *input)
{
	char *argv[] = { "fabricmgr", "--config",
			 (char *)fuzz_write_file("file", input->at, input->left), NULL };
	struct settings settings = { 0 };

	optind = 0;
	settings_from_arguments(&settings, 3, argv);
	settings_free(&settings);
}

static void read_users(struct reader *input)
{
	const char *path = fuzz_write_file("file", input->at, input->left);
	struct json_error error = { 0 };
	struct users first, second;

	if (users_read(path, &first, &error)) {
		require(json_failed(&error));
		return;
	}
	require(!users_write(path, &first) && !users_read(path, &second, &error));
	require(first.count == second.count &&
		!memcmp(first.all, second.all, first.count * sizeof(*first.all)));
	free(first.all);
	free(second.all);
}

/* An Authorization header. Nobody has logged in, so none holds. */
static void read_login(struct reader *input)
{
	char *header = read_text(input);

	require(!login_holds(login, header));
	free(header);
}

static void run(struct reader *input)
{
	static void (*const readers[KIND_COUNT])(struct reader * input) = {
		[KIND_JSON] = read_json,	 [KIND_FABRIC] = read_fabric,
		[KIND_SETTINGS] = read_settings, [KIND_USERS] = read_users,
		[KIND_LOGIN] = read_login,	 [KIND_ETCD] = etcd_run,
	};

	readers[read8(input) % KIND_COUNT](input);
}

static void seed_kind(enum kind kind, const char *json)
{
	SEED(kind);
	seed_quoted(json);
	seed_end();
}

static void seed_encoded(const char *encoding)
{
	char text[] = "\xef\xbb\xbf{\"a\":\r\n[\"\xc3\xa9\xf0\x9f\x98\x80\"]}", bytes[256];
	size_t left = strlen(text), room = sizeof(bytes);
	iconv_t converter = iconv_open(encoding, "UTF-8");
	char *from = text, *to = bytes;

	require(iconv(converter, &from, &left, &to, &room) == 0);
	iconv_close(converter);
	SEED(KIND_JSON);
	seed_bytes(bytes, sizeof(bytes) - room);
	seed_end();
}

static void sow(void)
{
	seed_kind(KIND_JSON, "{'a':[1,-2.5e3,true,null,{'b':'\\u00e9\\ud83d\\ude00\\n'}],\n'c':"
			     "18446744073709551615}");
	seed_encoded("UTF-8");
	seed_encoded("UTF-16LE");
	seed_encoded("UTF-32BE");
	seed_kind(KIND_FABRIC, FUZZ_FABRIC);
	seed_kind(KIND_FABRIC, "{'ttp-fabric:fabric':{'mtu':9000,'health':{'loss-ppm':9},'node':["
			       "{'name':'n','id':1,'address':'fd00::1','description':'d'}]}}");
	seed_files(KIND_FABRIC, "conf/examples/*.json");
	seed_kind(KIND_SETTINGS, "{'version':1, # c\n'state':'s','listen':'[::1]:1','tls':'t',"
				 "'etcd':['https://e:1'],'etcd-tls':'/t','log-level':'info'}");
	seed_kind(KIND_USERS, USERS_TEXT);
	seed_kind(KIND_LOGIN, "Basic YTpwYXNzd29yZA==");
	etcd_sow(KIND_ETCD);
}

const struct fuzz_target fuzz_target = {
	.name = "files", .prepare = prepare, .run = run, .sow = sow
};
