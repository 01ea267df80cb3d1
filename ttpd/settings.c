#include "ttpd/settings.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/un.h>

#include "common/channel.h"
#include "common/util.h"
#include "ttpd/transport/report.h"

#define PREFIX_MIN 8

const char *const io_names[] = { "auto", "generic", "packet", NULL };

bool interface_name_valid(const char *name)
{
	return name[0] && strlen(name) < IFNAMSIZ && !strpbrk(name, "/: \t\r\n");
}

int ip_parse(struct ip_address *address, const char *text)
{
	*address = (struct ip_address){ .version = strchr(text, ':') ? 6 : 4 };
	return inet_pton(address->version == 6 ? AF_INET6 : AF_INET, text, address->bytes) == 1
		       ? 0
		       : -EINVAL;
}

static int outcome(const struct json_error *error)
{
	return json_failed(error) ? -EINVAL : 0;
}

static const char *after(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) ? NULL : text + strlen(prefix);
}

static void read_port_option(struct settings_port *port, const char *option,
			     struct json_error *error)
{
	const char *vlan = after(option, "vlan="), *rate = after(option, "rate-mbps=");
	static const char *const switches[] = { "off", "on", NULL };
	const char *pause = after(option, "pause=");

	if (vlan)
		port->vlan = (uint16_t)settings_number("a port's vlan", vlan, 1, VLAN_MAX, error);
	else if (rate)
		port->rate_mbps =
			settings_number("a port's rate-mbps", rate, 1, RATE_MBPS_MAX, error);
	else if (pause)
		port->pause = PAUSE_OFF + settings_choice("a port's pause", pause, switches, error);
	else
		json_fail(error,
			  "port %s has no option \"%s\"; use vlan=N, rate-mbps=N or pause=on|off, "
			  "and name each port by itself",
			  port->name, option);
}

int settings_add_port(struct settings *settings, const char *text, struct json_error *error)
{
	char copy[128], *rest = copy;

	if (settings->port_count == PORTS_MAX)
		return json_fail(error, "a node can have at most %d ports", PORTS_MAX);
	snprintf(copy, sizeof(copy), "%s", text);

	const char *name = strsep(&rest, ",");

	if (strlen(text) >= sizeof(copy) || !interface_name_valid(name))
		return json_fail(error, "\"%s\" cannot be an interface's name; see `ip link`",
				 name);
	for (unsigned i = 0; i < settings->port_count; i++)
		if (!strcmp(settings->ports[i].name, name))
			return json_fail(error, "port %s is named twice", name);

	struct settings_port *port = &settings->ports[settings->port_count++];

	memcpy(port->name, name, strlen(name) + 1);
	while (rest)
		read_port_option(port, strsep(&rest, ","), error);
	return outcome(error);
}

static int read_host(struct manager_address *manager, const char *host, struct json_error *error)
{
	bool bracketed = host[0] == '[';
	size_t length = strcspn(host + bracketed, bracketed ? "]" : ":/");
	const char *rest = host + bracketed + length;

	rest += bracketed && *rest;
	if (!length || (*rest && *rest != ':') || (bracketed && rest[-1] != ']'))
		return json_fail(error, "\"%s\" must have the form tls://HOST[:PORT]",
				 manager->text);
	memcpy(manager->place, host + bracketed, length);
	manager->port = MANAGER_NODES_PORT;
	if (*rest)
		manager->port = (uint16_t)settings_number("a manager's port", rest + 1, 1,
							  UINT16_MAX, error);
	return outcome(error);
}

int settings_add_manager(struct settings *settings, const char *text, struct json_error *error)
{
	const char *path = after(text, "unix:"), *host = after(text, "tls://");

	if (settings->manager_count == MANAGERS_MAX)
		return json_fail(error, "a node can dial at most %d managers", MANAGERS_MAX);

	struct manager_address *manager = &settings->managers[settings->manager_count++];

	if (strlen(text) >= sizeof(manager->text) ||
	    (path && strlen(path) >= sizeof(((struct sockaddr_un *)NULL)->sun_path)))
		return json_fail(error, "this manager's address is too long for a socket: %s",
				 text);
	snprintf(manager->text, sizeof(manager->text), "%s", text);
	if (host)
		return read_host(manager, host, error);
	if (!path || !path[0])
		return json_fail(error, "a manager is unix:PATH or tls://HOST[:PORT], not \"%s\"",
				 text);
	snprintf(manager->place, sizeof(manager->place), "%s", path);
	return 0;
}

int settings_set_address(struct settings *settings, const char *text, struct json_error *error)
{
	char copy[INET6_ADDRSTRLEN + 8], *length = copy;

	snprintf(copy, sizeof(copy), "%s", text);
	if (ip_parse(&settings->address, strsep(&length, "/")) || !length)
		return json_fail(error,
				 "--address must be like 10.42.0.1/16 or fd42::1/64, not \"%s\"",
				 text);

	uint32_t bits = 8 * (uint32_t)ip_size(&settings->address);
	uint32_t host_bits =
		bits - settings_number("the prefix length", length, PREFIX_MIN, bits - 1, error);
	uint8_t *low = settings->address.bytes + ip_size(&settings->address) - 3;

	settings->host_mask = (UINT32_C(1) << MIN(host_bits, 24)) - 1;

	uint32_t host = get24(low) & settings->host_mask;

	if (settings->id > settings->host_mask || (host && host != settings->id))
		return json_fail(
			error,
			"the host part of %s must be the node's id, %u: peers are found at "
			"the prefix plus their id",
			text, settings->id);
	put24(low, get24(low) | settings->id);
	return outcome(error);
}

/* The member is one string, or a list of them. */
static void read_each(struct settings *settings, struct json_object *file, const char *key,
		      int (*add)(struct settings *, const char *, struct json_error *),
		      struct json_error *error)
{
	const char *item;

	for (size_t i = 0; (item = settings_item(file, key, i, error)); i++)
		add(settings, item, error);
}

static void read_options(struct settings *settings, struct json_object *file,
			 struct json_error *error)
{
	static const char *const roles[] = { "endpoint", "switch", NULL };
	const char *role = json_get_string(file, "role", NAME_MAX, NULL, error);
	const char *io = json_get_string(file, "io", NAME_MAX, "auto", error);
	const char *level = json_get_string(file, "log-level", NAME_MAX, "info", error);
	const char *cpus = json_get_string(file, "cpus", NAME_MAX, NULL, error);

	settings->workers = (uint32_t)json_get_uint(file, "workers", 1, WORKERS_MAX, 1, error);
	if (cpus)
		cpus_parse(&settings->cpus, "\"cpus\"", cpus, error);
	settings->id = (uint32_t)json_get_uint(file, "id", 1, NODE_ID_MAX, 0, error);
	settings->role = role ? roles[settings_choice("\"role\"", role, roles, error)] : NULL;
	settings->connections =
		(uint32_t)json_get_uint(file, "connections", 2, CONNECTIONS_MAX, 0, error);
	settings->rate_mbps =
		(uint32_t)json_get_uint(file, "rate-mbps", 1, RATE_MBPS_MAX, 0, error);
	settings->two_way = json_get_bool(file, "two-way", false, error);
	settings->busy_poll = json_get_bool(file, "busy-poll", false, error);
	settings->no_huge_pages = !json_get_bool(file, "huge-pages", true, error);
	settings->xdp_forwarding = json_get_bool(file, "xdp-forwarding", false, error);
	settings->no_sandbox = !json_get_bool(file, "sandbox", true, error);
	snprintf(settings->user, sizeof(settings->user), "%s",
		 json_get_string(file, "user", sizeof(settings->user) - 1, "", error));
	quotas_read(&settings->quotas, file, error);
	settings->base_only = json_get_bool(file, "base-only", false, error);
	settings->io = settings_choice("\"io\"", io, io_names, error);
	settings->log_level = settings_choice("\"log-level\"", level, log_level_names, error);
}

static void check_keys(struct json_object *file, struct json_error *error)
{
	static const char *const keys[] = {
		"node",	     "manager",	  "state-dir", "tls",	     "slice",
		"ports",     "id",	  "role",      "io",	     "connections",
		"two-way",   "base-only", "busy-poll", "huge-pages", "xdp-forwarding",
		"rate-mbps", "log-level", "metrics",   "workers",    "cpus",
		"key-file",  "user",	  "sandbox",   "quotas",     "reserved-services",
		NULL,
	};

	if (json_object_object_get_ex(file, "ttp-fabric:fabric", NULL))
		json_fail(error,
			  "this is a fabric file, which is for fabricmgr --fabric; a node needs "
			  "only {\"version\": 1, \"node\": \"NAME\"}");
	settings_check_keys(file, keys, error);
}

static void check_whole(const struct settings *settings, struct json_error *error)
{
	if (settings->slice_file[0] && settings->manager_count)
		json_fail(error,
			  "a node runs from a \"slice\" file or from a \"manager\"; remove one");
	if (!settings->slice_file[0] && !settings->node[0])
		json_fail(error,
			  "\"node\" is missing: give the name that the fabric has for this host");
	for (unsigned i = 0; i < settings->manager_count; i++)
		if (settings->managers[i].port && !settings->tls_dir[0])
			json_fail(error,
				  "%s needs \"tls\": the directory that `ttpcli cert issue` wrote",
				  settings->managers[i].text);
	for (const char *at = settings->node; *at; at++)
		if (!isalnum((unsigned char)*at) && !strchr("._-", *at))
			json_fail(error,
				  "\"node\" may hold only letters, digits, '.', '_' and '-'");
}

int settings_read_file(struct settings *settings, const char *path, struct json_error *error)
{
	struct json_object *file = settings_load(path, error);

	if (!file)
		return -EINVAL;
	check_keys(file, error);
	snprintf(settings->node, sizeof(settings->node), "%s",
		 json_get_string(file, "node", NODE_NAME_MAX, "", error));
	read_each(settings, file, "manager", settings_add_manager, error);
	read_each(settings, file, "ports", settings_add_port, error);
	settings_path(settings->slice_file, file, "slice", path, error);
	settings_path(settings->state_dir, file, "state-dir", path, error);
	settings_path(settings->key_file, file, "key-file", path, error);
	settings_path(settings->tls_dir, file, "tls", path, error);
	snprintf(settings->metrics, sizeof(settings->metrics), "%s",
		 json_get_string(file, "metrics", LISTEN_TEXT_MAX - 1, "", error));
	read_options(settings, file, error);
	check_whole(settings, error);
	json_object_put(file);
	return outcome(error);
}
