/* The file of users and hashed passwords, which `ttpcli user` writes and the manager reads. */
#pragma once

#include "common/json.h"
#include "common/tls.h"

#define USERS_FILE_DEFAULT "/etc/ttp/users.json"
#define USERS_MAX	   1024
#define USER_HASH_MAX	   255
#define PASSWORD_MAX	   255

struct user {
	char name[TLS_NAME_MAX + 1];
	enum tls_kind role;
	char hash[USER_HASH_MAX + 1]; /* as crypt(3) makes it */
};

struct users {
	struct user *all; /* the owner frees it */
	size_t count;
};

/* A missing file has no users. Each returns 0 or a negative errno. */
int users_read(const char *path, struct users *users, struct json_error *error);
int users_write(const char *path, const struct users *users);
/* NULL if there is none. */
struct user *users_find(const struct users *users, const char *name);

bool is_user_role(enum tls_kind kind);
/* Letters, digits and ._@- only, so that it is safe in Basic credentials, subjects and paths. */
bool is_user_name(const char *name);
#define NAME_RULE "a name has up to 64 letters, digits and ._@- and starts with a letter or digit"

/* Hashes with a fresh salt. Returns 0 or a negative errno. */
int password_hash(const char *password, char hash[USER_HASH_MAX + 1]);
/* Slow by design. Safe on any thread. */
bool password_matches(const char *password, const char *hash);
