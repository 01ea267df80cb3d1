#include <string.h>

#include "cli/registry.h"

/* A longer entry gets a line of its own, so that it does not push every description aside. */
#define ENTRY_WIDTH 34

static void print_entry(FILE *out, const char *prefix, const char *name, const char *args,
			const char *help)
{
	int width = fprintf(out, "  %s%s%s%s", prefix, name, args ? " " : "", args ? args : "");

	if (width + 2 > ENTRY_WIDTH) {
		fputc('\n', out);
		width = 0;
	}
	fprintf(out, "%*s%s\n", ENTRY_WIDTH - width, "", help);
}

void help_synopsis(FILE *out, const struct command *command)
{
	fprintf(out, "Usage: ttpcli %s%s%s%s\n", command->words,
		command->options || command->flags ? " [OPTION...]" : "", command->args ? " " : "",
		command->args ? command->args : "");
}

static void print_options(FILE *out, const struct command *command)
{
	const struct command_option *options[COMMAND_OPTIONS_MAX];

	registry_options(command, options);
	fputs("\nOptions:\n", out);
	for (size_t i = 0; options[i]; i++)
		print_entry(out, "--", options[i]->name, options[i]->value, options[i]->help);
}

void help_command(FILE *out, const struct command *command)
{
	help_synopsis(out, command);
	fprintf(out, "\n%s.\n", command->help);
	if (command->details && *command->details) {
		bool ends_line = command->details[strlen(command->details) - 1] == '\n';

		fprintf(out, "\n%s%s", command->details, ends_line ? "" : "\n");
	}
	print_options(out, command);
}

void help_group(FILE *out, const char *group)
{
	fprintf(out, "Usage: ttpcli %s%sCOMMAND [OPTION...] [ARGUMENT...]\n\nCommands:\n", group,
		*group ? " " : "");
	for (const struct command *const *row = registry_commands(); *row; row++)
		if (registry_words_after(*row, group))
			print_entry(out, "", (*row)->words, (*row)->args, (*row)->help);
	if (!*group) {
		print_options(out, NULL);
		print_entry(out, "--", "version", NULL, "Show the version");
		fputs("\nTTP_RUNDIR (default /run/ttp) holds the daemons' sockets.\n"
		      "Exit status: 0 done, 1 failed, 2 wrong usage.\n",
		      out);
	}
	fputs("\nEvery command has its own --help.\n", out);
}
