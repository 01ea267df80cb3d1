/* `lab down`: removes what is the lab's, in whatever state it was left, and nothing else. */
#include <dirent.h>
#include <ftw.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/lab/lab.h"
#include "cli/lab/netns.h"
#include "cli/lab/process.h"
#include "cli/output.h"
#include "common/rundir.h"

struct doomed {
	size_t count;
	struct doomed_namespace {
		char path[sizeof(NETNS_DIRECTORY) + NAME_MAX + 1];
		struct stat identity;
	} namespaces[LAB_NODES_MAX + 1];
};

static bool is_planned(const struct lab *lab, const char *namespace)
{
	for (size_t i = 0; i < lab->node_count; i++)
		if (strcmp(lab_namespace(lab, &lab->nodes[i]).text, namespace) == 0)
			return true;
	return *lab->name && strcmp(lab_namespace(lab, NULL).text, namespace) == 0;
}

static bool is_ours(const struct lab *lab, const char *namespace)
{
	bool planned = is_planned(lab, namespace);
	char owner[NETNS_OWNER_MAX];

	if (*lab->name && !planned)
		return false;
	netns_owner(namespace, owner);
	/* A crash can come between making a namespace and marking it. */
	return *owner ? strcmp(owner, lab->root) == 0 : planned;
}

static void find_namespaces(const struct lab *lab, struct doomed *doomed)
{
	DIR *directory = opendir(NETNS_DIRECTORY);

	if (!directory)
		return;
	for (const struct dirent *entry;
	     doomed->count < ARRAY_SIZE(doomed->namespaces) && (entry = readdir(directory));) {
		struct doomed_namespace *next = &doomed->namespaces[doomed->count];

		snprintf(next->path, sizeof(next->path), NETNS_DIRECTORY "/%s", entry->d_name);
		if (is_ours(lab, entry->d_name) && stat(next->path, &next->identity) == 0)
			doomed->count++;
	}
	closedir(directory);
}

static bool runs_in_namespaces(pid_t pid, const void *context)
{
	const struct doomed *doomed = context;
	struct stat home;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/ns/net", pid);
	if (stat(path, &home))
		return false;
	for (size_t i = 0; i < doomed->count; i++)
		if (doomed->namespaces[i].identity.st_dev == home.st_dev &&
		    doomed->namespaces[i].identity.st_ino == home.st_ino)
			return true;
	return false;
}

static int remove_namespaces(const struct lab *lab)
{
	struct doomed doomed = { 0 };

	find_namespaces(lab, &doomed);
	int err = process_kill_all(runs_in_namespaces, &doomed);

	if (err)
		return cli_error("cannot end the lab's processes: %s", strerror(-err));
	for (size_t i = 0; i < doomed.count; i++) {
		const char *path = doomed.namespaces[i].path;

		/* It may never have been mounted. */
		umount2(path, MNT_DETACH);
		if (unlink(path) && errno != ENOENT)
			return cli_error("cannot remove %s: %s", path, strerror(errno));
	}
	return CLI_OK;
}

/* Spares the plan and its directory: they go last, so that a `down` that is cut short can resume.
 */
static int remove_entry(const char *path, UNUSED const struct stat *info, UNUSED int type,
			struct FTW *where)
{
	if (where->level == 0 ||
	    (where->level == 1 && strcmp(path + where->base, LAB_PLAN_FILE) == 0))
		return 0;
	return remove(path) ? cli_error("cannot remove %s: %s", path, strerror(errno)) : 0;
}

static void remove_dead_socket(const struct lab *lab, const char *name)
{
	struct sockaddr_un address;

	if (!lab_socket_answers(lab, name) && rundir_address(&address, lab->root, name) == 0)
		unlink(address.sun_path);
}

static int remove_files(const struct lab *lab)
{
	struct lab_text directory = lab_path(lab, NULL, NULL);

	if (lab_exists(lab)) {
		remove_dead_socket(lab, FABRICMGR_SOCKET);
		remove_dead_socket(lab, LAB_NODES_SOCKET);
		int result =
			nftw(directory.text, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);

		if (result > 0)
			return CLI_FAILED;
		if (result || unlink(lab_path(lab, NULL, LAB_PLAN_FILE).text))
			return cli_error("cannot empty %s: %s", directory.text, strerror(errno));
	}
	/* Either stays if it holds something that is not the lab's. */
	rmdir(directory.text);
	if (lab->made_root)
		rmdir(lab->root);
	return CLI_OK;
}

int lab_down(struct lab *lab)
{
	if (lab_daemons_kill_all(lab) || remove_namespaces(lab))
		return CLI_FAILED;
	return remove_files(lab);
}
