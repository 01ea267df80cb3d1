/* `key`: the key file of nodes that have no manager. */
#include <errno.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/output.h"
#include "common/no_dumps.h"
#include "ttpd/crypto/key_file.h"

static uint32_t newest(const struct keyring *ring)
{
	return ring->secrets[ring->count - 1].id;
}

static unsigned steps_left(const struct keyring *ring)
{
	if (ring->send != newest(ring))
		return 2;
	return ring->count > 1 || !ring->strict;
}

static int add_secret(struct keyring *ring, uint32_t id)
{
	struct secret *secret = &ring->secrets[ring->count++];

	secret->id = id;
	if (getrandom(secret->bytes, SECRET_SIZE, 0) != SECRET_SIZE)
		return cli_error("the kernel gives no random bytes: %s", strerror(errno));
	return CLI_OK;
}

static int take_step(struct keyring *ring)
{
	unsigned left = steps_left(ring);

	if (!left)
		return add_secret(ring, newest(ring) % UINT32_MAX + 1);
	ring->send = newest(ring);
	if (left == 1) {
		ring->secrets[0] = ring->secrets[ring->count - 1];
		ring->count = 1;
		ring->strict = true;
	}
	return CLI_OK;
}

static int show(const struct cli *cli, const struct keyring *ring, const char *path)
{
	struct json_object *result = json_object_new_object();
	char ids[KEYRING_MAX * sizeof(", 4294967295")] = "", *at = ids;

	json_set_string(result, "file", path);
	if (ring->send)
		json_set_uint(result, "sends-with", ring->send);

	struct json_object *accepts = json_set_array(result, "accepts");

	for (unsigned i = 0; accepts && i < ring->count; i++) {
		json_object_array_add(accepts, json_object_new_uint64(ring->secrets[i].id));
		at += sprintf(at, "%s%u", i ? ", " : "", ring->secrets[i].id);
	}
	json_set_bool(result, "accepts-plain", !ring->strict);
	json_set_uint(result, "steps-left", steps_left(ring));
	if (cli->json)
		return cli_print_json(result);
	json_object_put(result);
	if (ring->send)
		cli_print("%s: sends under secret %u, and accepts %s%s", path, ring->send, ids,
			  ring->strict ? "" : " and plain text");
	else
		cli_print("%s: sends plain text, and also accepts secret %s", path, ids);
	if (steps_left(ring))
		cli_print("Once every node has reloaded this file, run `ttpcli key rotate` on it; "
			  "steps left: %u",
			  steps_left(ring));
	return CLI_OK;
}

/* A file that is replaced stays readable by the same daemon. */
static int save(const struct keyring *ring, const char *path, const struct stat *before)
{
	int err = key_file_write(ring, path);

	if (err)
		return cli_error("cannot write %s: %s", path, strerror(-err));
	if (before && (chown(path, before->st_uid, before->st_gid) ||
		       chmod(path, before->st_mode & ACCESSPERMS)))
		cli_warning("%s has lost its owner or mode: %s", path, strerror(errno));
	return CLI_OK;
}

static int load(struct keyring *ring, const char *path)
{
	struct json_error error = { 0 };

	forbid_dumps();
	return key_file_read(ring, path, &error) ? cli_error("%s: %s", path, error.text) : CLI_OK;
}

static int conclude(const struct cli *cli, struct keyring *ring, const char *path, int status)
{
	if (status == CLI_OK)
		status = show(cli, ring, path);
	explicit_bzero(ring, sizeof(*ring));
	return status;
}

static int key_new(struct cli *cli, UNUSED int argc, char **argv)
{
	bool strict = !cli_flag(cli, "from-plain");
	struct keyring ring = { .send = strict, .strict = strict };
	struct stat existing;

	if (!lstat(argv[0], &existing))
		return cli_error("%s exists; `ttpcli key rotate` changes a key without loss",
				 argv[0]);
	forbid_dumps();

	int status = add_secret(&ring, 1);

	return conclude(cli, &ring, argv[0], status ? status : save(&ring, argv[0], NULL));
}

static int key_rotate(struct cli *cli, UNUSED int argc, char **argv)
{
	struct keyring ring;
	struct stat before;
	int status = load(&ring, argv[0]);

	if (status == CLI_OK)
		status = take_step(&ring);
	if (status == CLI_OK)
		status = save(&ring, argv[0], stat(argv[0], &before) ? NULL : &before);
	return conclude(cli, &ring, argv[0], status);
}

static int key_show(struct cli *cli, UNUSED int argc, char **argv)
{
	struct keyring ring;

	return conclude(cli, &ring, argv[0], load(&ring, argv[0]));
}

static const struct command_option new_options[] = {
	{ "from-plain", NULL, "For nodes that run in plain text: begin a rotation away from it" },
	{ 0 },
};

static const struct command commands[] = {
	{ .words = "key new",
	  .args = "FILE",
	  .run = key_new,
	  .help = "Make a key file, for nodes with no manager",
	  .details = "Copy it to each node by a safe way, and start ttpd with --key-file FILE.\n"
		     "In a fabric with a manager, use `ttpcli pod encrypt` instead.",
	  .options = new_options,
	  .flags = COMMAND_JSON },
	{ .words = "key rotate",
	  .args = "FILE",
	  .run = key_rotate,
	  .help = "Take the next of three steps to a new secret",
	  .details = "The steps are: accept a new secret too; send with it; drop the old one.\n"
		     "After each, copy the file to every node and reload its ttpd (SIGHUP).\n"
		     "No message is lost as long as no node is two steps behind another.",
	  .flags = COMMAND_JSON },
	{ .words = "key show",
	  .args = "FILE",
	  .run = key_show,
	  .help = "Check a key file, and list the ids of its secrets",
	  .flags = COMMAND_JSON },
};
REGISTER_COMMANDS(commands)
