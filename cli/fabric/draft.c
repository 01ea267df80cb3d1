#include "cli/fabric/draft.h"

#include <stdlib.h>

#include "model/model.h"

struct json_object *draft_add(struct json_object *draft, const char *list, const char *name)
{
	struct json_object *entries = member_of(draft, list);
	struct json_object *entry =
		json_append_object(entries ? entries : json_set_array(draft, list));

	json_set_string(entry, "name", name);
	return entry;
}

void draft_plug(struct json_object *link, const char *end, const char *node, const char *port)
{
	struct json_object *plug = json_set_object(link, end);

	json_set_string(plug, "node", node);
	json_set_string(plug, "port", port);
}

static const char *one_line(struct json_object *value)
{
	return json_object_to_json_string_ext(value, JSON_C_TO_STRING_SPACED |
							     JSON_C_TO_STRING_NOSLASHESCAPE);
}

static void lay_out(FILE *out, struct json_object *draft)
{
	const char *separator = "";

	fputs("{\"" CLIENT_CONFIG "\": {", out);
	json_object_object_foreach(draft, name, value) {
		bool list = json_object_is_type(value, json_type_array);

		if (list && !json_length(value))
			continue;
		fprintf(out, "%s\n  \"%s\": %s", separator, name, list ? "[" : one_line(value));
		for (size_t i = 0; i < json_length(value); i++)
			fprintf(out, "%s\n    %s", i ? "," : "",
				one_line(json_object_array_get_idx(value, i)));
		fputs(list ? "\n  ]" : "", out);
		separator = ",";
	}
	fputs("\n}}\n", out);
}

static int check_and_write(const struct cli *cli, const char *text)
{
	struct fabric_error error = { 0 };
	char message[FABRIC_ERROR_TEXT_MAX];
	struct fabric *fabric;

	if (fabric_parse(text, &fabric, &error)) {
		error.line = 0;
		return cli_error("that is no valid fabric: %s",
				 fabric_error_text(&error, NULL, message));
	}
	config_warn(fabric, NULL);
	fabric_free(fabric);
	return config_write(cli, text, 0644);
}

int draft_write(const struct cli *cli, struct json_object *draft)
{
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (out)
		lay_out(out, draft);
	int status = out && !fclose(out) ? check_and_write(cli, text) : cli_error("out of memory");

	json_object_put(draft);
	free(text);
	return status;
}
