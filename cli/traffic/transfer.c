#include "cli/traffic/transfer.h"

#include <fcntl.h>
#include <signal.h>

#include "cli/traffic/progress.h"

static struct sink *unfinished;

int transfer_read_options(const struct cli *cli, struct ttp_address *address)
{
	*address = (struct ttp_address){ .service = SERVICE_TRANSFER };
	if (cli_flag(cli, "raw") && cli_option(cli, "service"))
		return cli_usage(cli, "bare payloads have no service; use --vc with --raw");
	return peer_read_options(cli, address);
}

/* The daemon tells the other side that we are gone, as it would after SIGKILL. */
static void on_signal(int number)
{
	progress_stop();
	if (unfinished)
		sink_discard(unfinished);
	raise(number);
}

void transfer_catch_signals(struct sink *sink)
{
	const struct sigaction once = { .sa_handler = on_signal, .sa_flags = SA_RESETHAND };

	unfinished = sink;
	sigaction(SIGINT, &once, NULL);
	sigaction(SIGTERM, &once, NULL);
	if (signal(SIGHUP, SIG_IGN) != SIG_IGN) /* else it runs under nohup */
		sigaction(SIGHUP, &once, NULL);
	/* Better an error from write(), which the sender can be told. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
}

void transfer_widen_pipe(int fd)
{
	fcntl(fd, F_SETPIPE_SZ, (int)(2 * TRANSFER_CHUNK));
}
