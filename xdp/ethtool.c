#include "xdp/ethtool.h"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/util.h"

static bool ask(const char *interface, void *command)
{
	struct ifreq request = { .ifr_data = command };
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return false;
	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", interface);

	bool answered = ioctl(fd, SIOCETHTOOL, &request) == 0;

	close(fd);
	return answered;
}

unsigned ethtool_rx_queues(const char *interface)
{
	struct ethtool_channels channels = { .cmd = ETHTOOL_GCHANNELS };

	return ask(interface, &channels) ? MAX(channels.combined_count + channels.rx_count, 1) : 1;
}

unsigned ethtool_rx_ring(const char *interface)
{
	struct ethtool_ringparam rings = { .cmd = ETHTOOL_GRINGPARAM };

	return ask(interface, &rings) ? rings.rx_pending : 0;
}

bool ethtool_strip_tags(const char *interface, bool strip)
{
	struct ethtool_value flags = { .cmd = ETHTOOL_GFLAGS };

	if (!ask(interface, &flags) || !!(flags.data & ETH_FLAG_RXVLAN) == strip)
		return false;
	flags.cmd = ETHTOOL_SFLAGS;
	flags.data ^= ETH_FLAG_RXVLAN;
	return ask(interface, &flags);
}
