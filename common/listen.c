#include "common/listen.h"

#include <event2/event.h>
#include <event2/listener.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/log.h"
#include "common/rundir.h"
#include "common/util.h"

#define STREAM		  (SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC)
#define ACCEPT_PAUSE_USEC 100000

static int listen_at(const struct sockaddr *address, socklen_t size)
{
	int fd = socket(address->sa_family, STREAM, 0), on = 1;

	if (fd < 0)
		return -errno;
	if (address->sa_family != AF_UNIX) {
		setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
		/* A message can be several TLS records, and the second would wait for an ACK. */
		setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	}
	int result = bind(fd, address, size) || listen(fd, SOMAXCONN) ? -errno : fd;

	if (result < 0)
		close(fd);
	return result;
}

static bool is_served(const struct sockaddr_un *address)
{
	int fd = socket(AF_UNIX, STREAM, 0);
	bool served = fd >= 0 && (!connect(fd, address, sizeof(*address)) || errno == EAGAIN);

	if (fd >= 0)
		close(fd);
	return served;
}

int listen_unix(const char *dir, const char *name, struct sockaddr_un *address)
{
	struct sockaddr_un wanted;

	if (rundir_address(&wanted, dir, name)) {
		log_error("%s is too long for a socket's path; set TTP_RUNDIR to a shorter one",
			  dir);
		return -ENAMETOOLONG;
	}
	if (is_served(&wanted)) {
		log_error("%s: another manager is running; stop it, or set TTP_RUNDIR",
			  wanted.sun_path);
		return -EADDRINUSE;
	}
	mkdir(dir, 0755);
	unlink(wanted.sun_path);
	mode_t mask = umask(0117);
	int fd = listen_at((struct sockaddr *)&wanted, sizeof(wanted));

	umask(mask);
	if (fd < 0)
		log_error(
			"cannot listen on %s: %s; set TTP_RUNDIR to a directory that you may write "
			"to",
			wanted.sun_path, strerror(-fd));
	else
		*address = wanted;
	return fd;
}

static struct addrinfo *resolve(const char *where, unsigned default_port)
{
	const struct addrinfo hints = { .ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM };
	bool bracket = *where == '[';
	int host_length = (int)strcspn(where + bracket, bracket ? "]" : ":");
	char host[NI_MAXHOST], service[8], *rest = (char *)where + bracket + host_length;
	bool closed = !bracket || *rest == ']';
	struct addrinfo *found = NULL;

	rest += bracket && closed;
	unsigned long port = *rest == ':' ? strtoul(rest + 1, &rest, 10) : default_port;

	if (!closed || *rest || !port || port > UINT16_MAX) {
		log_error("cannot listen on \"%s\": write HOST:PORT or [IPV6]:PORT", where);
		return NULL;
	}
	snprintf(host, sizeof(host), "%.*s", host_length, where + bracket);
	snprintf(service, sizeof(service), "%lu", port);
	int err = getaddrinfo(*host ? host : NULL, service, &hints, &found);

	if (err)
		log_error("cannot listen on \"%s\": %s", where, gai_strerror(err));
	return found;
}

/* Frees the address, which may be NULL. */
static int listen_resolved(const char *where, struct addrinfo *address)
{
	if (!address)
		return -EINVAL;
	int fd = listen_at(address->ai_addr, address->ai_addrlen);

	freeaddrinfo(address);
	if (fd < 0)
		log_error("cannot listen on %s: %s; choose a free port and an address of this host",
			  where, strerror(-fd));
	return fd;
}

int listen_tcp(const char *where, unsigned default_port)
{
	return listen_resolved(where, resolve(where, default_port));
}

static bool is_loopback(const struct sockaddr *address)
{
	const struct sockaddr_in *ipv4 = (const void *)address;
	const struct sockaddr_in6 *ipv6 = (const void *)address;

	return address->sa_family == AF_INET
		       ? ntohl(ipv4->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET
		       : IN6_IS_ADDR_LOOPBACK(&ipv6->sin6_addr);
}

int listen_loopback(const char *where)
{
	struct addrinfo *address = resolve(where, 0);

	if (address && !is_loopback(address->ai_addr)) {
		log_error("cannot listen on %s: plain HTTP is served only on loopback; use "
			  "127.0.0.1, or HTTPS",
			  where);
		freeaddrinfo(address);
		return -EINVAL;
	}
	return listen_resolved(where, address);
}

const char *listen_default_host(const char *where, char text[LISTEN_TEXT_MAX])
{
	if (where[strspn(where, "0123456789")])
		return where;
	snprintf(text, LISTEN_TEXT_MAX, "127.0.0.1:%s", where);
	return text;
}

static void resume(UNUSED evutil_socket_t fd, UNUSED short what, void *listener)
{
	evconnlistener_enable(listener);
}

void listen_pause(struct evconnlistener *listener)
{
	const struct timeval pause = { .tv_usec = ACCEPT_PAUSE_USEC };

	if (!event_base_once(evconnlistener_get_base(listener), -1, EV_TIMEOUT, resume, listener,
			     &pause))
		evconnlistener_disable(listener);
}
