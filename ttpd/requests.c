#include "ttpd/requests.h"

#include "ttpd/health/link_tests.h"
#include "ttpd/health/repairs.h"
#include "ttpd/pod_reset.h"

static void reset_ports(struct daemon *daemon, struct json_object *params,
			struct json_object *result UNUSED, struct json_error *error)
{
	repairs_reset_ports(daemon, params, error);
}

static void reset_pod(struct daemon *daemon, struct json_object *params,
		      struct json_object *result UNUSED, struct json_error *error)
{
	const char *pod = json_need_string(params, "pod", NODE_NAME_MAX, error);

	if (!json_failed(error))
		pod_reset(daemon, pod);
}

static const struct method {
	const char *name;
	void (*run)(struct daemon *daemon, struct json_object *params, struct json_object *result,
		    struct json_error *error);
} methods[] = {
	{ "port-reset", reset_ports },	  { "pod-reset", reset_pod },
	{ "test-open", link_tests_open }, { "test-send", link_tests_send },
	{ "test-read", link_tests_read }, { "test-close", link_tests_close },
};

static void run(struct daemon *daemon, const struct method *method, struct channel *channel,
		struct json_object *request)
{
	struct json_error error = { 0 };
	struct json_object *reply = channel_message("reply");
	struct json_object *params = json_need(request, "params", json_type_object, &error);

	json_set_uint(reply, "id", json_need_uint(request, "id", 0, UINT64_MAX, &error));
	if (!json_failed(&error))
		method->run(daemon, params, json_set_object(reply, "result"), &error);
	if (reply && json_failed(&error)) {
		json_object_object_del(reply, "result");
		json_set_string(reply, "error", error.text);
	}
	channel_send(channel, reply);
}

void requests_answer(struct daemon *daemon, struct channel *channel, struct json_object *request)
{
	const char *name = json_object_get_string(json_object_object_get(request, "method"));

	for (size_t i = 0; name && i < ARRAY_SIZE(methods); i++) {
		if (!strcmp(name, methods[i].name)) {
			run(daemon, &methods[i], channel, request);
			return;
		}
	}
	channel_answer(channel, request);
}
