/* RESTCONF's paths and queries. */
#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "common/util.h"
#include "fabricmgr/restconf/path.h"
#include "fabricmgr/restconf/query.h"
#include "tests/unit/restconf_model.h"

static struct ly_ctx *yang;
static struct fault fault;

static void test_keys_are_split_before_they_are_decoded(UNUSED void **state)
{
	struct path path;

	assert_int_equal(
		path_parse(&path, yang, "/shelf:shelf/book=a%2Cb+c,%2F'%22%3D%C3%A9/year", &fault),
		0);
	assert_int_equal(path.length, 3);
	assert_string_equal(path_schema(&path)->name, "year");

	const struct lyd_node *book = path_probe(&path, 2);
	char *again = path_of(book);

	assert_string_equal(lyd_get_value(lyd_child(book)), "a,b+c");
	assert_string_equal(lyd_get_value(lyd_child(book)->next), "/'\"=\xc3\xa9");
	assert_string_equal(again, "/shelf:shelf/book=a%2Cb%2Bc,%2F%27%22%3D%C3%A9");
	free(again);
	path_free(&path);
}

static void test_good_paths(UNUSED void **state)
{
	static const struct {
		const char *text;
		unsigned length;
		bool collection;
	} cases[] = {
		{ "", 0, false },
		{ "/", 0, false },
		{ "/shelf%3Ashelf/", 1, false },
		{ "/shelf:shelf/shelf:width", 2, false },
		{ "/shelf:shelf/book", 2, true },
		{ "/shelf:shelf/book=,", 2, false },
		{ "/shelf:shelf/tag", 2, true },
		{ "/shelf:shelf/tag=x", 2, false },
		{ "/shelf:shelf/book=a,b/lend", 3, false },
	};
	struct path path;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		if (path_parse(&path, yang, cases[i].text, &fault))
			fail_msg("%s: %s", cases[i].text, fault.message);
		assert_int_equal(path.length, cases[i].length);
		assert_int_equal(path_is_collection(&path), cases[i].collection);
		path_free(&path);
	}
}

static void test_bad_paths_name_their_fault(UNUSED void **state)
{
	static const struct {
		const char *text, *words;
		enum restconf_error error;
	} cases[] = {
		{ "shelf:shelf", "slash", RESTCONF_INVALID_VALUE },
		{ "/shelf", "needs its module", RESTCONF_INVALID_VALUE },
		{ "/other:shelf", "has no", RESTCONF_NOT_FOUND },
		{ "/shelf:", "has no", RESTCONF_NOT_FOUND },
		{ "/shelf:returned", "has no", RESTCONF_NOT_FOUND },
		{ "/shelf:shelf/width/deeper", "has no", RESTCONF_NOT_FOUND },
		{ "/shelf:shelf//width", "empty", RESTCONF_INVALID_VALUE },
		{ "/shelf:shelf=1", "takes 0 keys", RESTCONF_INVALID_VALUE },
		{ "/shelf:shelf/book=a", "takes 2 keys", RESTCONF_INVALID_VALUE },
		{ "/shelf:shelf/book=a,b,c", "takes 2 keys", RESTCONF_INVALID_VALUE },
		{ "/shelf:shelf/book/year", "book=KEY", RESTCONF_INVALID_VALUE },
		{ "/shelf:shelf/tag=a%00b", "percent", RESTCONF_INVALID_VALUE },
		{ "/shelf:shelf/tag=a%2", "percent", RESTCONF_INVALID_VALUE },
		{ "/shelf:shelf/tag=%ff", "UTF-8", RESTCONF_INVALID_VALUE },
		{ "/shelf:shelf/tag=%c0%af", "UTF-8", RESTCONF_INVALID_VALUE },
		{ "/shelf:shelf/tag=%ed%a0%80", "UTF-8", RESTCONF_INVALID_VALUE },
		{ "/shelf:shelf/tag=%ef%bf%be", "UTF-8", RESTCONF_INVALID_VALUE },
		{ "/shelf:shelf/book=a%0b,1", "control", RESTCONF_INVALID_VALUE },
		{ "/shelf:shelf/slot=256", "256", RESTCONF_INVALID_VALUE },
	};
	struct path path;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_not_equal(path_parse(&path, yang, cases[i].text, &fault), 0);
		if (fault.error != cases[i].error || !strstr(fault.message, cases[i].words))
			fail_msg("%s: %s", cases[i].text, fault.message);
	}
}

static void test_query_values(UNUSED void **state)
{
	struct query query;

	assert_int_equal(query_parse(&query, NULL, 0, &fault), 0);
	assert_int_equal(query.depth, UINT_MAX);
	assert_int_equal(
		query_parse(&query, "depth=65535&content=nonconfig&with-defaults=trim&fields=a%3Bb",
			    QUERY_FOR_READING, &fault),
		0);
	assert_int_equal(query.depth, 65535);
	assert_int_equal(query.content, CONTENT_NONCONFIG);
	assert_int_equal(query.defaults, DEFAULTS_TRIM);
	assert_string_equal(query.fields, "a;b");
	query_free(&query);
}

static void test_bad_queries(UNUSED void **state)
{
	static const char *const cases[] = {
		"depth=0",  "depth=65536",  "depth=-1",	   "depth=1x",	   "depth=",
		"depth",    "Depth=1",	    "content=ALL", "fields=",	   "depth=1&depth=1",
		"depth=1&", "insert=first", "filter=x",	   "fields=a%00b", "depth=4294967297",
	};
	struct query query;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		if (!query_parse(&query, cases[i], QUERY_FOR_READING, &fault))
			fail_msg("%s was taken", cases[i]);
		query_free(&query);
	}
}

static const struct lysc_node *schema(const char *path)
{
	return lys_find_path(yang, NULL, path, 0);
}

static void test_fields(UNUSED void **state)
{
	static const char *const bad[] = { "width;",	  "book(year", "book()",   "book)",
					   "book(year)x", "width/",    "width(a)", "height" };
	const struct lysc_node *shelf = schema("/shelf:shelf");
	struct fields fields;

	assert_int_equal(fields_parse(&fields, yang, shelf, "book(year;loan/days);width", &fault),
			 0);
	assert_int_equal(fields.count, 3);
	assert_true(fields_name(&fields, schema("/shelf:shelf/book/loan/days")));
	assert_true(fields_below(&fields, schema("/shelf:shelf/book/loan")));
	assert_false(fields_name(&fields, schema("/shelf:shelf/book")));
	assert_false(fields_below(&fields, schema("/shelf:shelf/slot")));
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		if (!fields_parse(&fields, yang, shelf, bad[i], &fault))
			fail_msg("%s was taken", bad[i]);
}

static void test_random_urls_are_survived(UNUSED void **state)
{
	static const char *const pieces[] = { "/", "shelf:shelf", "/book", "=",	   ",",	    "%",
					      "a", "%2F",	  "(",	   ")",	   ";",	    "loan",
					      ":", "\xff",	  "/tag",  "book", "/lend", "&" };
	uint64_t seed = 1;
	unsigned taken = 0;

	for (int round = 0; round < 20000; round++) {
		char text[256] = "/shelf:shelf";
		const size_t start = strlen(text);
		struct fields fields;
		struct path path;

		for (uint64_t count = random_next(&seed) % 8; count; count--)
			snprintf(text + strlen(text), sizeof(text) - strlen(text), "%s",
				 pieces[random_next(&seed) % ARRAY_SIZE(pieces)]);
		taken += !path_parse(&path, yang, text, &fault) && path.length > 1;
		path_free(&path);
		fields_parse(&fields, yang, schema("/shelf:shelf"), text + start, &fault);
		assert_null(strchr(fault.message, '\xff'));
	}
	assert_in_range(taken, 100, 10000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_keys_are_split_before_they_are_decoded),
		cmocka_unit_test(test_good_paths),
		cmocka_unit_test(test_bad_paths_name_their_fault),
		cmocka_unit_test(test_query_values),
		cmocka_unit_test(test_bad_queries),
		cmocka_unit_test(test_fields),
		cmocka_unit_test(test_random_urls_are_survived),
	};

	yang = shelf_context();
	int failed = cmocka_run_group_tests(tests, NULL, NULL);

	ly_ctx_destroy(yang);
	return failed;
}
