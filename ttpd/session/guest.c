#include "ttpd/session/guest.h"

#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "ttpd/session/janitor.h"

/* Else a read would skip an urgent byte, and close what came with it. */
void guest_admit(int socket)
{
	setsockopt(socket, SOL_SOCKET, SO_OOBINLINE, &(int){ 1 }, sizeof(int));
}

/*
 * It looks first, which leaves the descriptors in the socket. The bytes are then taken only if we
 * hold a copy of every descriptor among them, so that the kernel's is not the last.
 */
ssize_t guest_receive(int socket, void *buffer, size_t size, int *fd)
{
	union {
		struct cmsghdr header;
		char space[CMSG_SPACE(sizeof(int))];
	} control = { .space = { 0 } };
	struct iovec data = { buffer, size };
	/* With no padding there is room for exactly one. */
	struct msghdr message = { .msg_iov = &data,
				  .msg_iovlen = 1,
				  .msg_control = fd ? control.space : NULL,
				  .msg_controllen = fd ? CMSG_LEN(sizeof(int)) : 0 };
	ssize_t count = recvmsg(socket, &message, MSG_PEEK | MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
	int came = -1;

	if (count < 0)
		count = -errno;
	else if (CMSG_FIRSTHDR(&message) && control.header.cmsg_type == SCM_RIGHTS)
		memcpy(&came, CMSG_DATA(&control.header), sizeof(came));
	if (count > 0 && (message.msg_flags & MSG_CTRUNC ||
			  recv(socket, buffer, (size_t)count, MSG_DONTWAIT) != count))
		count = -EPROTO;
	if (fd)
		*fd = came;
	return count;
}

/* Even an empty one goes to a janitor: some kernels collect others' lost descriptors in a close. */
void guest_close(int socket)
{
	int unread = 1;

	shutdown(socket, SHUT_RDWR);
	ioctl(socket, FIONREAD, &unread);
	(unread ? janitor_close_suspect : janitor_close)(socket);
}
