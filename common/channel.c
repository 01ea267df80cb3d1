#include "common/channel.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>

#define BACKLOG_MAX    (2 * MANAGER_TO_NODE_MAX)
#define FINISH_SECONDS 3

struct channel {
	struct bufferevent *stream;
	const struct channel_handlers *handlers; /* NULL once the owner has let go */
	void *context;
	size_t max_message;
	size_t searched;	/* input bytes known to hold no newline */
	const char *send_fault; /* reported from the event loop */
	bool in_handler;
	bool finishing;
};

static void destroy(struct channel *channel)
{
	bufferevent_free(channel->stream);
	free(channel);
}

static void on_flushed(struct bufferevent *stream, void *context)
{
	if (!evbuffer_get_length(bufferevent_get_output(stream)))
		destroy(context);
}

static void on_finish_failed(struct bufferevent *stream, short what, void *context)
{
	(void)stream;
	if (!(what & BEV_EVENT_CONNECTED))
		destroy(context);
}

static void release(struct channel *channel)
{
	const struct timeval patience = { .tv_sec = FINISH_SECONDS };

	if (!channel->finishing || !evbuffer_get_length(bufferevent_get_output(channel->stream))) {
		destroy(channel);
		return;
	}
	bufferevent_disable(channel->stream, EV_READ);
	bufferevent_setcb(channel->stream, NULL, on_flushed, on_finish_failed, channel);
	bufferevent_set_timeouts(channel->stream, NULL, &patience);
}

static void fail(struct channel *channel, const char *reason)
{
	channel->in_handler = true;
	channel->handlers->closed(channel->context, reason);
	release(channel);
}

/* False if the handler closed the channel, which is then gone. */
static bool leave_handler(struct channel *channel)
{
	channel->in_handler = false;
	if (channel->handlers)
		return true;
	release(channel);
	return false;
}

/* The length of the first line with its newline, or 0 if it is not complete. */
static size_t line_length(struct channel *channel, struct evbuffer *input)
{
	struct evbuffer_ptr from;

	if (evbuffer_ptr_set(input, &from, channel->searched, EVBUFFER_PTR_SET))
		return 0;
	ev_ssize_t end = evbuffer_search_eol(input, &from, NULL, EVBUFFER_EOL_LF).pos;

	channel->searched = end < 0 ? evbuffer_get_length(input) : 0;
	return end < 0 ? 0 : (size_t)end + 1;
}

static void on_input(struct bufferevent *stream, void *context)
{
	struct channel *channel = context;
	struct evbuffer *input = bufferevent_get_input(stream);

	for (;;) {
		struct json_error error = { 0 };
		size_t length = line_length(channel, input);

		if ((length ? length - 1 : channel->searched) > channel->max_message) {
			fail(channel, "a message is too long");
			return;
		}
		if (!length)
			return;
		const char *line = (const char *)evbuffer_pullup(input, (ev_ssize_t)length);
		struct json_object *message = line ? json_parse(line, length, &error) : NULL;

		if (!message) {
			fail(channel, line ? error.text : "out of memory");
			return;
		}
		evbuffer_drain(input, length);
		channel->in_handler = true;
		channel->handlers->message(channel->context, message);
		json_object_put(message);
		if (!leave_handler(channel))
			return;
	}
}

static const char *reason_of(struct bufferevent *stream, short what, int error)
{
	SSL *tls = bufferevent_openssl_get_ssl(stream);
	const char *reason = NULL;

	if (what & BEV_EVENT_TIMEOUT)
		return "timed out";
	if (tls && SSL_get_verify_result(tls) != X509_V_OK)
		return X509_verify_cert_error_string(SSL_get_verify_result(tls));
	for (unsigned long code; tls && (code = bufferevent_get_openssl_error(stream));)
		if (ERR_GET_LIB(code) == ERR_LIB_SSL)
			reason = ERR_reason_error_string(code);
	if (reason)
		return reason;
	return (what & BEV_EVENT_ERROR) && error ? strerror(error) : "the other side hung up";
}

static void on_event(struct bufferevent *stream, short what, void *context)
{
	struct channel *channel = context;

	if (channel->send_fault) {
		fail(channel, channel->send_fault);
	} else if (!(what & BEV_EVENT_CONNECTED)) {
		fail(channel, reason_of(stream, what, errno));
	} else if (channel->handlers->connected) {
		channel->in_handler = true;
		channel->handlers->connected(channel->context);
		leave_handler(channel);
	}
}

struct channel *channel_open(struct bufferevent *stream, size_t max_message,
			     const struct channel_handlers *handlers, void *context)
{
	struct channel *channel = stream ? malloc(sizeof(*channel)) : NULL;

	if (!channel) {
		if (stream)
			bufferevent_free(stream);
		return NULL;
	}
	*channel = (struct channel){ .stream = stream,
				     .handlers = handlers,
				     .context = context,
				     .max_message = max_message };
	bufferevent_setcb(stream, on_input, NULL, on_event, channel);
	bufferevent_enable(stream, EV_READ | EV_WRITE);
	return channel;
}

void channel_close(struct channel *channel)
{
	if (!channel)
		return;
	channel->handlers = NULL;
	if (!channel->in_handler)
		release(channel);
}

void channel_finish(struct channel *channel)
{
	if (channel)
		channel->finishing = !channel->send_fault;
	channel_close(channel);
}

void channel_send_text(struct channel *channel, const char *text, size_t length)
{
	struct evbuffer *output = bufferevent_get_output(channel->stream);

	if (channel->send_fault)
		return;
	if (evbuffer_get_length(output) + length > BACKLOG_MAX)
		channel->send_fault = "the other side does not read its messages";
	else if (!text || evbuffer_expand(output, length + 1) ||
		 evbuffer_add(output, text, length) || evbuffer_add(output, "\n", 1))
		channel->send_fault = "out of memory";
	if (channel->send_fault)
		bufferevent_trigger_event(channel->stream, BEV_EVENT_ERROR,
					  BEV_TRIG_DEFER_CALLBACKS);
}

void channel_send(struct channel *channel, struct json_object *message)
{
	const char *text = message ? json_print(message) : NULL;

	channel_send_text(channel, text, text ? strlen(text) : 0);
	json_object_put(message);
}

struct json_object *channel_message(const char *type)
{
	struct json_object *message = json_object_new_object();

	json_set_string(message, "type", type);
	return message;
}

void channel_answer(struct channel *channel, struct json_object *request)
{
	struct json_error error = { 0 };
	struct json_object *reply = channel_message("reply");

	json_set_uint(reply, "id", json_need_uint(request, "id", 0, UINT64_MAX, &error));
	const char *method = json_need_string(request, "method", 64, &error);

	if (strcmp(method, "ping") != 0)
		json_fail(&error, "unknown method \"%s\"", method);
	if (json_failed(&error))
		json_set_string(reply, "error", error.text);
	else
		json_set_object(reply, "result");
	channel_send(channel, reply);
}

struct bufferevent *channel_stream(const struct channel *channel)
{
	return channel->stream;
}
