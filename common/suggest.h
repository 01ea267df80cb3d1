/* Finds the name that a user probably meant. */
#pragma once

#define SUGGEST_NAME_MAX 64

struct suggestion {
	const char *typed;
	unsigned distance;
	char text[SUGGEST_NAME_MAX + 32];
};

/* `typed` must outlive the suggestion; candidates need not. */
void suggest_start(struct suggestion *suggestion, const char *typed);
void suggest_consider(struct suggestion *suggestion, const char *candidate);
/* "; did you mean 'NAME'?" to end a message with, or "" if no candidate was close. */
const char *suggest_text(const struct suggestion *suggestion);
