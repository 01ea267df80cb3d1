/* `echo` sends back what it gets on service 7, from a libevent loop that never blocks. */
#include <errno.h>
#include <event2/event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ttp.h>

#define SERVICE	    7
#define MESSAGE_MAX (16 << 20)

static struct ttp_endpoint *endpoint;
static int failure;

/* The copy belongs to the library until it is reaped. */
static void reply(struct ttp_address to, const void *bytes, size_t size)
{
	void *copy = malloc(size + 1);

	if (copy && ttp_post(endpoint, to, memcpy(copy, bytes, size), size, copy))
		free(copy);
}

static void on_readable(evutil_socket_t fd, short what, void *loop)
{
	static char buffer[MESSAGE_MAX];
	struct ttp_completion done;
	struct ttp_message got;
	ssize_t size;

	(void)fd;
	(void)what;
	while ((size = ttp_recv(endpoint, buffer, sizeof(buffer), &got, TTP_TRUNCATE, 0)) >= 0)
		reply(got.from, buffer, (size_t)size);
	while (ttp_reap(endpoint, &done, 1, 0) == 1)
		free(done.cookie);
	if (size != -EAGAIN) {
		failure = (int)size;
		event_base_loopbreak(loop);
	}
}

static int serve(int fd)
{
	struct event_base *loop = event_base_new();
	struct event *event = event_new(loop, fd, EV_READ | EV_PERSIST, on_readable, loop);

	if (!loop || !event || event_add(event, NULL) || event_base_dispatch(loop))
		return -ENOMEM;
	event_free(event);
	event_base_free(loop);
	return failure;
}

int main(void)
{
	int result = ttp_open(&endpoint, SERVICE, 0);

	if (!result)
		result = ttp_fd(endpoint);
	if (result >= 0)
		result = serve(result);
	fprintf(stderr, "echo: %s\n", ttp_strerror(result));
	ttp_close(endpoint);
	return 1;
}
