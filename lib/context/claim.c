#include "lib/context/claim.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/internal.h"

int claim_open(const struct context_request *request)
{
	struct library_request asked = { .operation = LIBRARY_CLAIM };
	struct library_reply reply;

	_Static_assert(sizeof(*request) <= sizeof(asked.name),
		       "a claim travels in place of a name");
	memcpy(asked.name, request, sizeof(*request));

	int claim = library_ask(&asked);

	if (claim < 0)
		return claim;
	if (recv(claim, &reply, sizeof(reply), MSG_DONTWAIT) != sizeof(reply))
		reply.error = -EPROTO;
	if (reply.error)
		close(claim);
	return reply.error ? reply.error : claim;
}

/* The daemon writes each offer in one piece. */
int claim_read(int claim, struct context_offer *offer)
{
	struct context_offer next;
	ssize_t length;
	int found = 0;

	while ((length = recv(claim, &next, sizeof(next), MSG_DONTWAIT)) == sizeof(next)) {
		*offer = next;
		found = 1;
	}
	return found || (length < 0 && errno == EAGAIN) ? found : -ENOTCONN;
}

void claim_renew(int claim, uint32_t generation)
{
	send(claim, &generation, sizeof(generation), MSG_DONTWAIT | MSG_NOSIGNAL);
}
