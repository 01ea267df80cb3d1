#include "ttpd/privileges/filter.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <sched.h>
#include <seccomp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/util.h"

/* By name, since not every architecture has them all. */
static const char allowed[] =
	/* Memory */
	"brk madvise memfd_create mlock mlock2 mmap mprotect mremap munlock munmap "
	/* Descriptors and files */
	"access close dup dup2 dup3 eventfd2 faccessat faccessat2 fcntl fdatasync fstat fstatfs "
	"fsync ftruncate getcwd getdents64 inotify_add_watch inotify_init1 lseek lstat newfstatat "
	"pipe2 pread64 pwrite64 read readlink readlinkat readv rename renameat renameat2 stat "
	"statfs statx umask unlink unlinkat write writev "
	/* Sockets and ports */
	"accept accept4 bind bpf connect getpeername getsockname getsockopt recvfrom recvmmsg "
	"recvmsg sendmmsg sendmsg sendto setsockopt shutdown "
	/* Waiting and time */
	"clock_getres clock_gettime clock_nanosleep epoll_create1 epoll_ctl epoll_pwait "
	"epoll_pwait2 epoll_wait futex gettimeofday nanosleep pidfd_open poll ppoll "
	"restart_syscall sched_yield time timer_create timer_delete timer_settime timerfd_create "
	"timerfd_settime "
	/* Itself */
	"capget capset exit exit_group getcpu getegid geteuid getgid getpid getppid getrandom "
	"getrusage gettid getuid membarrier prctl rseq rt_sigaction rt_sigprocmask rt_sigreturn "
	"sched_getaffinity sched_setaffinity set_robust_list sigaltstack sysinfo uname";

#define SPECIAL_MODES (S_ISUID | S_ISGID)
#define ALL_BITS      UINT32_MAX
#define TESTS_MAX     2

/* Allowed if, for each test, these bits of one argument have that value. */
struct condition {
	const char *call;
	struct test {
		unsigned argument;
		uint32_t mask, value;
	} tests[TESTS_MAX];
};

static const struct condition conditions[] = {
	/* Threads, but no processes. */
	{ "clone", { { 0, CLONE_THREAD, CLONE_THREAD } } },
	{ "prlimit64", { { 0, ALL_BITS, 0 } } },
	/* Landlock does not look at modes, nor before Linux 6.2 at O_TRUNC without writing. */
	{ "open", { { 1, O_CREAT | O_TMPFILE | O_TRUNC, 0 } } },
	{ "openat", { { 2, O_CREAT | O_TMPFILE | O_TRUNC, 0 } } },
	{ "openat", { { 2, O_TRUNC, 0 }, { 3, SPECIAL_MODES, 0 } } },
	{ "openat", { { 2, O_ACCMODE, O_WRONLY }, { 3, SPECIAL_MODES, 0 } } },
	{ "mknodat", { { 2, SPECIAL_MODES, 0 } } },
	{ "fchmod", { { 1, SPECIAL_MODES | S_IWGRP | S_IWOTH, 0 } } },
	{ "socket", { { 0, ALL_BITS, AF_UNIX } } },
	{ "socket", { { 0, ALL_BITS, AF_INET } } },
	{ "socket", { { 0, ALL_BITS, AF_INET6 } } },
	{ "socket", { { 0, ALL_BITS, AF_NETLINK } } },
	{ "socket", { { 0, ALL_BITS, AF_PACKET } } },
	{ "socket", { { 0, ALL_BITS, AF_XDP } } },
	/* Above all not TIOCSTI, which would type into the terminal that started us. */
	{ "ioctl", { { 1, ALL_BITS, FIONBIO } } },
	{ "ioctl", { { 1, ALL_BITS, FIONREAD } } },
	{ "ioctl", { { 1, ALL_BITS, SIOCETHTOOL } } },
	{ "ioctl", { { 1, ALL_BITS, SIOCGIFINDEX } } },
	{ "ioctl", { { 1, ALL_BITS, SIOCGIFNAME } } },
	{ "ioctl", { { 1, ALL_BITS, TCGETS } } },
};

static int allow(scmp_filter_ctx filter, struct condition condition)
{
	int number = seccomp_syscall_resolve_name(condition.call);
	struct scmp_arg_cmp compared[TESTS_MAX];
	unsigned count = 0;

	for (const struct test *test = condition.tests; count < TESTS_MAX && test->mask; test++)
		compared[count++] =
			SCMP_CMP(test->argument, SCMP_CMP_MASKED_EQ, test->mask, test->value);
	return number < 0 ? 0
			  : seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, number, count, compared);
}

static int add_rules(scmp_filter_ctx filter)
{
	char names[sizeof(allowed)], *rest = memcpy(names, allowed, sizeof(allowed));
	/* Signals only for ourselves. */
	int err = allow(filter,
			(struct condition){ "tgkill", { { 0, ALL_BITS, (uint32_t)getpid() } } });

	while (!err && rest)
		err = allow(filter, (struct condition){ .call = strsep(&rest, " ") });
	for (size_t i = 0; !err && i < ARRAY_SIZE(conditions); i++)
		err = allow(filter, conditions[i]);
	return err;
}

int filter_install(void)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));

	if (!filter)
		return -ENOMEM;
	int err = seccomp_attr_set(filter, SCMP_FLTATR_CTL_TSYNC, 1);

	/* Else kernels before 5.16 switch store bypassing off, which slows every frame. */
	seccomp_attr_set(filter, SCMP_FLTATR_CTL_SSB, 1);
	if (!err)
		err = add_rules(filter);
	if (!err)
		err = seccomp_load(filter);
	seccomp_release(filter);
	return err;
}
