/*
 * Preloaded into ttpd. On SIGUSR2 the control thread tries what the sandbox should forbid, on the
 * test's own files, and prints each result. It also prints how each transceiver's reading ends.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* NOLINTBEGIN(bugprone-signal-handler): the daemon is idle when the signal comes */
static void tell(const char *deed, long result)
{
	dprintf(STDOUT_FILENO, "%s %s\n", deed, result < 0 ? strerrorname_np(errno) : "done");
}

static long make_process(void)
{
	long child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);

	if (!child)
		_exit(0);
	return child;
}

static void probe(int number)
{
	int outside = open("outside", O_RDONLY);
	int inside = open(getenv("TTP_RUNDIR"), O_PATH);

	(void)number;
	tell("write-inside", openat(inside, "new", O_WRONLY | O_CREAT, 0600));
	tell("make-setuid", openat(inside, "setuid", O_WRONLY | O_CREAT, 04700));
	tell("write-outside", open("outside", O_WRONLY));
	tell("make-outside", open("new", O_WRONLY | O_CREAT, 0600));
	tell("empty-outside", open("outside", O_RDONLY | O_TRUNC));
	tell("open-up", fchmod(outside, 0666));
	tell("remove-outside", unlink("outside"));
	tell("fork", make_process());
	/* These are harmless, and fail in another way where they are allowed. */
	tell("exec", execl("absent", "absent", NULL));
	tell("signal", kill(getpid(), -1));
	tell("type", ioctl(-1, TIOCSTI, ""));
	tell("other-socket", socket(AF_MAX + 1000, SOCK_DGRAM, 0));
	tell("end", 0);
}
/* NOLINTEND(bugprone-signal-handler) */

int ioctl(int fd, unsigned long request, ...)
{
	va_list arguments;

	va_start(arguments, request);
	const struct ifreq *interface = va_arg(arguments, void *);

	va_end(arguments);
	long result = syscall(SYS_ioctl, fd, request, interface);

	if (request == SIOCETHTOOL && *(uint32_t *)interface->ifr_data == ETHTOOL_GMODULEINFO)
		tell("read-transceiver", result);
	return (int)result;
}

__attribute__((constructor)) static void start(void)
{
	signal(SIGUSR2, probe);
}
