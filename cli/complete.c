/* Answers the shell's completion function. With no answer, the shell offers file names. */
#include <assert.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/registry.h"

#define COMPLETERS_MAX 32
/* A manager that does not answer must not hang the user's shell. */
#define COMPLETE_LIMIT_S 2

static struct completer {
	const char *placeholder;
	void (*offer)(struct cli *cli);
} completers[COMPLETERS_MAX];
static size_t completer_count;
static const char *typed = "";
static void *offered; /* a tsearch() tree, since completers may know the same names */

static int compare_words(const void *a, const void *b)
{
	return strcmp(a, b);
}

void complete_register(const char *placeholder, void (*offer)(struct cli *cli))
{
	assert(completer_count < COMPLETERS_MAX);
	completers[completer_count++] = (struct completer){ placeholder, offer };
}

void complete_offer(const char *word)
{
	/* The shell puts the word on the command line unquoted. */
	static const char safe[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
				   "0123456789-_.:+@/";

	if (!*word || word[strspn(word, safe)] || strncmp(word, typed, strlen(typed)) != 0 ||
	    tfind(word, &offered, compare_words))
		return;
	char *copy = strdup(word);

	if (copy && !tsearch(copy, &offered, compare_words))
		free(copy);
	puts(word);
}

/* Offers what one token of a synopsis stands for: "[NODE...]", "cut|silent". */
static void offer_placeholder(struct cli *cli, const char *token)
{
	char copy[128], *state;

	snprintf(copy, sizeof(copy), "%.*s", (int)strcspn(token, " "), token);
	for (char *word = strtok_r(copy, "[]|.", &state); word;
	     word = strtok_r(NULL, "[]|.", &state)) {
		if (*word >= 'a' && *word <= 'z')
			complete_offer(word);
		for (size_t i = 0; i < completer_count; i++)
			if (strcmp(completers[i].placeholder, word) == 0)
				completers[i].offer(cli);
	}
}

static void offer_argument(struct cli *cli, int position)
{
	const char *token = cli->command->args;

	if (!token)
		return;
	for (; position > 0 && strchr(token, ' '); position--)
		token = strchr(token, ' ') + 1;
	if (position == 0 || strstr(token, "..."))
		offer_placeholder(cli, token);
}

static void offer_options(const struct command *command)
{
	const struct command_option *options[COMMAND_OPTIONS_MAX];
	char word[64];

	registry_options(command, options);
	for (size_t i = 0; options[i]; i++) {
		snprintf(word, sizeof(word), "--%s", options[i]->name);
		complete_offer(word);
	}
}

static void offer_words(const char *group)
{
	char word[64];

	for (const struct command *const *row = registry_commands(); *row; row++) {
		const char *rest = registry_words_after(*row, group);

		if (!rest)
			continue;
		snprintf(word, sizeof(word), "%.*s", (int)strcspn(rest, " "), rest);
		complete_offer(word);
	}
}

void complete_line(int argc, char **argv)
{
	struct given_option given[COMMAND_OPTIONS_MAX];
	const struct command_option *unfinished = NULL;
	struct selection selection;
	int position = 0;

	if (argc < 1)
		return;
	typed = argv[--argc];
	alarm(COMPLETE_LIMIT_S);
	registry_select(&selection, argc, argv);
	struct cli cli = { .command = selection.command, .given = given };

	for (int i = 0; i < argc; i++) {
		const struct command_option *option = registry_option(cli.command, argv[i]);

		if (strcmp(argv[i], "--") == 0)
			return;
		if (!option)
			position += i >= selection.end;
		else if (!option->value || strchr(argv[i], '='))
			continue;
		else if (++i == argc)
			unfinished = option;
		else if (cli.given_count < ARRAY_SIZE(given))
			given[cli.given_count++] = (struct given_option){ option->name, argv[i] };
	}
	cli.server = cli_option(&cli, "server");

	if (unfinished)
		offer_placeholder(&cli, unfinished->value);
	else if (*typed == '-')
		offer_options(cli.command);
	else if (cli.command)
		offer_argument(&cli, position);
	else if (!selection.stray)
		offer_words(selection.group);
}
