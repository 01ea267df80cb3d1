/* The node's way to its managers, and a manager that runs on this host. */
#include <netdb.h>
#include <openssl/err.h>
#include <signal.h>
#include <unistd.h>

#include "cli/doctor/doctor.h"
#include "common/channel.h"
#include "common/rundir.h"
#include "common/tls.h"

#define PATIENCE_S 3
#define ANSWER_MAX 4096
#define CHECK	   "manager"

/* Returns a socket on which nothing waits for long, or a negative errno. */
static int dial_address(const struct sockaddr *address, socklen_t size)
{
	const struct timeval patience = { .tv_sec = PATIENCE_S };
	int fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return -errno;
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	if (!connect(fd, address, size))
		return fd;
	int err = errno == EINPROGRESS || errno == EAGAIN ? -ETIMEDOUT : -errno;

	close(fd);
	return err;
}

static int dial(const struct manager_address *manager, struct json_error *error)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	struct sockaddr_un local = { .sun_family = AF_UNIX };
	struct addrinfo *found = NULL;
	char port[8];
	int fd = -EHOSTUNREACH;

	snprintf(port, sizeof(port), "%u", manager->port);
	int unresolved = manager->port ? getaddrinfo(manager->place, port, &hints, &found) : 0;

	if (unresolved)
		return json_fail(error, "%s", gai_strerror(unresolved));
	for (const struct addrinfo *each = found; each && fd < 0; each = each->ai_next)
		fd = dial_address(each->ai_addr, each->ai_addrlen);
	if (found)
		freeaddrinfo(found);
	if (!manager->port) {
		memcpy(local.sun_path, manager->place,
		       strnlen(manager->place, sizeof(local.sun_path) - 1));
		fd = dial_address((struct sockaddr *)&local, sizeof(local));
	}
	if (fd < 0)
		json_fail(error, "%s", strerror(-fd));
	return fd;
}

/* A hello would displace the node, if that is running after all. */
static void send_check(BIO *stream, const char *node)
{
	struct json_object *check = json_object_new_object();

	json_set_string(check, "type", "check");
	json_set_uint(check, "version", MANAGER_PROTOCOL_VERSION);
	json_set_string(check, "name", node);
	BIO_printf(stream, "%s\n", json_print(check));
	json_object_put(check);
}

/* Takes the socket, and the TLS state, which may be NULL. Records a fault unless we are welcome. */
static void ask_admission(int fd, SSL *ssl, const char *node, struct json_error *error)
{
	BIO *stream = BIO_new_socket(fd, BIO_CLOSE), *secure = ssl ? BIO_new(BIO_f_ssl()) : NULL;
	char line[ANSWER_MAX] = "";

	if (secure) {
		SSL_set_connect_state(ssl);
		BIO_set_ssl(secure, ssl, BIO_CLOSE);
		stream = BIO_push(secure, stream);
	}
	if (BIO_do_handshake(stream) > 0 || !ssl) {
		send_check(stream, node);
		BIO_get_line(stream, line, sizeof(line));
	}
	struct json_object *answer = json_tokener_parse(line);

	if (!answer && ssl && ERR_peek_error())
		json_fail(error, "%s", tls_failure(ssl, ERR_peek_error()));
	else if (strcmp(json_text(answer, "type", ""), "welcome") != 0)
		json_fail(error, "%s", json_text(answer, "message", "it does not answer"));
	ERR_clear_error();
	json_object_put(answer);
	BIO_free_all(stream);
}

static void advise_connection(struct examination *exam, bool remote)
{
	remedy(exam, remote ? "check that fabricmgr runs there with \"node-listen\", that its port "
			      "is open, and that its certificate names the host as you do"
			    : "start fabricmgr, or give ttpd the \"manager\" that it should dial");
}

struct attempt {
	bool unchecked; /* we lack the means */
	struct json_error error;
};

static struct attempt try_manager(const struct manager_address *manager, const char *node,
				  struct tls *tls)
{
	struct attempt attempt = { .unchecked = manager->port && !tls };
	int fd = attempt.unchecked ? -ENOKEY : dial(manager, &attempt.error);

	attempt.unchecked |= fd == -EACCES && !manager->port;
	if (fd >= 0)
		ask_admission(fd, manager->port ? tls_dial(tls, manager->place) : NULL, node,
			      &attempt.error);
	return attempt;
}

static void describe_attempt(struct examination *exam, const struct manager_address *manager,
			     const struct attempt *attempt, bool any_admits)
{
	if (attempt->unchecked) {
		finding(exam, FINDING_NOTE, CHECK, manager->text, "not checked: %s",
			manager->port ? "that takes the credentials"
				      : "you may not use the socket");
		remedy(exam, manager->port ? "see the findings above" : "use sudo");
	} else if (json_failed(&attempt->error)) {
		finding(exam, any_admits ? FINDING_WARNING : FINDING_PROBLEM, CHECK, manager->text,
			"%s", attempt->error.text);
		advise_connection(exam, manager->port);
	} else {
		finding(exam, FINDING_OK, CHECK, manager->text, "would let %s in",
			exam->settings->node);
	}
}

static void try_managers(struct examination *exam, bool has_credentials)
{
	struct settings *settings = exam->settings;
	struct json_error ignored = { 0 };
	struct tls *tls = NULL;
	struct attempt attempts[MANAGERS_MAX] = { 0 };
	bool any_admits = false;
	char local[PATH_MAX];

	snprintf(local, sizeof(local), "unix:%s/" MANAGER_NODES_SOCKET, rundir());
	if (!settings->manager_count)
		settings_add_manager(settings, local, &ignored);
	if (has_credentials)
		tls_open(&tls, settings->tls_dir);
	signal(SIGPIPE, SIG_IGN);
	for (unsigned i = 0; i < settings->manager_count; i++) {
		attempts[i] = try_manager(&settings->managers[i], settings->node, tls);
		any_admits |= !attempts[i].unchecked && !json_failed(&attempts[i].error);
	}
	for (unsigned i = 0; i < settings->manager_count; i++)
		describe_attempt(exam, &settings->managers[i], &attempts[i], any_admits);
	tls_close(tls);
}

static void check_connection(struct examination *exam)
{
	const char *state = json_text(exam->stats, "manager", "none");

	if (!strcmp(state, "none")) {
		finding(exam, FINDING_OK, CHECK, NULL, "this node runs without one");
	} else if (strcmp(state, "connected") != 0) {
		finding(exam, FINDING_PROBLEM, CHECK, NULL, "ttpd is not connected: %s",
			json_text(exam->stats, "manager-problem", "it is still dialling"));
		advise_connection(exam, member_of(exam->stats, "certificate"));
	} else if (!json_number(exam->stats, "id")) {
		finding(exam, FINDING_PROBLEM, CHECK, NULL,
			"connected, but the fabric has no managed node named %s",
			json_text(exam->stats, "node", "as this one"));
		remedy(exam, "correct \"node\" in ttpd's settings, or see ttpcli node add --help");
	} else {
		finding(exam, FINDING_OK, CHECK, NULL, "ttpd is connected");
	}
}

static void check_local_answers(struct examination *exam)
{
	struct json_object *revision = NULL;
	struct client client;
	int err = client_open_local(&client, rundir());

	client.timeout_ms = PATIENCE_S * 1000L;
	if (!err)
		err = client_get(&client, CLIENT_STATE "/revision", &revision);
	if (!err) {
		finding(exam, FINDING_OK, "fabricmgr", NULL, "answers here, at revision %s",
			json_object_get_string(revision));
	} else {
		/* A standby answers so. */
		finding(exam, client.status == 503 ? FINDING_NOTE : FINDING_PROBLEM, "fabricmgr",
			NULL, "%s", client.error);
		remedy(exam, "see ttpcli status, and journalctl -u fabricmgr");
	}
	json_object_put(revision);
	client_close(&client);
}

static void check_local_manager(struct examination *exam)
{
	pid_t pid = listener_of(FABRICMGR_SOCKET);
	struct json_error error = { 0 };
	char found[PATH_MAX], dir[PATH_MAX] = "";
	const char *path =
		config_of_process(pid, found) ? found : packaged_config(FABRICMGR_CONFIG);

	if (pid >= 0)
		check_local_answers(exam);
	if (!path || access(path, R_OK))
		return;
	struct json_object *file = settings_load(path, &error);

	if (file)
		settings_path(dir, file, "tls", path, &error);
	if (json_failed(&error)) {
		finding(exam, FINDING_PROBLEM, "settings", path, "%s", error.text);
		remedy(exam, "fabricmgr does not start with this file; see fabricmgr.json(5)");
	} else if (*dir) {
		check_credentials(exam, dir, NULL);
	}
	json_object_put(file);
}

void check_managers(struct examination *exam)
{
	const struct settings *settings = exam->settings;
	bool has_credentials = settings && *settings->tls_dir &&
			       check_credentials(exam, settings->tls_dir, settings->node);

	if (exam->stats)
		check_connection(exam);
	else if (settings && !*settings->slice_file)
		try_managers(exam, has_credentials);
	check_local_manager(exam);
}
