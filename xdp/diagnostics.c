#include "xdp/diagnostics.h"

#include <libmnl/libmnl.h>
#include <linux/ethtool_netlink.h>
#include <linux/genetlink.h>
#include <math.h>
#include <sys/socket.h>

#include "common/bytes.h"
#include "common/util.h"
#include "xdp/ethtool.h"

/* Byte 0 of a module's memory. */
#define MODULE_SFP	 0x03
#define MODULE_QSFP	 0x0c
#define MODULE_QSFP_PLUS 0x0d
#define MODULE_QSFP28	 0x11
#define MODULE_SIZE	 512

#define SFP_MONITORING		 92
#define SFP_CALIBRATED		 0x60 /* it monitors, and needs no constants applied */
#define SFP_TX_POWER		 (256 + 102)
#define SFP_RX_POWER		 (256 + 104)
#define QSFP_RX_POWER		 34
#define QSFP_TX_POWER		 50
#define QSFP_LANES		 4
#define QSFP_TECHNOLOGY		 147
#define QSFP_FIRST_COPPER	 0xa0
#define POWER_UNITS_IN_MILLIWATT 10000.0

/* The least that a module can report, 0.1 microwatts, stands for no light as well. */
static int32_t weakest_mdbm(const uint8_t *readings, unsigned lanes)
{
	unsigned least = UINT16_MAX;

	for (size_t lane = 0; lane < lanes; lane++)
		least = MIN(least, get16(readings + 2 * lane));
	return (int32_t)lround(10000 * log10(MAX(least, 1) / POWER_UNITS_IN_MILLIWATT));
}

void diagnostics_read_module(struct diagnostics *diagnostics, const uint8_t *memory, size_t size)
{
	if (size >= MODULE_SIZE && memory[0] == MODULE_SFP &&
	    (memory[SFP_MONITORING] & SFP_CALIBRATED) == SFP_CALIBRATED) {
		diagnostics->has_power = true;
		diagnostics->rx_power_mdbm = weakest_mdbm(memory + SFP_RX_POWER, 1);
		diagnostics->tx_power_mdbm = weakest_mdbm(memory + SFP_TX_POWER, 1);
	} else if (size > QSFP_TECHNOLOGY && memory[QSFP_TECHNOLOGY] < QSFP_FIRST_COPPER &&
		   (memory[0] == MODULE_QSFP || memory[0] == MODULE_QSFP_PLUS ||
		    memory[0] == MODULE_QSFP28)) {
		diagnostics->has_power = true;
		diagnostics->rx_power_mdbm = weakest_mdbm(memory + QSFP_RX_POWER, QSFP_LANES);
		diagnostics->tx_power_mdbm = weakest_mdbm(memory + QSFP_TX_POWER, QSFP_LANES);
	}
}

/* Of linux/netdev.h, which is newer than Debian 12's headers. */
#define NETDEV_FAMILY	    "netdev"
#define NETDEV_GET	    1
#define NETDEV_IFINDEX	    1
#define NETDEV_XDP_FEATURES 3
#define NETDEV_SENDS	    0x04
#define NETDEV_SENDS_CHAINS 0x40

struct conversation {
	struct mnl_socket *socket;
	_Alignas(struct nlmsghdr) char buffer[8192];
};

static struct nlmsghdr *begin(struct conversation *talk, uint16_t family, uint8_t command)
{
	struct nlmsghdr *request = mnl_nlmsg_put_header(talk->buffer);
	struct genlmsghdr *header = mnl_nlmsg_put_extra_header(request, sizeof(*header));

	request->nlmsg_type = family;
	request->nlmsg_flags = NLM_F_REQUEST;
	*header = (struct genlmsghdr){ .cmd = command, .version = 1 };
	return request;
}

static const struct nlattr *find(const void *attributes, size_t size, uint16_t type)
{
	const char *end = (const char *)attributes + size;

	for (const struct nlattr *each = attributes;
	     mnl_attr_ok(each, (int)(end - (const char *)each)); each = mnl_attr_next(each))
		if (mnl_attr_get_type(each) == type)
			return each;
	return NULL;
}

/* Sends the request in the buffer, and returns one attribute of the reply, or NULL. */
static const struct nlattr *ask(struct conversation *talk, uint16_t type)
{
	const struct nlmsghdr *message = (const void *)talk->buffer;

	if (mnl_socket_sendto(talk->socket, message, message->nlmsg_len) < 0)
		return NULL;

	ssize_t size = mnl_socket_recvfrom(talk->socket, talk->buffer, sizeof(talk->buffer));

	if (!mnl_nlmsg_ok(message, (int)size) || message->nlmsg_type < NLMSG_MIN_TYPE ||
	    mnl_nlmsg_get_payload_len(message) < GENL_HDRLEN)
		return NULL;
	return find(mnl_nlmsg_get_payload_offset(message, GENL_HDRLEN),
		    mnl_nlmsg_get_payload_len(message) - GENL_HDRLEN, type);
}

/* The total comes first, and then each lane's count. It is empty if the driver has none. */
static bool read_total(const struct nlattr *statistics, uint16_t type, uint64_t *total)
{
	const struct nlattr *counts =
		find(mnl_attr_get_payload(statistics), mnl_attr_get_payload_len(statistics), type);

	if (!counts || mnl_attr_get_payload_len(counts) < sizeof(*total))
		return false;
	*total = mnl_attr_get_u64(counts);
	return true;
}

/* NULL if the kernel has no such family. */
static struct nlmsghdr *begin_in(struct conversation *talk, const char *name, uint8_t command)
{
	mnl_attr_put_strz(begin(talk, GENL_ID_CTRL, CTRL_CMD_GETFAMILY), CTRL_ATTR_FAMILY_NAME,
			  name);

	const struct nlattr *family = ask(talk, CTRL_ATTR_FAMILY_ID);

	return family ? begin(talk, mnl_attr_get_u16(family), command) : NULL;
}

static void read_fec(struct conversation *talk, struct diagnostics *diagnostics, unsigned ifindex)
{
	struct nlmsghdr *request = begin_in(talk, ETHTOOL_GENL_NAME, ETHTOOL_MSG_FEC_GET);

	if (!request)
		return;

	struct nlattr *header = mnl_attr_nest_start(request, ETHTOOL_A_FEC_HEADER);

	mnl_attr_put_u32(request, ETHTOOL_A_HEADER_DEV_INDEX, ifindex);
	mnl_attr_put_u32(request, ETHTOOL_A_HEADER_FLAGS,
			 ETHTOOL_FLAG_STATS | ETHTOOL_FLAG_COMPACT_BITSETS);
	mnl_attr_nest_end(request, header);

	const struct nlattr *statistics = ask(talk, ETHTOOL_A_FEC_STATS);

	diagnostics->has_fec =
		statistics &&
		read_total(statistics, ETHTOOL_A_FEC_STAT_CORRECTED, &diagnostics->fec_corrected) &&
		read_total(statistics, ETHTOOL_A_FEC_STAT_UNCORR, &diagnostics->fec_uncorrectable);
}

void diagnostics_read_fec(struct diagnostics *diagnostics, unsigned ifindex)
{
	struct conversation talk = { .socket = mnl_socket_open2(NETLINK_GENERIC, SOCK_CLOEXEC) };

	if (!talk.socket)
		return;
	read_fec(&talk, diagnostics, ifindex);
	mnl_socket_close(talk.socket);
}

void diagnostics_read(struct diagnostics *diagnostics, const char *interface, unsigned ifindex)
{
	uint8_t memory[MODULE_SIZE];

	*diagnostics = (struct diagnostics){ 0 };
	diagnostics_read_module(diagnostics, memory,
				ethtool_module_memory(interface, memory, sizeof(memory)));
	diagnostics_read_fec(diagnostics, ifindex);
}

struct xdp_abilities diagnostics_xdp(unsigned ifindex)
{
	struct conversation talk = { .socket = mnl_socket_open2(NETLINK_GENERIC, SOCK_CLOEXEC) };
	struct nlmsghdr *request = talk.socket ? begin_in(&talk, NETDEV_FAMILY, NETDEV_GET) : NULL;
	uint64_t features = 0;

	if (request) {
		mnl_attr_put_u32(request, NETDEV_IFINDEX, ifindex);

		const struct nlattr *answer = ask(&talk, NETDEV_XDP_FEATURES);

		if (answer && mnl_attr_get_payload_len(answer) == sizeof(features))
			features = mnl_attr_get_u64(answer);
	}
	if (talk.socket)
		mnl_socket_close(talk.socket);
	return (struct xdp_abilities){ features & NETDEV_SENDS, features & NETDEV_SENDS_CHAINS };
}
