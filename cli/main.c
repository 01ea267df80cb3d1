#include <errno.h>
#include <locale.h>
#include <stdio.h>
#include <string.h>

#include "cli/command.h"
#include "cli/output.h"
#include "common/streams.h"

int main(int argc, char **argv)
{
	streams_hold_closed();
	/* Tables need the width of UTF-8 text; numbers stay the same in every locale. */
	setlocale(LC_CTYPE, "");
	int status = command_main(argc, argv);

	if (fflush(stdout) != 0 && status == CLI_OK)
		return cli_error("cannot write to standard output: %s", strerror(errno));
	if (ferror(stdout) && status == CLI_OK)
		return cli_error("cannot write to standard output");
	return status;
}
