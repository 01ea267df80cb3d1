#include "ttpd/crypto/node_keys.h"

#include <errno.h>

#include "ttpd/crypto/key_file.h"
#include "ttpd/crypto/vault.h"

static int read_file(struct keyring *ring, const struct settings *settings,
		     struct json_error *error)
{
	struct json_error fault = { 0 };

	if (settings->manager_count)
		return json_fail(error, "a key file is for a node with no manager; remove it, and "
					"run `ttpcli pod encrypt POD on`");
	if (settings->base_only)
		return json_fail(error,
				 "base TTP cannot be encrypted; drop base-only or the key file");

	int err = key_file_read(ring, settings->key_file, &fault);

	return err ? json_fail(error, "key file %s: %s%s", settings->key_file, fault.text,
			       err == -EACCES ? "; chown it to the user that ttpd runs as" : "")
		   : 0;
}

bool node_keys_check(const struct settings *settings)
{
	struct json_error error = { 0 };
	struct keyring ring;

	if (settings->key_file[0] && read_file(&ring, settings, &error))
		log_error("%s", error.text);
	explicit_bzero(&ring, sizeof(ring));
	return !json_failed(&error);
}

int node_keys_complete(struct tables *tables, const struct daemon *daemon, struct json_error *error)
{
	const struct settings *settings = daemon->settings;
	struct keyring *ring = &tables->pod_keys;
	bool demanded = ring->strict;

	if (settings->key_file[0] && !tables->is_switch) {
		/* The file is read at the start and on a reload, and not for each change of ports.
		 */
		if (daemon->tables->pod_keys.count && !daemon->rereads_keys)
			*ring = daemon->tables->pod_keys;
		else if (read_file(ring, settings, error))
			return -EINVAL;
	}
	if (demanded && settings->slice_file[0] && !(ring->strict && ring->count))
		return json_fail(error,
				 "pod %s is encrypted, and a slice holds no secret; give each "
				 "of its nodes the same --key-file, from `ttpcli key new`",
				 tables->pod);
	if (ring->count && !cipher_available())
		return json_fail(error, "OpenSSL offers no AES-256-GCM or HKDF; check openssl.cnf");
	return 0;
}

void node_keys_reload(struct daemon *daemon, const struct settings *fresh)
{
	struct settings *running = daemon->settings;
	struct json_error error = { 0 };
	char old[PATH_MAX];

	/* Going back to plain text takes a restart, or a file that says so. */
	if (!fresh->key_file[0])
		return;
	memcpy(old, running->key_file, PATH_MAX);
	memcpy(running->key_file, fresh->key_file, PATH_MAX);
	daemon->rereads_keys = true;
	if (daemon_apply(daemon, daemon->slice, &error)) {
		log_error("%s; the old keys stay", error.text);
		memcpy(running->key_file, old, PATH_MAX);
	}
	daemon->rereads_keys = false;
}

static const char *state_of(const struct keyring *ring)
{
	if (ring->strict)
		return ring->send ? "on" : "no-key";
	return ring->count ? "changing" : "off";
}

void node_keys_log_change(const struct tables *old, const struct tables *new)
{
	const struct keyring *before = &old->pod_keys, *now = &new->pod_keys;

	if (before->send == now->send && before->strict == now->strict)
		return;
	if (now->send)
		log_info("sending under secret %u, and %s plain text", now->send,
			 now->strict ? "refusing" : "also accepting");
	else if (now->strict)
		log_warning(
			"the pod is encrypted, and this node has no secret, so it passes nothing");
	else
		log_info("sending plain text");
}

void node_keys_report(struct json_object *stats, const struct tables *tables)
{
	const struct keyring *ring = &tables->pod_keys;
	struct json_object *row = json_set_object(stats, "encryption");

	json_set_string(row, "state", state_of(ring));
	if (ring->send)
		json_set_uint(row, "sends-with", ring->send);

	struct json_object *ids = json_set_array(row, "accepts");

	for (unsigned i = 0; ids && i < ring->count; i++)
		json_object_array_add(ids, json_object_new_uint64(ring->secrets[i].id));
	json_set_bool(row, "accepts-plain", !ring->strict);
}
