#include "tests/fuzz/http.h"

#include <libxml/parser.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "common/json.h"

#define REPLY_MAX   MIB
#define QUIET_TURNS 2

void http_settle(struct event_base *base)
{
	for (unsigned quiet = 0; quiet < QUIET_TURNS;) {
		event_base_get_max_events(base, EVENT_BASE_COUNT_ACTIVE, true);
		event_base_loop(base, EVLOOP_NONBLOCK);
		quiet = event_base_get_max_events(base, EVENT_BASE_COUNT_ACTIVE, true) ? 0
										       : quiet + 1;
	}
}

int http_connect(const struct sockaddr_un *address, socklen_t size)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);

	require(!connect(fd, (const struct sockaddr *)address, size));
	return fd;
}

void http_send(int fd, struct reader *input)
{
	char *head = read_text(input), *body = read_text(input);

	dprintf(fd, "%s\r\nContent-Length: %zu\r\n\r\n%s", head, strlen(body), body);
	free(head);
	free(body);
}

static void check_json(const char *body, size_t length)
{
	struct json_tokener *tokener = json_tokener_new_ex(1024);

	json_tokener_set_flags(tokener, JSON_TOKENER_STRICT | JSON_TOKENER_VALIDATE_UTF8);

	struct json_object *parsed = json_tokener_parse_ex(tokener, body, (int)length);

	if (!parsed)
		printf("%.*s\n", (int)length, body);
	require(parsed);
	json_object_put(parsed);
	json_tokener_free(tokener);
}

static void check_xml(const char *body, size_t length)
{
	xmlDoc *parsed = xmlReadMemory(body, (int)length, NULL, NULL,
				       XML_PARSE_NONET | XML_PARSE_NOERROR | XML_PARSE_NOWARNING);

	if (!parsed)
		printf("%.*s\n", (int)length, body);
	require(parsed);
	xmlFreeDoc(parsed);
}

/* Whatever the client said, a body is what its type says, and a header stays one line. */
int http_check_reply(int fd)
{
	static char reply[REPLY_MAX];
	ssize_t length = recv(fd, reply, sizeof(reply) - 1, 0);

	if (length <= 0)
		return 0;
	reply[length] = '\0';

	char *body = strstr(reply, "\r\n\r\n");

	/* More of a stream, or of a long reply. */
	if (strncmp(reply, "HTTP/", 5) != 0 || !body)
		return 0;
	body[2] = '\0';
	body += 4;
	for (const char *at = reply; *at; at++)
		require((*at == '\r') == (at[1] == '\n'));

	const char *field = strstr(reply, "\nContent-Length: ");
	size_t promised = field ? strtoul(strchr(field, ' '), NULL, 10) : 0;
	int status = (int)strtol(strchr(reply, ' '), NULL, 10);

	/* A reply to HEAD has none, so another reply may follow. */
	if (!promised || promised > (size_t)(reply + length - body) || !strncmp(body, "HTTP/", 5))
		return status;
	if (strstr(reply, "\nContent-Type: " HTTP_DATA_JSON))
		check_json(body, promised);
	else if (strstr(reply, "\nContent-Type: " HTTP_DATA_XML))
		check_xml(body, promised);
	return status;
}

void check_json_lines(int fd)
{
	static char lines[256 * KIB];
	ssize_t length = fd < 0 ? 0 : recv(fd, lines, sizeof(lines), 0);

	for (char *line = lines, *end;
	     length > 0 && (end = memchr(line, '\n', (size_t)(lines + length - line)));
	     line = end + 1) {
		struct json_error error = { 0 };

		json_object_put(json_parse(line, (size_t)(end - line), &error));
		if (json_failed(&error))
			printf("%s: %.*s\n", error.text, (int)(end - line), line);
		require(!json_failed(&error));
	}
}

void seed_request(const char *request, const char *type, const char *body)
{
	int line = (int)strcspn(request, "\r");

	seed_printf("%.*s HTTP/1.1\r\nHost: h%s", line, request, request + line);
	if (type)
		seed_printf("\r\nContent-Type: %s", type);
	seed_text("");
	seed_text(body ? body : "");
}
