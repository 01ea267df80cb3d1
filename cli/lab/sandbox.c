/* A sandbox is a mount namespace: whatever the command starts is in it, however it detaches. */
#include "cli/lab/sandbox.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/lab/process.h"
#include "cli/output.h"

#define EXIT_SIGNAL 128
/* No node's name holds a plus. */
#define SCRATCH "+scratch"
/* How long the command has to end its children after a signal. */
#define GRACE_SECONDS 10

int sandbox_enter(const struct lab *lab, const struct lab_node *node, struct lab_text *scratch)
{
	*scratch = lab_path(lab, SCRATCH, NULL);
	if (lab_enter(lab, node))
		return CLI_FAILED;
	if (unshare(CLONE_NEWUTS) || sethostname(node->name, strlen(node->name)))
		return cli_error("cannot take the host name %s: %s", node->name, strerror(errno));
	if ((mkdir(scratch->text, 0700) && errno != EEXIST) ||
	    mount("scratch", scratch->text, "tmpfs", MS_NOSUID | MS_NODEV, "mode=700"))
		return cli_error("cannot mount a tmpfs on %s: %s", scratch->text, strerror(errno));
	return CLI_OK;
}

static bool is_inside(pid_t pid, const void *context)
{
	const struct stat *ours = context;
	struct stat theirs;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/ns/mnt", pid);
	return stat(path, &theirs) == 0 && theirs.st_dev == ours->st_dev &&
	       theirs.st_ino == ours->st_ino;
}

static void kill_the_rest(void)
{
	struct stat ours;
	int err = stat("/proc/self/ns/mnt", &ours) ? -errno : process_kill_all(is_inside, &ours);

	if (err)
		cli_warning("cannot end what is left of the job: %s; 'ttpcli lab down' will",
			    strerror(-err));
}

static void choose_signals(sigset_t *set)
{
	static const int passed_on[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2 };

	sigemptyset(set);
	for (size_t i = 0; i < ARRAY_SIZE(passed_on); i++) {
		struct sigaction action;

		/* Under nohup, SIGHUP must stay without effect. */
		if (sigaction(passed_on[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
			sigaddset(set, passed_on[i]);
	}
	signal(SIGCHLD, SIG_DFL);
	sigaddset(set, SIGCHLD);
	sigaddset(set, SIGALRM);
}

static int supervise(pid_t child, const sigset_t *signals)
{
	int interrupted = 0, how;
	siginfo_t got;

	while (waitpid(child, &how, WNOHANG) != child) {
		int number = sigwaitinfo(signals, &got);

		if (number < 0 || number == SIGCHLD)
			continue;
		/* The child is in our process group, so it has heard from the terminal itself. */
		if (got.si_code != SI_KERNEL || number == SIGHUP)
			kill(child, number);
		if (number == SIGUSR1 || number == SIGUSR2)
			continue;
		if (interrupted)
			kill(child, SIGKILL);
		interrupted = interrupted ?: number;
		alarm(GRACE_SECONDS);
	}
	alarm(0);
	if (interrupted)
		return EXIT_SIGNAL + interrupted;
	return WIFEXITED(how) ? WEXITSTATUS(how) : EXIT_SIGNAL + WTERMSIG(how);
}

int sandbox_run(char **command)
{
	sigset_t signals, former;
	pid_t parent = getpid();

	choose_signals(&signals);
	sigprocmask(SIG_BLOCK, &signals, &former);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	pid_t child = fork();

	if (child < 0)
		return cli_error("cannot start %s: %s", command[0], strerror(errno));
	if (!child) {
		sigprocmask(SIG_SETMASK, &former, NULL);
		if (prctl(PR_SET_PDEATHSIG, SIGTERM) || getppid() != parent)
			_exit(CLI_FAILED);
		_exit(lab_execute(command));
	}
	int status = supervise(child, &signals);

	kill_the_rest();
	return status;
}
