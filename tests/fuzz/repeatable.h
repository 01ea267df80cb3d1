#pragma once

/* A program that calls this has a getrandom() that gives the same bytes after each call. */
void repeat_randomness(void);
