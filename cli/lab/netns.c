#include "cli/lab/netns.h"

#include <errno.h>
#include <fcntl.h>
#include <libmnl/libmnl.h>
#include <limits.h>
#include <linux/rtnetlink.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/output.h"

#define LOOPBACK_IFINDEX 1
#define TOOL_OUTPUT_MAX	 ((size_t)MIB)
#define TOOL_NOT_FOUND	 127

static int open_namespace(const char *name)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), NETNS_DIRECTORY "/%s", name);
	return open(path, O_RDONLY | O_CLOEXEC);
}

bool netns_exists(const char *name)
{
	int fd = open_namespace(name);

	if (fd >= 0)
		close(fd);
	return fd >= 0 || errno != ENOENT;
}

static int join(const char *name)
{
	int fd = open_namespace(name);

	if (fd < 0)
		return -errno;
	int err = setns(fd, CLONE_NEWNET) ? -errno : 0;

	close(fd);
	return err;
}

int netns_call(const char *name, int (*function)(void *context), void *context)
{
	int home = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);

	if (home < 0)
		return -errno;
	int result = join(name);

	if (result == 0) {
		result = function(context);
		/* Going on in the wrong namespace could change interfaces that are not meant. */
		if (setns(home, CLONE_NEWNET))
			abort();
	}
	close(home);
	return result;
}

int netns_enter(const char *name)
{
	int err = join(name);

	if (err)
		return err;
	if (unshare(CLONE_NEWNS) || mount("", "/", NULL, MS_SLAVE | MS_REC, NULL))
		return -errno;
	/* sysfs shows the interfaces of the namespace that mounted it. */
	umount2("/sys", MNT_DETACH);
	if (mount(name, "/sys", "sysfs", 0, NULL) && mount(name, "/sys", "sysfs", MS_RDONLY, NULL))
		return -errno;
	return 0;
}

struct alias_request {
	const char *set; /* NULL to read it */
	char *got;
};

static int read_alias(const struct nlmsghdr *message, void *context)
{
	struct alias_request *request = context;
	const struct nlattr *attribute;

	mnl_attr_for_each(attribute, message, sizeof(struct ifinfomsg))
		if (mnl_attr_get_type(attribute) == IFLA_IFALIAS)
			snprintf(request->got, NETNS_OWNER_MAX, "%s", mnl_attr_get_str(attribute));
	return MNL_CB_STOP;
}

static int exchange_alias(void *context)
{
	struct alias_request *request = context;
	_Alignas(struct nlmsghdr) char buffer[8 * KIB] = { 0 };
	struct nlmsghdr *message = mnl_nlmsg_put_header(buffer);
	struct ifinfomsg *link = mnl_nlmsg_put_extra_header(message, sizeof(*link));
	struct mnl_socket *socket = mnl_socket_open(NETLINK_ROUTE);

	if (!socket)
		return -errno;
	message->nlmsg_type = request->set ? RTM_SETLINK : RTM_GETLINK;
	message->nlmsg_flags = NLM_F_REQUEST | (request->set ? NLM_F_ACK : 0);
	link->ifi_index = LOOPBACK_IFINDEX;
	if (request->set)
		mnl_attr_put_str(message, IFLA_IFALIAS, request->set);

	ssize_t length = mnl_socket_sendto(socket, message, message->nlmsg_len);

	if (length >= 0)
		length = mnl_socket_recvfrom(socket, buffer, sizeof(buffer));
	if (length >= 0)
		length = mnl_cb_run(buffer, (size_t)length, 0, 0, read_alias, request);
	int err = length < 0 ? -errno : 0;

	mnl_socket_close(socket);
	return err;
}

int netns_set_owner(const char *name, const char *owner)
{
	return netns_call(name, exchange_alias, &(struct alias_request){ .set = owner });
}

int netns_owner(const char *name, char owner[NETNS_OWNER_MAX])
{
	owner[0] = '\0';
	return netns_call(name, exchange_alias, &(struct alias_request){ .got = owner });
}

static const struct tool {
	const char *argv[4];
	const char *package;
} tools[] = {
	[SCRIPT_IP] = { { "ip", "-batch", "-" }, "iproute2" },
	[SCRIPT_TC] = { { "tc", "-batch", "-" }, "iproute2" },
	[SCRIPT_BRIDGE] = { { "bridge", "-batch", "-" }, "iproute2" },
	[SCRIPT_NFT] = { { "nft", "-f", "-" }, "nftables" },
};

struct script script_new(enum script_tool tool)
{
	int fd = memfd_create("script", MFD_CLOEXEC);

	return (struct script){ tool, fd < 0 ? NULL : fdopen(fd, "w+") };
}

void script_add(struct script *script, const char *format, ...)
{
	va_list args;

	if (!script->lines)
		return;
	va_start(args, format);
	vfprintf(script->lines, format, args);
	va_end(args);
	fputc('\n', script->lines);
}

static _Noreturn void become_tool(const struct tool *tool, const char *namespace, int in, int out)
{
	const char *path = getenv("PATH");
	char *with_sbin;

	dup2(in, STDIN_FILENO);
	dup2(out, STDOUT_FILENO);
	dup2(out, STDERR_FILENO);
	int err = namespace ? join(namespace) : 0;

	if (err) {
		fprintf(stderr, "cannot enter %s: %s\n", namespace, strerror(-err));
		_exit(CLI_FAILED);
	}
	if (asprintf(&with_sbin, "%s:/usr/sbin:/sbin", path ? path : "/usr/bin:/bin") >= 0)
		setenv("PATH", with_sbin, 1);
	execvp(tool->argv[0], (char *const *)tool->argv);
	_exit(TOOL_NOT_FOUND);
}

static int report_tool(const struct tool *tool, int wait_status, char *said)
{
	char *state;

	if (WIFEXITED(wait_status) && WEXITSTATUS(wait_status) == TOOL_NOT_FOUND)
		return cli_error("the lab needs '%s'; install the package %s", tool->argv[0],
				 tool->package);
	cli_error("'%s' failed; the lab needs root, and a kernel with veth, bridge, tbf and "
		  "nftables' netdev family",
		  tool->argv[0]);
	for (int lines = 0; lines < 6; lines++) {
		const char *line = strtok_r(lines ? NULL : said, "\n", &state);

		if (!line)
			break;
		cli_note("  %s", line);
	}
	return CLI_FAILED;
}

/* Returns the tool's wait status, or -1 with errno set. */
static int run_tool(const struct tool *tool, const char *namespace, FILE *input, char *said)
{
	int out = memfd_create("output", MFD_CLOEXEC), status = -1;

	if (out < 0)
		return -1;
	pid_t child = fseek(input, 0, SEEK_SET) ? -1 : fork();

	if (child == 0)
		become_tool(tool, namespace, fileno(input), out);
	while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR)
		continue;
	if (pread(out, said, TOOL_OUTPUT_MAX - 1, 0) < 0)
		status = -1;
	close(out);
	return status;
}

int script_run(struct script *script, const char *namespace, char **output)
{
	const struct tool *tool = &tools[script->tool];
	char *said = calloc(1, TOOL_OUTPUT_MAX);
	int result = -1, status = CLI_OK;

	if (said && script->lines)
		result = ftell(script->lines) ? run_tool(tool, namespace, script->lines, said) : 0;
	if (result < 0)
		status = cli_error("cannot run '%s': %s", tool->argv[0], strerror(errno));
	else if (WIFSIGNALED(result))
		status = cli_error("'%s' was stopped: %s", tool->argv[0],
				   strsignal(WTERMSIG(result)));
	else if (result)
		status = report_tool(tool, result, said);
	if (script->lines)
		fclose(script->lines);
	if (output)
		*output = said;
	else
		free(said);
	return status;
}
