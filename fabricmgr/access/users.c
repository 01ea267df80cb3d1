#include "fabricmgr/access/users.h"

#include <crypt.h>
#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/text.h"
#include "common/util.h"

#define USERS_VERSION 1

bool is_user_role(enum tls_kind kind)
{
	return kind == TLS_ADMIN || kind == TLS_PODS_ONLY || kind == TLS_READ_ONLY;
}

bool is_user_name(const char *name)
{
	for (const char *at = name; *at; at++)
		if (!isalnum((unsigned char)*at) && (at == name || !strchr("._@-", *at)))
			return false;
	return *name && strlen(name) <= TLS_NAME_MAX;
}

struct user *users_find(const struct users *users, const char *name)
{
	for (size_t i = 0; i < users->count; i++)
		if (!strcmp(users->all[i].name, name))
			return &users->all[i];
	return NULL;
}

static int add_user(struct users *users, struct json_object *entry, struct json_error *error)
{
	const char *name = json_need_string(entry, "name", TLS_NAME_MAX, error);
	const char *role = json_need_string(entry, "role", TLS_NAME_MAX, error);
	const char *hash = json_need_string(entry, "hash", USER_HASH_MAX, error);
	struct user *user = &users->all[users->count];

	if (json_failed(error))
		return -EINVAL;
	if (!is_user_name(name) || users_find(users, name))
		return json_fail(error, "the name \"%s\" is not allowed, or stands twice", name);
	user->role = tls_kind_parse(role);
	if (!is_user_role(user->role))
		return json_fail(error, "%s: the role must be admin, pods-only or read-only", name);
	if (hash[0] != '$' || crypt_checksalt(hash) == CRYPT_SALT_INVALID || strchr(hash, ' '))
		return json_fail(
			error, "%s: \"hash\" is not from crypt(3); run \"ttpcli user set\"", name);
	snprintf(user->name, sizeof(user->name), "%s", name);
	snprintf(user->hash, sizeof(user->hash), "%s", hash);
	users->count++;
	return 0;
}

static int add_users(struct users *users, struct json_object *file, struct json_error *error)
{
	if (json_need_uint(file, "version", 1, UINT32_MAX, error) != USERS_VERSION)
		return json_fail(error, "its format is newer than this program; upgrade");

	struct json_object *list = json_need(file, "users", json_type_array, error);

	if (json_length(list) > USERS_MAX)
		return json_fail(error, "it has more than %d users", USERS_MAX);
	users->all = calloc(json_length(list) + 1, sizeof(*users->all));
	if (!users->all)
		return json_fail(error, "out of memory");
	for (size_t i = 0; i < json_length(list) && !json_failed(error); i++)
		add_user(users, json_object_array_get_idx(list, i), error);
	return json_failed(error) ? -EINVAL : 0;
}

int users_read(const char *path, struct users *users, struct json_error *error)
{
	struct json_object *file;
	int err = json_read_file(path, MIB, &file, error);

	*users = (struct users){ 0 };
	if (err)
		return err == -ENOENT ? 0 : err;
	err = add_users(users, file, error);
	json_object_put(file);
	if (err) {
		free(users->all);
		*users = (struct users){ 0 };
	}
	return err;
}

int users_write(const char *path, const struct users *users)
{
	struct json_object *file = json_object_new_object();
	struct stat old;
	bool existed = !stat(path, &old);
	char *text;

	json_set_uint(file, "version", USERS_VERSION);
	struct json_object *list = json_set_array(file, "users");

	for (size_t i = 0; i < users->count; i++) {
		struct json_object *entry = json_append_object(list);

		json_set_string(entry, "name", users->all[i].name);
		json_set_string(entry, "role", tls_kind_name(users->all[i].role));
		json_set_string(entry, "hash", users->all[i].hash);
	}
	int length = asprintf(&text, "%s\n", json_print_pretty(file));

	json_object_put(file);
	if (length < 0)
		return -ENOMEM;

	/* The manager may run as another user, who must go on being able to read the file. */
	int err =
		file_write_atomic(path, text, (size_t)length, existed ? old.st_mode & 0777 : 0600);

	free(text);
	if (!err && existed && chown(path, old.st_uid, old.st_gid))
		err = -errno;
	return err;
}

static int run_crypt(const char *password, const char *setting, char hash[USER_HASH_MAX + 1])
{
	struct crypt_data *work = calloc(1, sizeof(*work));
	const char *result = work ? crypt_rn(password, setting, work, sizeof(*work)) : NULL;
	int err = result ? 0 : -errno;

	snprintf(hash, USER_HASH_MAX + 1, "%s", result ? result : "");
	if (work)
		explicit_bzero(work, sizeof(*work));
	free(work);
	return err;
}

int password_hash(const char *password, char hash[USER_HASH_MAX + 1])
{
	char setting[CRYPT_GENSALT_OUTPUT_SIZE];

	if (!crypt_gensalt_rn(NULL, 0, NULL, 0, setting, sizeof(setting)))
		return -errno;
	return run_crypt(password, setting, hash);
}

bool password_matches(const char *password, const char *hash)
{
	char result[USER_HASH_MAX + 1];

	return !run_crypt(password, hash, result) && *result && strlen(result) == strlen(hash) &&
	       !CRYPTO_memcmp(result, hash, strlen(hash));
}
