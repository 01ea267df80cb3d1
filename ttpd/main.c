#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/groups.h"
#include "common/huge.h"
#include "common/no_dumps.h"
#include "common/service.h"
#include "common/streams.h"
#include "ttpd/control.h"
#include "ttpd/privileges/privileges.h"
#include "ttpd/usage.h"

static void log_missing_interface(const char *name)
{
	struct if_nameindex *all = if_nameindex();
	char list[256] = "";

	for (const struct if_nameindex *one = all; one && one->if_name; one++) {
		size_t used = strlen(list);

		if (strcmp(one->if_name, "lo") != 0)
			snprintf(list + used, sizeof(list) - used, "%s%s", used ? ", " : "",
				 one->if_name);
	}
	log_error("port %s: no such interface; `ip link` lists those of this host: %s", name,
		  list[0] ? list : "none");
	if (all)
		if_freenameindex(all);
}

/* A managed node waits for an interface that appears late; on a command line it is a typo. */
static bool has_interfaces(const struct settings *settings)
{
	for (unsigned i = 0; settings->standalone && i < settings->port_count; i++) {
		if (!if_nametoindex(settings->ports[i].name)) {
			log_missing_interface(settings->ports[i].name);
			return false;
		}
	}
	return true;
}

/* Each queue of each port, and each application, takes descriptors. */
static void raise_file_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

int main(int argc, char **argv)
{
	static struct settings settings;

	service_begin();

	int status = settings_from_arguments(&settings, argc, argv);

	if (status >= 0)
		return status;
	streams_hold_closed();
	if (!settings.standalone || settings.key_file[0])
		forbid_dumps();
	log_set_level(settings.log_level);
	signal(SIGPIPE, SIG_IGN);
	raise_file_limit();
	if (settings.no_huge_pages)
		huge_forbid();
	if (!has_interfaces(&settings) || privileges_prepare(&settings) || groups_load() ||
	    control_claim() || privileges_drop(&settings))
		return EXIT_FAILURE;
	usage_configure(&settings);
	return daemon_run(&settings);
}
