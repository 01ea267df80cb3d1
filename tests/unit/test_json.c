/* Strict JSON, text files, and the channel that carries JSON. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <event2/event.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/channel.h"
#include "common/text.h"
#include "common/util.h"

#define BYTES(literal) literal, sizeof(literal) - 1

static void assert_says(const char *text, const char *wanted)
{
	if (!strstr(text, wanted))
		fail_msg("\"%s\" lacks \"%s\"", text, wanted);
}

static void test_what_json_c_lets_pass_is_refused_with_its_line(UNUSED void **state)
{
	static const char *const cases[][2] = {
		{ " \n", "line 1: empty" },
		{ "[1]", "line 1: expected a JSON object" },
		{ "{\"a\":1,\n}", "line 1: a trailing comma" },
		{ "{\"a\":\n[1,]}", "line 2: a trailing comma" },
		{ "{\n// why\n\"a\":1}", "line 2: JSON has no comments" },
		{ "{}\n# why", "line 2: JSON has no comments" },
		{ "{}\n\n{}", "line 3: text follows" },
		{ "{\n'a':1}", "line 2: JSON needs straight double quotes" },
		{ "{\u201ca\u201d:1}", "line 1: JSON needs straight double quotes" },
		{ "{\"a\":\u00a01}", "line 1: a no-break space" },
		{ "{\"a\":NaN}", "line 1: a bare word" },
		{ "{\"a\":True}", "line 1: a bare word" },
		{ "{\"a\":-Infinity}", "line 1: a minus sign" },
		{ "{\"a\":010}", "line 1: a number starts with 0" },
		{ "{\"a\":0x10}", "line 1: JSON has no hexadecimal" },
		{ "{\"a\":18446744073709551616}", "line 1: a number is too large" },
		{ "{\"a\\u0000b\":1}", "line 1: a string holds \\u0000" },
		{ "{\"a\":\"b,\n\"c\":1}", "line 1: a string lacks its closing quote" },
		{ "{\"a\":\"\xff\"}", "line 1: invalid utf-8" },
		{ "{\"a\":{\"b\":1},\"b\":2,\n\"\\u0061\":3}",
		  "line 2: \"\\u0061\" appears twice" },
		{ "{\"a\":1\n\"b\":2}", "line 2: " },
		{ "{\"a\":\n[1", "line 2: the text ends" },
		{ "{\"a\":[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[", "nested more than 32" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct json_error error = { 0 };

		assert_null(json_parse(cases[i][0], strlen(cases[i][0]), &error));
		assert_says(error.text, cases[i][1]);
	}
}

static void test_getters_check_type_and_range(UNUSED void **state)
{
	struct json_error error = { 0 };
	struct json_object *object = json_parse(BYTES("{\"big\":18446744073709551615,\"low\":-1,"
						      "\"text\":\"//:,}\\\"\",\"half\":0.5}"),
						&error);

	assert_true(json_need_uint(object, "big", 0, UINT64_MAX, &error) == UINT64_MAX);
	assert_string_equal(json_need_string(object, "text", 6, &error), "//:,}\"");
	assert_int_equal(json_get_uint(object, "absent", 0, 9, 7, &error), 7);
	assert_false(json_failed(&error));
	for (const char *const *key =
		     (const char *[]){ "big", "low", "text", "half", "absent", NULL };
	     *key; key++) {
		error = (struct json_error){ 0 };
		assert_int_equal(json_need_uint(object, *key, 2, 9, &error), 2);
		json_need_string(object, "later", 0, &error);
		assert_says(error.text, *key);
	}
	json_object_put(object);
}

static void test_every_encoding_gives_the_same_text(UNUSED void **state)
{
	static const struct {
		const char *bytes;
		size_t length;
	} forms[] = {
		{ BYTES("{\xc3\xa9\n") },
		{ BYTES("\xef\xbb\xbf{\xc3\xa9\r\n") },
		{ BYTES("{\xc3\xa9\r") },
		{ BYTES("\xff\xfe{\0\xe9\0\r\0\n\0") },
		{ BYTES("\xfe\xff\0{\0\xe9\0\n") },
		{ BYTES("{\0\xe9\0\n\0") },
		{ BYTES("\xff\xfe\0\0{\0\0\0\xe9\0\0\0\n\0\0\0") },
	};
	struct json_error error = { 0 };
	char *text;

	for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
		assert_int_equal(text_decode(forms[i].bytes, forms[i].length, &text, &error), 0);
		assert_string_equal(text, "{\xc3\xa9\n");
		free(text);
	}
	assert_int_equal(text_decode(BYTES("{}\ncaf\xe9 "), &text, &error), -EINVAL);
	assert_says(error.text, "line 2: not valid UTF-8");
	error = (struct json_error){ 0 };
	assert_int_equal(text_decode(BYTES("{ }\n\0x"), &text, &error), -EINVAL);
	assert_says(error.text, "line 2: a NUL byte");
}

static void test_a_file_is_replaced_whole_and_read_within_its_limit(UNUSED void **state)
{
	char dir[] = "/tmp/ttp-json-XXXXXX", path[64], *text;
	struct json_error error = { 0 };

	assert_non_null(mkdtemp(dir));
	snprintf(path, sizeof(path), "%s/file", dir);
	assert_int_equal(file_write_atomic(path, BYTES("the old text"), 0600), 0);
	assert_int_equal(file_write_atomic(path, BYTES("new"), 0600), 0);
	assert_int_equal(text_read_file(path, 3, &text, &error), 0);
	assert_string_equal(text, "new");
	free(text);
	assert_int_equal(text_read_file(path, 2, &text, &error), -EFBIG);
	assert_int_equal(unlink(path), 0);
	assert_int_equal(rmdir(dir), 0);
	assert_int_equal(file_write_atomic(path, BYTES("x"), 0600), -ENOENT);
}

struct rig {
	struct event_base *base;
	struct channel *channel;
	int far;
	unsigned messages;
	char closed[JSON_ERROR_MAX];
};

static void on_message(void *context, struct json_object *message)
{
	struct rig *rig = context;

	rig->messages++;
	if (!json_object_object_get_ex(message, "id", NULL))
		return;
	channel_answer(rig->channel, message);
	channel_finish(rig->channel);
	rig->channel = NULL;
}

static void on_closed(void *context, const char *reason)
{
	struct rig *rig = context;

	snprintf(rig->closed, sizeof(rig->closed), "%s", reason);
	rig->channel = NULL;
}

static int open_rig(void **state)
{
	static const struct channel_handlers handlers = { .message = on_message,
							  .closed = on_closed };
	static struct rig rig;
	int ends[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
	rig = (struct rig){ .base = event_base_new(), .far = ends[1] };
	rig.channel = channel_open(bufferevent_socket_new(rig.base, ends[0], BEV_OPT_CLOSE_ON_FREE),
				   32, &handlers, &rig);
	*state = &rig;
	return 0;
}

static int close_rig(void **state)
{
	struct rig *rig = *state;

	channel_close(rig->channel);
	event_base_free(rig->base);
	return close(rig->far);
}

static void feed(struct rig *rig, const char *text)
{
	assert_int_equal(write(rig->far, text, strlen(text)), strlen(text));
	event_base_loop(rig->base, EVLOOP_NONBLOCK);
}

static void test_messages_may_be_split_or_joined_but_not_too_long(void **state)
{
	struct rig *rig = *state;

	feed(rig, "{\"a\"");
	assert_int_equal(rig->messages, 0);
	feed(rig, ":1}\n{}\n{");
	assert_int_equal(rig->messages, 2);
	feed(rig, "                               ");
	assert_string_equal(rig->closed, "");
	feed(rig, " ");
	assert_says(rig->closed, "too long");
}

static void test_a_channel_finished_in_its_handler_sends_its_last_words(void **state)
{
	struct rig *rig = *state;
	char reply[64] = "";

	feed(rig, "{\"id\":7,\"method\":\"ping\"}\n{}\n");
	assert_int_equal(rig->messages, 1);
	assert_true(read(rig->far, reply, sizeof(reply) - 1) > 0);
	assert_string_equal(reply, "{\"type\":\"reply\",\"id\":7,\"result\":{}}\n");
	assert_int_equal(read(rig->far, reply, 1), 0);
}

static void test_a_peer_that_never_reads_is_dropped(void **state)
{
	static const char block[1 << 20];
	struct rig *rig = *state;

	for (int i = 0; i < 33; i++)
		channel_send_text(rig->channel, block, sizeof(block));
	assert_string_equal(rig->closed, "");
	event_base_loop(rig->base, EVLOOP_NONBLOCK);
	assert_says(rig->closed, "does not read");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_what_json_c_lets_pass_is_refused_with_its_line),
		cmocka_unit_test(test_getters_check_type_and_range),
		cmocka_unit_test(test_every_encoding_gives_the_same_text),
		cmocka_unit_test(test_a_file_is_replaced_whole_and_read_within_its_limit),
		cmocka_unit_test_setup_teardown(
			test_messages_may_be_split_or_joined_but_not_too_long, open_rig, close_rig),
		cmocka_unit_test_setup_teardown(
			test_a_channel_finished_in_its_handler_sends_its_last_words, open_rig,
			close_rig),
		cmocka_unit_test_setup_teardown(test_a_peer_that_never_reads_is_dropped, open_rig,
						close_rig),
	};

	signal(SIGPIPE, SIG_IGN);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
