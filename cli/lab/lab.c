#include "cli/lab/lab.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/output.h"
#include "common/rundir.h"

/* Resolves as much of a path as exists, so that it reads the same before and after mkdir. */
static bool make_absolute(const char *path, char absolute[PATH_MAX])
{
	char parent[PATH_MAX];
	size_t length = strlen(path);

	if (realpath(path, absolute))
		return true;
	if (errno != ENOENT || length >= sizeof(parent))
		return false;
	memcpy(parent, path, length + 1);
	while (length > 1 && parent[length - 1] == '/')
		parent[--length] = '\0';
	char *slash = strrchr(parent, '/');

	if (slash)
		*slash = '\0';
	else if (strcmp(parent, ".") == 0)
		return false;
	if (!make_absolute(!slash ? "." : *parent ? parent : "/", absolute))
		return false;
	length = strcmp(absolute, "/") == 0 ? 0 : strlen(absolute);
	snprintf(absolute + length, PATH_MAX - length, "/%.255s", slash ? slash + 1 : parent);
	return true;
}

int lab_locate(struct lab *lab)
{
	char path[PATH_MAX], root[PATH_MAX];

	*lab = (struct lab){ .lock = -1 };
	snprintf(path, sizeof(path), "%s/../" LAB_PLAN_FILE, rundir());
	bool inside_node = access(path, F_OK) == 0;

	snprintf(path, sizeof(path), "%s%s", rundir(), inside_node ? "/../.." : "");
	if (!make_absolute(path, root))
		return cli_error("cannot use %s: %s; check TTP_RUNDIR", path, strerror(errno));
	if (strlen(root) >= sizeof(lab->root))
		return cli_error("'%s' is too long a path for sockets; shorten TTP_RUNDIR", root);
	memcpy(lab->root, root, strlen(root) + 1);
	return CLI_OK;
}

int lab_lock(struct lab *lab)
{
	lab->lock = open(lab->root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (lab->lock < 0 && errno == ENOENT)
		return CLI_OK;
	if (lab->lock < 0 || flock(lab->lock, LOCK_EX))
		return cli_error("cannot lock %s: %s; check TTP_RUNDIR", lab->root,
				 strerror(errno));
	return CLI_OK;
}

void lab_close(struct lab *lab)
{
	if (lab->lock >= 0)
		close(lab->lock);
	free(lab->nodes);
	free(lab->links);
}

struct lab_text lab_path(const struct lab *lab, const char *daemon, const char *file)
{
	struct lab_text path;

	snprintf(path.text, sizeof(path.text), "%s/lab%s%s%s%s", lab->root, daemon ? "/" : "",
		 daemon ? daemon : "", file ? "/" : "", file ? file : "");
	return path;
}

struct lab_text lab_namespace(const struct lab *lab, const struct lab_node *node)
{
	struct lab_text name;

	/* No node's name holds a plus. */
	snprintf(name.text, sizeof(name.text), "%s-%s", lab->name, node ? node->name : "+cables");
	return name;
}

/* Not durably: a lab does not outlive the machine. */
int lab_write_file(const char *path, const char *text)
{
	FILE *file = fopen(path, "we");
	bool written = file && fprintf(file, "%s\n", text) >= 0;

	if ((file && fclose(file)) || !written)
		return cli_error("cannot write %s: %s", path, strerror(errno));
	return CLI_OK;
}

bool lab_socket_answers(const struct lab *lab, const char *name)
{
	struct sockaddr_un address;
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd < 0)
		return false;
	bool answers =
		rundir_address(&address, lab->root, name) == 0 &&
		(connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0 || errno == EAGAIN);

	close(fd);
	return answers;
}
