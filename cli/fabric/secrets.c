/* `pod encrypt`, `pod rekey` and `link rekey`. Secrets themselves never leave the manager this way.
 */
#include "cli/fabric/secrets.h"

#include <string.h>
#include <unistd.h>

#include "cli/fabric/names.h"
#include "cli/fabric/outcome.h"
#include "cli/parse.h"
#include "common/clock.h"

#define WAIT_DEFAULT (60 * SEC)
#define WAIT_MAX     (3600 * SEC)
#define POLL_US	     100000

const char *secrets_summary(struct json_object *keys)
{
	static const struct {
		uint64_t seconds;
		char letter;
	} units[] = { { 86400, 'd' }, { 3600, 'h' }, { 60, 'm' }, { 1, 's' } };
	static char text[96];
	uint64_t age = json_number(keys, "age-s");
	size_t unit = 0;

	if (!keys)
		return "off";
	while (unit + 1 < ARRAY_SIZE(units) && age < 2 * units[unit].seconds)
		unit++;
	snprintf(text, sizeof(text), "%s, key %s, %ju%c old", json_text(keys, "state", "?"),
		 json_text(keys, "generation", "?"), (uintmax_t)(age / units[unit].seconds),
		 units[unit].letter);
	return text;
}

/* `goal` is a generation, or 0 for off. The next change may have begun already. */
static bool has_arrived(struct json_object *keys, uint64_t goal)
{
	if (!goal)
		return !keys;
	return json_number(keys, "oldest-accepted") >= goal &&
	       (!strcmp(json_text(keys, "state", ""), "on") ||
		json_number(keys, "generation") > goal);
}

/* `*keys` is NULL for off. The manager has accepted the pod's name, so it needs no escaping. */
static int read_keys(struct client *client, const char *pod, struct json_object **keys)
{
	struct json_object *reply;
	char path[160];

	if (pod)
		snprintf(path, sizeof(path), CLIENT_STATE "/pod=%s?fields=name;encryption", pod);
	if (client_get(client, pod ? path : CLIENT_STATE "?fields=name;link-authentication",
		       &reply))
		return cli_error("%s", client->error);
	*keys = json_object_get(
		pod && json_length(reply)
			? member_of(json_object_array_get_idx(reply, 0), "encryption")
			: member_of(reply, "link-authentication"));
	json_object_put(reply);
	return CLI_OK;
}

static int print_keys(const struct cli *cli, const char *pod, struct json_object *keys)
{
	if (!cli->json) {
		cli_print("%s%s: %s", pod ? "encryption of pod " : "authentication of links",
			  pod ? pod : "", secrets_summary(keys));
		return CLI_OK;
	}

	struct json_object *shown = keys ? json_object_get(keys) : json_object_new_object();

	if (!keys)
		json_set_string(shown, "state", "off");
	if (!member_of(shown, "lagging"))
		json_set_array(shown, "lagging");
	return cli_print_json(shown);
}

static int judge(struct json_object *keys, uint64_t goal, bool waited)
{
	struct json_object *lagging = member_of(keys, "lagging");

	fflush(stdout);
	if (goal && !keys)
		return cli_error("somebody else has turned it off");
	if (!strcmp(json_text(keys, "state", ""), "on") && json_length(lagging))
		cli_warning("without the key until the manager reaches them: %s",
			    names_fold(lagging));
	if (has_arrived(keys, goal) || !waited)
		return CLI_OK;
	return cli_error("the change is not complete, and the manager goes on with it%s%s",
			 json_length(lagging) ? "; it waits for " : "",
			 json_length(lagging) ? names_fold(lagging) : "");
}

/* Takes the input. `pod` is NULL for the links. */
static int change_keys(struct cli *cli, const char *operation, const char *pod,
		       struct json_object *input)
{
	struct json_object *output = NULL, *keys = NULL;
	bool wanted = !member_of(input, "encrypt") || json_flag(input, "encrypt");
	uint64_t wait = WAIT_DEFAULT, goal = 0;
	struct client client;
	int status = cli_option_quantity(cli, "timeout", QUANTITY_DURATION, 0, WAIT_MAX, &wait);

	if (status || (status = manager_open(cli, &client))) {
		json_object_put(input);
		return status;
	}
	json_set_string(input, "pod", pod);
	if (client_invoke(&client, operation, input, &output))
		status = cli_error("%s", client.error);
	for (uint64_t deadline = clock_now() + wait; !status; usleep(POLL_US)) {
		json_object_put(keys);
		keys = NULL;
		status = read_keys(&client, pod, &keys);
		if (!goal && wanted)
			goal = MAX(json_number(keys, "generation"), 1);
		if (!keys || has_arrived(keys, goal) || clock_now() >= deadline)
			break;
	}
	if (!status && !(status = print_keys(cli, pod, keys)))
		status = judge(keys, goal, wait);
	json_object_put(keys);
	json_object_put(output);
	client_close(&client);
	return status;
}

static int pod_encrypt(struct cli *cli, UNUSED int argc, char **argv)
{
	static const char *const choices[] = { "off", "on", NULL };
	unsigned on;

	if (cli_choice(cli, "the second argument", argv[1], choices, &on))
		return CLI_USAGE;

	struct json_object *input = json_object_new_object();

	json_set_bool(input, "encrypt", on);
	json_set_uint(input, "timeout-ms", 0);
	return change_keys(cli, "pod-encrypt", argv[0], input);
}

static int pod_rekey(struct cli *cli, UNUSED int argc, char **argv)
{
	return change_keys(cli, "pod-rekey", argv[0], json_object_new_object());
}

static int link_rekey(struct cli *cli, UNUSED int argc, UNUSED char **argv)
{
	struct json_object *input = json_object_new_object();

	json_set_bool(input, "force", cli_flag(cli, "force"));
	return change_keys(cli, "link-rekey", NULL, input);
}

#define WAIT_OPTION                                                                            \
	{                                                                                      \
		"timeout", "S", "How long to wait until it is complete (60); 0 only starts it" \
	}
#define LEFT_BEHIND                                                                     \
	"A member that the manager cannot reach within \"rekey-grace-s\" (30) is cut\n" \
	"off until it can. Exits 1 if the change is not complete in time."

static const struct command_option pod_options[] = { WAIT_OPTION, { 0 } };

static const struct command_option link_options[] = {
	{ "force", NULL,
	  "After \"rekey-grace-s\", go on without nodes that lag; they lose their links" },
	WAIT_OPTION,
	{ 0 },
};

static const struct command commands[] = {
	{ .words = "pod encrypt",
	  .args = "POD on|off",
	  .run = pod_encrypt,
	  .help = "Turn a pod's encryption on or off, while its traffic runs",
	  .details = "Turning it off waits for every member. When it is turned on:\n" LEFT_BEHIND,
	  .options = pod_options,
	  .flags = MANAGER_COMMAND },
	{ .words = "pod rekey",
	  .args = "POD",
	  .run = pod_rekey,
	  .help = "Replace an encrypted pod's secret, while its traffic runs",
	  .details = LEFT_BEHIND,
	  .options = pod_options,
	  .flags = MANAGER_COMMAND },
	{ .words = "link rekey",
	  .run = link_rekey,
	  .help = "Replace the secret that authenticates all links",
	  .details = "No link goes down: the change waits for every managed node.\n"
		     "Exits 1 if it is not complete in time.",
	  .options = link_options,
	  .flags = MANAGER_COMMAND },
};
REGISTER_COMMANDS(commands)
