/* `hello` prints the messages that it gets; `hello NODE TEXT` sends it one. */
#include <stdio.h>
#include <string.h>
#include <ttp.h>

int main(int argc, char **argv)
{
	struct ttp_address to = { .service = 7000 };
	struct ttp_endpoint *endpoint = NULL;
	struct ttp_message got;
	char text[256];
	ssize_t result = ttp_open(&endpoint, argc == 3 ? TTP_ANY_SERVICE : to.service, 0);

	if (!result && argc == 3) {
		if (!(result = ttp_resolve(argv[1], &to.node)) &&
		    !(result = ttp_send(endpoint, to, argv[2], strlen(argv[2]), TTP_FOREVER)))
			result = ttp_flush(endpoint, to, TTP_FOREVER);
	}
	while (result >= 0 && argc != 3) {
		result = ttp_recv(endpoint, text, sizeof(text), &got, TTP_TRUNCATE, TTP_FOREVER);
		if (result >= 0)
			printf("node %u says: %.*s\n", got.from.node, (int)result, text);
		fflush(stdout);
	}
	if (result < 0)
		fprintf(stderr, "hello: %s\n", ttp_strerror((int)result));
	ttp_close(endpoint);
	return result < 0;
}
