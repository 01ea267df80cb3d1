/* Reading fabric files, and lists of names. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <libyang/libyang.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/util.h"
#include "model/model.h"
#include "model/range.h"

/* With ' for ", like the edits below. */
static const char example[] =
	"{'ttp-fabric:fabric': {\n"
	" 'name': 'demo', 'description': '\\ud83d\\ude00',\n"
	" 'pod': [{'name': 'train'}],\n"
	" 'node': [{'name': 'gpu1', 'id': 9, 'pod': 'train', 'address': 'FD00:0::1'},\n"
	"  {'name': 'gpu2', 'id': 2, 'pod': 'train'},\n"
	"  {'name': 'sw1', 'id': 101, 'role': 'switch'}],\n"
	" 'link': [{'name': 'l1', 'a': {'node': 'gpu1', 'port': 'p0'},\n"
	"   'b': {'node': 'sw1', 'port': 'eth7'}},\n"
	"  {'name': 'l2', 'a': {'node': 'gpu2', 'port': 'p0'},\n"
	"   'b': {'node': 'sw1', 'port': 'p7'}, 'spare': true}]}}\n";

static struct ly_ctx *yang;

static struct fabric *read_edited(const char *old, const char *new, struct fabric_error *error)
{
	const char *at = strstr(example, old);
	char text[2 * sizeof(example)];
	struct fabric *fabric = NULL;
	struct lyd_node *tree;

	assert_non_null(at);
	snprintf(text, sizeof(text), "%.*s%s%s", (int)(at - example), example, new,
		 at + strlen(old));
	for (char *quote = text; (quote = strchr(quote, '\''));)
		*quote = '"';
	model_read(yang, text, &tree, &fabric, error);
	lyd_free_all(tree);
	return fabric;
}

static void test_a_file_gives_its_values_and_the_modules_defaults(UNUSED void **state)
{
	struct fabric_error error;
	struct fabric *fabric = read_edited("", "", &error);

	assert_non_null(fabric);
	assert_int_equal(fabric->mtu, 1500);
	assert_int_equal(fabric->hello_ms, 100);
	assert_int_equal(fabric->misses, 3);
	const struct fabric_node *gpu1 = fabric_node(fabric, "gpu1");

	assert_ptr_equal(fabric_node(fabric, "9"), gpu1);
	assert_true(gpu1->managed && !gpu1->is_switch);
	assert_string_equal(gpu1->address, "fd00::1");
	assert_ptr_equal(fabric_pod(fabric, "train")->members[1], gpu1);
	assert_ptr_equal(fabric_port(gpu1, "p0")->far->node, fabric_node_by_id(fabric, 101));
	assert_true(fabric_link(fabric, "l2")->spare && !fabric_link(fabric, "l1")->spare);
	assert_null(fabric_node(fabric, "GPU1"));
	fabric_free(fabric);
}

static void test_port_indexes_follow_from_names_and_never_collide(UNUSED void **state)
{
	struct fabric_error error;
	struct fabric *fabric = read_edited("", "", &error);

	assert_int_equal(fabric->links[0].ends[1].index, 7);
	assert_int_not_equal(fabric->links[1].ends[1].index, 7);
	fabric_free(fabric);
	fabric = read_edited("eth7", "enp1s0f1", &error);
	assert_true(fabric->links[0].ends[1].index >= 0x8000);
	assert_int_equal(fabric->links[1].ends[1].index, 7);
	fabric_free(fabric);
}

static void test_a_bad_file_is_refused_with_the_line_and_the_cause(UNUSED void **state)
{
	static const char *const cases[][3] = {
		{ "ttp-fabric:fabric", "fabric",
		  "line 1: unknown key \"fabric\"; a fabric file is" },
		{ "'demo'", "'demo', 'mtu': 100",
		  "line 2: \"mtu\" cannot be 100: the MTU is from" },
		{ "'demo'", "'demo', 'mtu': 70000",
		  "line 2: \"mtu\" cannot be 70000: the MTU is from" },
		{ "'demo'", "'demo', 'mtu': 1500.5", "line 2: \"mtu\" must be a whole number" },
		{ "'demo'", "'demo', 'health': {'hello_ms': 9}", "did you mean 'hello-ms'?" },
		{ "[{'name': 'train'}]", "['train']", "line 3: each \"pod\" must be an object" },
		{ "[{'name': 'train'}]", "{'name': 'train'}", "line 3: \"pod\" must be a list" },
		{ "[{'name': 'train'}]", "[{}]", "line 3: a pod lacks \"name\"" },
		{ "{'name': 'train'}", "{'name': 'Train'}",
		  "line 4: node gpu1 is in an unknown pod" },
		{ "'train'}]", "'train', 'cipher': true}]", "line 3: unknown key \"cipher\"" },
		{ "'id': 2", "'id': 9", "line 5: duplicate id 9: nodes gpu1 and gpu2" },
		{ "'id': 2", "'id': '2'", "line 5: \"id\" must be a number without quotes" },
		{ "'id': 2", "'id': null", "line 5: \"id\" must be a whole number, not null" },
		{ "'id': 2", "'id': -2", "line 5: \"id\" cannot be -2: an id is from 1" },
		{ "'id': 2", "'id': 4294967298", "line 5: \"id\" cannot be 4294967298" },
		{ "'id': 2", "'ID': 2", "line 5: unknown key \"ID\"; did you mean 'id'?" },
		{ "'id': 2", "'id': 2, 'id': 3", "line 5: \"id\" appears twice" },
		{ "'id': 2,", "", "line 5: node gpu2 lacks \"id\"" },
		{ "'id': 2", "'id': 2, 'address': 'fd00::1'", "line 5: duplicate address fd00::1" },
		{ "'id': 2", "'id': 2, 'address': '10.0.0.1/8'", "without a prefix length" },
		{ "'name': 'gpu2'", "'name': 'gpu1'", "line 5: duplicate name" },
		{ "'name': 'gpu2'", "'name': '12'", "line 5: \"name\" cannot be \"12\"" },
		{ "'name': 'gpu2'", "'name': 'gpu2 '", "line 5: \"name\" cannot be \"gpu2 \"" },
		{ "'name': 'gpu2'", "'name': 'gpu2\\n'", "line 5: \"name\" cannot be \"gpu2\\n\"" },
		{ "'name': 'gpu2'", "'Name': 'gpu2'", "line 5: unknown key \"Name\"" },
		{ "'switch'", "'Switch'", "line 6: \"role\" cannot be \"Switch\": it must be" },
		{ "'switch'", "'switch', 'pod': 'train'", "line 6: a switch cannot be in a pod" },
		{ "'eth7'", "'Ethernet1/7'",
		  "line 8: link l1: \"Ethernet1/7\" is no Linux interface" },
		{ "'eth7'", "'eth7', 'vlan': 5",
		  "line 8: the ends of link l1 differ in their VLAN" },
		{ "'p7'", "'eth7'", "line 10: port eth7 of sw1 is used twice, by links l1 and l2" },
		{ "'sw1', 'port': 'p7'", "'sw2', 'port': 'p7'",
		  "line 10: link l2 goes to an unknown" },
		{ "'sw1', 'port': 'p7'", "'101', 'port': 'p7'",
		  "line 10: \"node\" cannot be \"101\"" },
		{ "'sw1', 'port': 'p7'", "'gpu2', 'port': 'p7'",
		  "line 10: link l2 joins gpu2 to itself" },
		{ ", 'port': 'p7'", "", "line 10: link l2 lacks \"port\" at end b" },
		{ "true", "'true'", "line 10: \"spare\" must be true or false, without quotes" },
		{ "\\ud83d\\ude00", "\\u0007", "line 2: \"description\" cannot be" },
		{ example, "{}", "line 1: no fabric" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char text[FABRIC_ERROR_TEXT_MAX];
		struct fabric_error error;

		if (read_edited(cases[i][0], cases[i][1], &error))
			fail_msg("%s was accepted", cases[i][1]);
		if (!strstr(fabric_error_text(&error, NULL, text), cases[i][2]))
			fail_msg("\"%s\" lacks \"%s\"", text, cases[i][2]);
	}
}

struct names {
	char text[128];
};

static int collect(void *context, const char *name)
{
	struct names *names = context;
	size_t length = strlen(names->text);

	snprintf(names->text + length, sizeof(names->text) - length, "%s ", name);
	return 0;
}

static void test_ranges_expand_or_are_refused(UNUSED void **state)
{
	static const char *const good[][2] = {
		{ "gpu[08-11]", "gpu08 gpu09 gpu10 gpu11 " },
		{ "gpu[9-10,3],x, 7", "gpu9 gpu10 gpu3 x 7 " },
		{ "r[1-2]n[1,2]b", "r1n1b r1n2b r2n1b r2n2b " },
	};
	static const char *const bad[][2] = {
		{ "gpu[1-", "closing bracket" },  { "gpu1]", "opening bracket" },
		{ "gpu[]", "needs numbers" },	  { "gpu[1,]", "needs numbers" },
		{ "gpu[a-c]", "needs numbers" },  { "gpu[1-2-3]", "needs numbers" },
		{ "gpu[2-1]", "runs backwards" }, { "g[0-999999999]", "more than 65536" },
		{ " ,", "names no node" },
	};
	struct fabric_error error;

	for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
		struct names names = { "" };

		assert_int_equal(range_expand(good[i][0], collect, &names, &error), 0);
		assert_string_equal(names.text, good[i][1]);
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		assert_int_equal(range_expand(bad[i][0], collect, &(struct names){ "" }, &error),
				 -EINVAL);
		assert_non_null(strstr(error.message, bad[i][1]));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_file_gives_its_values_and_the_modules_defaults),
		cmocka_unit_test(test_port_indexes_follow_from_names_and_never_collide),
		cmocka_unit_test(test_a_bad_file_is_refused_with_the_line_and_the_cause),
		cmocka_unit_test(test_ranges_expand_or_are_refused),
	};

	yang = model_context();
	int failures = cmocka_run_group_tests(tests, NULL, NULL);

	ly_ctx_destroy(yang);
	return failures;
}
