/*
 * Takes the place of the parts of ttpd that reach the machine. A daemon with these finds no
 * interface and no route, whatever a slice names, and leaves its process as it is.
 */
#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "ttpd/discovery.h"
#include "ttpd/privileges/privileges.h"

struct netlink {
	int silent;
};

int netlink_open(struct netlink **opened)
{
	static struct netlink netlink;

	netlink.silent = eventfd(0, EFD_CLOEXEC);
	*opened = &netlink;
	return 0;
}

void netlink_close(struct netlink *netlink)
{
	close(netlink->silent);
}

int netlink_fd(const struct netlink *netlink)
{
	return netlink->silent;
}

void netlink_dispatch(struct netlink *netlink UNUSED,
		      const struct netlink_handlers *handlers UNUSED, void *context UNUSED)
{
}

void netlink_watch_routes(struct netlink *netlink UNUSED)
{
}

int netlink_get_link(struct netlink *netlink UNUSED, const char *name UNUSED,
		     unsigned ifindex UNUSED, struct kernel_link *link UNUSED)
{
	return -ENODEV;
}

int netlink_set_up(struct netlink *netlink UNUSED, unsigned ifindex UNUSED)
{
	return -ENODEV;
}

int netlink_get_route(struct netlink *netlink UNUSED, const struct ip_address *from UNUSED,
		      const struct ip_address *to UNUSED, struct kernel_route *route)
{
	*route = (struct kernel_route){ 0 };
	return -ENETUNREACH;
}

int netlink_use_neighbour(struct netlink *netlink UNUSED, const struct kernel_hop *hop UNUSED,
			  struct mac *mac UNUSED)
{
	return -ENODEV;
}

struct discovery *discovery_create(struct daemon *daemon)
{
	return (struct discovery *)daemon;
}

void discovery_destroy(struct discovery *discovery UNUSED)
{
}

void discovery_update(struct discovery *discovery UNUSED)
{
}

const struct lldp *discovery_neighbour(const struct discovery *discovery UNUSED,
				       unsigned port UNUSED)
{
	return NULL;
}

int privileges_settle(const struct settings *settings UNUSED)
{
	return 0;
}
