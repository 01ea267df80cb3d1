#include "fabricmgr/access/login.h"

#include <errno.h>
#include <netinet/in.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/list.h"
#include "common/log.h"
#include "common/stamp.h"
#include "fabricmgr/access/users.h"

#define DIGEST_SIZE  32
#define ATTEMPTS_MAX 1024
/* Different passwords that one address may have waiting for one user. */
#define GUESSES_MAX	8
#define HASHER_NICENESS 10

struct digest {
	uint8_t bytes[DIGEST_SIZE];
};

struct credentials {
	char name[TLS_NAME_MAX + 1];
	char password[PASSWORD_MAX + 1];
};

struct attempt {
	struct list in_queue;
	struct restconf_call *call;
	char source[INET6_ADDRSTRLEN];
	struct credentials credentials;
	struct digest digest;
	bool known;   /* the user existed when the attempt came */
	bool repeats; /* one that is ahead of it */
};

struct login {
	char *file;
	uint64_t stamp;
	struct users users;
	struct digest *proven; /* for each user, of the password last found good */
	uint8_t key[DIGEST_SIZE];
	char decoy[USER_HASH_MAX + 1]; /* so that an unknown name takes as long as a known one */
	struct list attempts;

	/* While `hashing`, the thread owns these three. */
	struct credentials tried;
	char hash[USER_HASH_MAX + 1];
	bool matched;

	bool hashing;
	pthread_t thread;
	int done_fd;
	struct event *done;
};

static int load_users(struct login *login)
{
	struct json_error error = { 0 };
	struct users users;
	int err = users_read(login->file, &users, &error);

	if (err) {
		log_error("%s: %s", login->file, error.text);
		return err;
	}
	struct digest *proven = calloc(users.count + 1, sizeof(*proven));

	if (!proven) {
		free(users.all);
		return -ENOMEM;
	}
	for (size_t i = 0; i < users.count; i++) {
		const struct user *old = users_find(&login->users, users.all[i].name);

		if (old && !strcmp(old->hash, users.all[i].hash))
			proven[i] = login->proven[old - login->users.all];
	}
	free(login->users.all);
	free(login->proven);
	login->users = users;
	login->proven = proven;
	return 0;
}

static void refresh(struct login *login)
{
	uint64_t stamp = file_stamp(login->file);

	if (stamp == login->stamp)
		return;
	int err = load_users(login);

	if (err)
		log_warning("%s: keeping the users that were read before", login->file);
	if (err != -EMFILE && err != -ENFILE && err != -ENOMEM)
		login->stamp = stamp;
}

static bool decode(const char *authorization, struct credentials *credentials)
{
	char text[sizeof(*credentials) + 4] = "";

	*credentials = (struct credentials){ 0 };
	if (!authorization || strncasecmp(authorization, "Basic ", 6) != 0)
		return false;
	const char *encoded = authorization + 6 + strspn(authorization + 6, " ");
	size_t length = strlen(encoded);

	if (length / 4 * 3 + 3 >= sizeof(text) ||
	    EVP_DecodeBlock((uint8_t *)text, (const uint8_t *)encoded, (int)length) < 0)
		return false;

	const char *colon = strchr(text, ':');
	bool sound = colon && colon - text <= TLS_NAME_MAX && strlen(colon + 1) <= PASSWORD_MAX;

	if (sound) {
		memcpy(credentials->name, text, (size_t)(colon - text));
		memcpy(credentials->password, colon + 1, strlen(colon + 1));
	}
	explicit_bzero(text, sizeof(text));
	return sound;
}

static bool make_digest(const struct login *login, const struct credentials *credentials,
			struct digest *digest)
{
	return HMAC(EVP_sha256(), login->key, sizeof(login->key), (const uint8_t *)credentials,
		    sizeof(*credentials), digest->bytes, NULL);
}

static bool digests_equal(const struct digest *a, const struct digest *b)
{
	return !CRYPTO_memcmp(a->bytes, b->bytes, DIGEST_SIZE);
}

static const struct user *find_proven(const struct login *login, const char *name,
				      const struct digest *digest)
{
	const struct user *user = users_find(&login->users, name);

	return user && digests_equal(&login->proven[user - login->users.all], digest) ? user : NULL;
}

bool login_holds(struct login *login, const char *authorization)
{
	struct credentials credentials;
	struct digest digest;

	refresh(login);
	bool holds = decode(authorization, &credentials) &&
		     make_digest(login, &credentials, &digest) &&
		     find_proven(login, credentials.name, &digest);

	explicit_bzero(&credentials, sizeof(credentials));
	return holds;
}

static void attempt_free(struct attempt *attempt)
{
	list_remove(&attempt->in_queue);
	explicit_bzero(attempt, sizeof(*attempt));
	free(attempt);
}

/* Admits the attempt as `user`, or refuses it if that is NULL. */
static void conclude(struct attempt *attempt, const struct user *user)
{
	static struct log_limit limit;
	struct restconf_call *call = attempt->call;
	char who[RESTCONF_USER_MAX];

	if (!user && log_allowed(&limit))
		log_warning("API: wrong name or password for \"%s\" from %s",
			    attempt->credentials.name, attempt->source);
	attempt_free(attempt);
	if (!user) {
		restconf_fail(call, RESTCONF_UNAUTHENTICATED, NULL, "wrong name or password");
		return;
	}
	snprintf(who, sizeof(who), "%s (password)", user->name);
	restconf_admit(call, who, (int)user->role);
}

static void refuse_for_now(struct attempt *attempt)
{
	struct restconf_call *call = attempt->call;

	attempt_free(attempt);
	restconf_fail(call, RESTCONF_BUSY, NULL, "too many logins are waiting; try again");
}

static void *run_hasher(void *context)
{
	struct login *login = context;

	setpriority(PRIO_PROCESS, (id_t)gettid(), HASHER_NICENESS);
	login->matched = password_matches(login->tried.password, login->hash);
	eventfd_write(login->done_fd, 1);
	return NULL;
}

static void hash_next(struct login *login)
{
	list_for_each(attempt, &login->attempts, struct attempt, in_queue) {
		if (login->hashing)
			return;
		const struct user *user = users_find(&login->users, attempt->credentials.name);

		login->tried = attempt->credentials;
		memcpy(login->hash, user ? user->hash : login->decoy, sizeof(login->hash));
		login->hashing = !pthread_create(&login->thread, NULL, run_hasher, login);
		if (!login->hashing)
			refuse_for_now(attempt);
	}
}

static void on_hashed(evutil_socket_t fd, UNUSED short what, void *context)
{
	struct login *login = context;
	eventfd_t count;

	if (eventfd_read(fd, &count))
		return;
	pthread_join(login->thread, NULL);
	login->hashing = false;

	struct digest digest = list_first(&login->attempts, struct attempt, in_queue)->digest;
	const struct user *user = users_find(&login->users, login->tried.name);

	/* The password may have been changed meanwhile. */
	if (user && login->matched && !strcmp(user->hash, login->hash))
		login->proven[user - login->users.all] = digest;
	else
		user = NULL;
	login->tried = (struct credentials){ 0 };
	list_for_each(attempt, &login->attempts, struct attempt, in_queue)
		if (digests_equal(&attempt->digest, &digest))
			conclude(attempt, user);
	hash_next(login);
}

static bool has_room(const struct login *login, struct attempt *attempt)
{
	unsigned waiting = 0, guesses = 0;

	list_for_each(other, &login->attempts, struct attempt, in_queue) {
		bool same_user =
			attempt->known ? !strcmp(other->credentials.name, attempt->credentials.name)
				       : !other->known;

		waiting++;
		guesses += same_user && !other->repeats && !strcmp(other->source, attempt->source);
		attempt->repeats |= digests_equal(&other->digest, &attempt->digest);
	}
	return waiting < ATTEMPTS_MAX && guesses < GUESSES_MAX;
}

void login_authenticate(struct login *login, struct restconf_call *call, const char *source,
			const char *authorization)
{
	struct attempt *attempt = calloc(1, sizeof(*attempt));

	if (!attempt) {
		restconf_fail(call, RESTCONF_BUSY, NULL, "the server is out of memory");
		return;
	}
	list_init(&attempt->in_queue);
	attempt->call = call;
	snprintf(attempt->source, sizeof(attempt->source), "%s", source);
	if (!decode(authorization, &attempt->credentials) ||
	    !make_digest(login, &attempt->credentials, &attempt->digest)) {
		conclude(attempt, NULL);
		return;
	}
	refresh(login);
	attempt->known = users_find(&login->users, attempt->credentials.name);

	const struct user *user = find_proven(login, attempt->credentials.name, &attempt->digest);

	/* The limit holds for a good password too, or a guesser could tell it at full speed. */
	if (!has_room(login, attempt)) {
		refuse_for_now(attempt);
	} else if (user) {
		conclude(attempt, user);
	} else {
		list_append(&login->attempts, &attempt->in_queue);
		hash_next(login);
	}
}

static int start(struct login *login, struct event_base *base, const char *users_file)
{
	login->done_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	login->file = strdup(users_file);
	if (login->done_fd >= 0)
		login->done =
			event_new(base, login->done_fd, EV_READ | EV_PERSIST, on_hashed, login);
	if (!login->file || !login->done || event_add(login->done, NULL) ||
	    RAND_bytes(login->key, sizeof(login->key)) != 1 || password_hash("", login->decoy)) {
		log_error("cannot prepare for passwords: %s", strerror(errno));
		return -ENOMEM;
	}
	login->stamp = file_stamp(users_file);
	if (!login->stamp)
		log_warning("%s: %s; no password works until \"ttpcli user set\" makes it",
			    users_file, strerror(errno));
	return load_users(login);
}

int login_open(struct login **opened, struct event_base *base, const char *users_file)
{
	struct login *login = calloc(1, sizeof(*login));

	if (!login)
		return -ENOMEM;
	list_init(&login->attempts);

	int err = start(login, base, users_file);

	if (err)
		login_close(login);
	*opened = err ? NULL : login;
	return err;
}

void login_close(struct login *login)
{
	if (!login)
		return;
	if (login->hashing)
		pthread_join(login->thread, NULL);
	list_for_each(attempt, &login->attempts, struct attempt, in_queue)
		attempt_free(attempt);
	if (login->done)
		event_free(login->done);
	if (login->done_fd >= 0)
		close(login->done_fd);
	free(login->users.all);
	free(login->proven);
	free(login->file);
	explicit_bzero(login, sizeof(*login));
	free(login);
}
