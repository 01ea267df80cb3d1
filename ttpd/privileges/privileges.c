#include "ttpd/privileges/privileges.h"

#include <cap-ng.h>
#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/rundir.h"
#include "common/tls.h"
#include "ttpd/privileges/filter.h"
#include "ttpd/privileges/writable.h"

#define HELD		       (CAPNG_EFFECTIVE | CAPNG_PERMITTED)
#define CAPABILITY(capability) (UINT64_C(1) << (capability))

static uid_t user;
static gid_t group;

static bool has(unsigned capability)
{
	return capng_have_capability(CAPNG_EFFECTIVE, capability) == 1;
}

/* CAP_IPC_LOCK is not checked, since a high enough lock limit does as well. */
static bool has_enough(const struct settings *settings)
{
	bool may_load = has(CAP_BPF) || has(CAP_SYS_ADMIN);

	return has(CAP_NET_RAW) && (settings->io == IO_PACKET || (has(CAP_NET_ADMIN) && may_load));
}

static int find_user(const char *name)
{
	const struct passwd *entry = name[0] ? getpwnam(name) : NULL;

	user = entry ? entry->pw_uid : geteuid();
	group = entry ? entry->pw_gid : getegid();
	if (name[0] && !entry) {
		log_error("there is no user \"%s\" to run as; make one with `useradd --system`",
			  name);
		return -ENOENT;
	}
	if (user != geteuid() && !(has(CAP_SETUID) && has(CAP_SETGID))) {
		log_error("only root can become the user %s; use sudo, or leave the user out",
			  name);
		return -EPERM;
	}
	return 0;
}

/* Whoever needs the directory reports it if it is missing. */
static void make_directory(const char *path, mode_t mode)
{
	if (path[0] && !mkdir(path, mode) && user != geteuid() && lchown(path, user, group))
		log_warning("cannot give %s to its user: %s", path, strerror(errno));
}

int privileges_prepare(const struct settings *settings)
{
	if (capng_get_caps_process() || !has_enough(settings)) {
		log_error("missing privileges: run ttpd as root (sudo), or with CAP_NET_ADMIN, "
			  "CAP_NET_RAW, CAP_BPF and CAP_IPC_LOCK");
		return -EPERM;
	}
	int err = find_user(settings->user);

	if (err)
		return err;
	make_directory(rundir(), 0755);
	if (settings->manager_count)
		make_directory(settings->state_dir, 0750);
	return 0;
}

static bool is_denied(const char *directory, const char *name, int access)
{
	char path[2 * PATH_MAX];

	if (!directory || !directory[0])
		return false;
	snprintf(path, sizeof(path), "%s%s%s", directory, name ? "/" : "", name ? name : "");
	if (!faccessat(AT_FDCWD, path, access, AT_EACCESS) || errno != EACCES)
		return false;
	log_warning("keeping CAP_DAC_OVERRIDE, since %s is closed to root without it; run ttpd as "
		    "its owner, with --user",
		    path);
	return true;
}

static bool needs_override(const struct settings *settings)
{
	static const char *const tls_files[] = { TLS_CA_FILE, TLS_CERTIFICATE_FILE, TLS_KEY_FILE,
						 TLS_REVOKED_FILE };
	char program[PATH_MAX] = "";

	for (size_t i = 0; i < ARRAY_SIZE(tls_files); i++)
		if (is_denied(settings->tls_dir, tls_files[i], R_OK))
			return true;
	for (unsigned i = 0; i < settings->manager_count; i++)
		if (!settings->managers[i].port &&
		    is_denied(settings->managers[i].place, NULL, W_OK))
			return true;
	return is_denied(rundir(), NULL, W_OK | X_OK) ||
	       is_denied(settings->state_dir, NULL, R_OK | W_OK | X_OK) ||
	       is_denied(settings->file, NULL, R_OK) ||
	       is_denied(settings->slice_file, NULL, R_OK) ||
	       is_denied(settings->key_file, NULL, R_OK) ||
	       (readlink("/proc/self/exe", program, sizeof(program) - 1) > 0 &&
		is_denied(program, NULL, F_OK));
}

/* `sudo ttpd` must go on working with files in somebody's home, or with those of the service. */
static bool root_needs_override(const struct settings *settings)
{
	if (user || !has(CAP_DAC_OVERRIDE))
		return false;
	capng_updatev(CAPNG_DROP, CAPNG_EFFECTIVE, CAP_DAC_OVERRIDE, CAP_DAC_READ_SEARCH, -1);
	return !capng_apply(CAPNG_SELECT_CAPS) && needs_override(settings);
}

static uint64_t capabilities_to_keep(const struct settings *settings)
{
	uint64_t wanted = CAPABILITY(CAP_NET_RAW) | CAPABILITY(CAP_NET_ADMIN), kept = 0;

	/* Before Linux 5.8, and in some containers, only CAP_SYS_ADMIN loads a program. */
	if (settings->io != IO_PACKET)
		wanted |= CAPABILITY(CAP_IPC_LOCK) |
			  CAPABILITY(has(CAP_BPF) ? CAP_BPF : CAP_SYS_ADMIN);
	if (settings->metrics[0])
		wanted |= CAPABILITY(CAP_NET_BIND_SERVICE);
	for_each_bit(capability, wanted)
		kept |= has((unsigned)capability) ? CAPABILITY(capability) : 0;
	return kept | (root_needs_override(settings) ? CAPABILITY(CAP_DAC_OVERRIDE) : 0);
}

/* The bounding set limits only what exec() can gain, so it can be emptied. */
static int keep_only(uint64_t kept)
{
	bool may_unbound = has(CAP_SETPCAP);

	capng_clear(CAPNG_SELECT_BOTH);
	if (may_unbound) {
		capng_update(CAPNG_ADD, HELD, CAP_SETPCAP);
		if (capng_apply(CAPNG_SELECT_BOUNDS))
			return -1;
		capng_clear(CAPNG_SELECT_CAPS);
	}
	for_each_bit(capability, kept)
		capng_update(CAPNG_ADD, HELD, (unsigned)capability);
	if (user != geteuid())
		return capng_change_id((int)user, (int)group, CAPNG_INIT_SUPP_GRP);
	return capng_apply(CAPNG_SELECT_CAPS);
}

static void confine_writing(const struct settings *settings)
{
	const char *directories[] = { rundir(), settings->state_dir };
	int err = writable_only(directories, ARRAY_SIZE(directories));

	/* Any other user is confined by the files' modes. */
	if (err && !user)
		log_warning("this kernel has no Landlock (%s), so ttpd can still write root's "
			    "files; give it a user of its own with --user",
			    strerror(-err));
}

int privileges_drop(const struct settings *settings)
{
	/* A change of user sets dumpability anew, and the memory holds secrets and others' data. */
	if (keep_only(capabilities_to_keep(settings)) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_DUMPABLE, 0)) {
		log_error("cannot drop privileges: %s; whatever confines ttpd must allow capset() "
			  "and prctl()",
			  strerror(errno));
		return -EPERM;
	}
	if (!settings->no_sandbox)
		confine_writing(settings);
	return 0;
}

int privileges_settle(const struct settings *settings)
{
	capng_get_caps_process();
	if (has(CAP_NET_BIND_SERVICE)) {
		capng_update(CAPNG_DROP, HELD, CAP_NET_BIND_SERVICE);
		capng_apply(CAPNG_SELECT_CAPS);
	}
	int err = settings->no_sandbox ? 0 : filter_install();

	if (err)
		log_error("cannot filter system calls: %s; if this system has no seccomp, use "
			  "--no-sandbox",
			  strerror(-err));
	return err;
}
