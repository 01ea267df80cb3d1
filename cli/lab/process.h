/*
 * Finds a lab's processes by what they are. Unlike a file of process ids, that cannot be stale
 * or missing after a crash.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Says whether a process is wanted. */
typedef bool process_test(pid_t pid, const void *context);

/* The first process that passes the test, this one aside, or 0. */
pid_t process_find(process_test *test, const void *context);
/* Kills all that pass, and waits until they are gone. Returns 0 or a negative errno. */
int process_kill_all(process_test *test, const void *context);

struct process_argument {
	const char *option, *value;
	bool is_prefix; /* the value may go on */
};

/* A test for a struct process_argument: the option, followed by its value. */
bool process_has_argument(pid_t pid, const void *argument);
