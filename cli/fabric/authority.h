/* The fabric's certificate authority: a directory. Failures are reported, and give CLI_FAILED. */
#pragma once

#include <json-c/json.h>

#include "common/tls.h"

struct authority {
	const char *dir;
	int lock;
	EVP_PKEY *key;
	X509 *certificate;
	struct json_object *ledger;
	/*
	 * The ledger's list of all that was issued, oldest first: serial, kind, name, hosts,
	 * expires, directory, and once that has happened, revoked. Times are seconds since 1970.
	 */
	struct json_object *issued;
};

struct holder {
	enum tls_kind kind;
	const char *name;
	struct json_object *hosts; /* a manager's names and addresses; lent */
	const char *directory;	   /* for its credentials */
};

int authority_create(const char *dir, const char *name, unsigned days);
/* Others wait until it is closed, which it must be even after a failure. */
int authority_open(struct authority *authority, const char *dir);
void authority_close(struct authority *authority);

/* Records a new certificate, and writes it with a new key to the holder's directory. */
int authority_issue(struct authority *authority, const struct holder *holder, unsigned days);
/* Stores the ledger, and writes the list of all that it marks revoked. */
int authority_publish(struct authority *authority);
/* Copies that list into a directory of credentials. */
int authority_copy_revoked(const struct authority *authority, const char *directory);
/* Whether the directory holds credentials from this authority; if so, whose. */
bool authority_recognises(const struct authority *authority, const char *directory,
			  struct tls_identity *identity);
