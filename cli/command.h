/*
 * The command table. Dispatch, --help, completion and "did you mean" all read the same rows, and
 * each command group registers its own:
 *
 *	static const struct command_option drain_options[] = {
 *		{ "force", NULL, "Drain it even if that cuts a pod" },
 *		{ 0 },
 *	};
 *	static const struct command commands[] = {
 *		{ .words = "link drain", .args = "LINK", .run = link_drain,
 *		  .help = "Move traffic off a link", .options = drain_options,
 *		  .flags = COMMAND_JSON | COMMAND_REMOTE },
 *	};
 *	REGISTER_COMMANDS(commands)
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/util.h"

/* The exit status. */
enum {
	CLI_OK,
	CLI_FAILED,
	CLI_USAGE,
};

struct command_option {
	const char *name;  /* without the dashes; NULL ends a list */
	const char *value; /* a placeholder such as "BYTES", or "a|b"; NULL for a flag */
	const char *help;
};

/* It takes --json. */
#define COMMAND_JSON 1u
/* It talks to the manager, and takes --server and the options of REGISTER_REMOTE_OPTIONS. */
#define COMMAND_REMOTE 2u

struct cli;

struct command {
	const char *words; /* "link show" */
	/*
	 * "POD [NODE...]", or NULL for none. It sets how many arguments are accepted: one in
	 * brackets is optional, and one with "..." repeats. "a|b" offers words to completion.
	 */
	const char *args;
	/* argv holds only the arguments, and ends with NULL. Returns the exit status. */
	int (*run)(struct cli *cli, int argc, char **argv);
	const char *help;    /* one line, with no full stop */
	const char *details; /* more for --help, in lines of up to 80 columns; may be NULL */
	const struct command_option *options; /* may be NULL */
	unsigned flags;
};

struct given_option {
	const char *name, *value;
};

/* One invocation. */
struct cli {
	const struct command *command;
	bool json;
	const char *server; /* NULL for the local manager */
	struct given_option *given;
	size_t given_count;
};

/* The value last given for an option, or NULL. */
const char *cli_option(const struct cli *cli, const char *name);
/* For an option that may repeat: its values from index 0, then NULL. */
const char *cli_option_at(const struct cli *cli, const char *name, size_t index);
bool cli_flag(const struct cli *cli, const char *name);

/* Reports wrong usage, followed by the command's synopsis. Returns CLI_USAGE. */
int cli_usage(const struct cli *cli, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Runs a command line, and returns the exit status. */
int command_main(int argc, char **argv);

#define REGISTER_COMMANDS(rows)                                        \
	__attribute__((constructor)) static void register_##rows(void) \
	{                                                              \
		command_register(rows, ARRAY_SIZE(rows));              \
	}

/* Options that every COMMAND_REMOTE command takes. One file may register a list. */
#define REGISTER_REMOTE_OPTIONS(list)                                  \
	__attribute__((constructor)) static void register_##list(void) \
	{                                                              \
		command_register_remote_options(list);                 \
	}

/*
 * Completes a placeholder such as "LINK": the function calls complete_offer() for each name that
 * it knows. Its errors are not shown. Several may serve one placeholder.
 */
#define REGISTER_COMPLETER(placeholder, function)                          \
	__attribute__((constructor)) static void register_##function(void) \
	{                                                                  \
		complete_register(placeholder, function);                  \
	}

void complete_offer(const char *word);

void command_register(const struct command *rows, size_t count);
void command_register_remote_options(const struct command_option *options);
void complete_register(const char *placeholder, void (*offer)(struct cli *cli));
