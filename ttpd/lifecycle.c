#include "ttpd/lifecycle.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/rundir.h"
#include "common/service.h"
#include "ttpd/crypto/node_keys.h"
#include "ttpd/manager_link.h"
#include "ttpd/stored.h"
#include "ttpd/usage.h"

#define COPY(to, from, member) memcpy(&(to)->member, &(from)->member, sizeof((to)->member))
#define DIFFER(a, b, member)   (memcmp(&(a)->member, &(b)->member, sizeof((a)->member)) != 0)

/* A worker that is stuck holds this thread up too, and the watchdog's next beat never comes. */
static void probe_workers(void *context)
{
	workers_probe(&((struct daemon *)context)->workers);
}

int lifecycle_start(struct daemon *daemon)
{
	int err = watchdog_start(&daemon->watchdog, daemon->events, probe_workers, daemon);

	if (!err)
		service_ready();
	return err;
}

void lifecycle_stop(struct daemon *daemon)
{
	watchdog_stop(daemon->watchdog);
}

/* The caller frees them. NULL once it has logged why. */
static struct settings *read_settings(const struct settings *running)
{
	struct settings *fresh = calloc(1, sizeof(*fresh));

	if (fresh && settings_from_arguments(fresh, running->argc, running->argv) < 0)
		return fresh;
	free(fresh);
	return NULL;
}

static void take_port_settings(struct daemon *daemon, const struct settings *fresh)
{
	struct settings *running = daemon->settings, old = *running;
	struct json_error error = { 0 };

	if (!DIFFER(running, fresh, ports) && !DIFFER(running, fresh, rate_mbps))
		return;
	COPY(running, fresh, port_count);
	COPY(running, fresh, ports);
	COPY(running, fresh, rate_mbps);
	if (daemon_apply(daemon, daemon->slice, &error)) {
		log_error("%s; the old ports stay", error.text);
		*running = old;
	}
}

static void take_manager_settings(struct daemon *daemon, const struct settings *fresh)
{
	struct settings *running = daemon->settings, old = *running;
	struct manager_link *link;

	if (!daemon->manager || !fresh->manager_count ||
	    (!DIFFER(running, fresh, managers) && !DIFFER(running, fresh, tls_dir)))
		return;
	COPY(running, fresh, manager_count);
	COPY(running, fresh, managers);
	COPY(running, fresh, tls_dir);
	if (manager_link_start(&link, daemon)) {
		log_error("the old manager stays");
		*running = old;
		return;
	}
	manager_link_stop(daemon->manager);
	daemon->manager = link;
}

static void reload_settings(struct daemon *daemon)
{
	struct settings *fresh = read_settings(daemon->settings);

	if (!fresh) {
		log_error("the old settings stay");
		return;
	}
	daemon->settings->log_level = fresh->log_level;
	log_set_level(fresh->log_level);
	COPY(daemon->settings, fresh, quotas);
	usage_configure(daemon->settings);
	take_port_settings(daemon, fresh);
	take_manager_settings(daemon, fresh);
	node_keys_reload(daemon, fresh);
	/* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): both began as zeros */
	daemon->settings_outdated = memcmp(daemon->settings, fresh, sizeof(*fresh)) != 0;
	free(fresh);
}

void lifecycle_reload(struct daemon *daemon)
{
	const char *file = daemon->settings->slice_file;
	struct json_error error = { 0 };

	service_reloading();
	reload_settings(daemon);
	if (file[0] && stored_apply_file(daemon, file, &error))
		log_error("%s: %s; the old slice stays", file, error.text);
	else
		log_info("reloaded %s", file[0] ? file : "the settings");

	const char *pending = lifecycle_pending_restart(daemon);

	if (pending)
		log_warning("a restart is pending: %s", pending);
	if (daemon->manager)
		manager_link_report_restart(daemon->manager);
	service_show_pending_restart(pending);
	/* A signal may come while the ports are still being opened. */
	if (daemon->control)
		service_ready();
}

const char *lifecycle_pending_restart(const struct daemon *daemon)
{
	if (service_is_outdated())
		return "a new ttpd is installed";
	return daemon->settings_outdated ? "its settings have changed" : NULL;
}

static void count_applications(struct datapath *datapath, void *argument)
{
	unsigned *count = argument;

	if (datapath->endpoint)
		*count = MAX(*count, endpoint_users(datapath->endpoint));
}

struct json_object *lifecycle_restart(struct daemon *daemon, struct json_error *error)
{
	unsigned applications = 0;

	workers_call(&daemon->workers, count_applications, &applications);
	if (!service_is_supervised())
		json_fail(error,
			  "systemd did not start this ttpd, so nothing would start the next");
	if (applications)
		json_fail(error, "%u application%s attached; try again when the node is idle",
			  applications, applications == 1 ? " is" : "s are");
	if (daemon->tables->is_switch)
		json_fail(error, "this node is a switch, and carries others' traffic; when they "
				 "can do without it, run `systemctl restart ttpd`");
	if (json_failed(error))
		return NULL;

	struct settings *next = read_settings(daemon->settings);

	if (!next || !node_keys_check(next)) {
		free(next);
		json_fail(error, "it would not start again with its present settings; see its log");
		return NULL;
	}
	free(next);
	log_info("restarting, with no application attached");
	daemon->restarting = true;
	raise(SIGTERM);
	return json_object_new_object();
}

void lifecycle_mark_restart(bool under_way)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/" TTPD_RESTARTING, rundir());
	unlink(path);
	if (under_way)
		mknod(path, S_IFREG | 0600, 0);
}
