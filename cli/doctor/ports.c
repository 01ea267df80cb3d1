/* Each port: its interface, driver and XDP mode, queues, MTU and pause frames. */
#include <errno.h>
#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>
#include <net/if_arp.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "cli/doctor/doctor.h"
#include "xdp/ethtool.h"
#include "xdp/nic.h"

#define QUEUES_ADVISED 4

#define KERNEL_FOR_JUMBO "6.6"

struct interface_facts {
	bool is_ethernet, up, carrier, has_xdp;
	uint32_t mtu, xdp_id;
};

/* Those that have it in Linux 6.1. To try would reset the NIC's queues. */
static const char *const drivers_with_xdp[] = {
	"atlantic", "bnxt_en", "ena",	  "hv_netvsc", "i40e",	  "ice",       "igb",
	"igc",	    "ixgbe",   "ixgbevf", "mana",      "mlx4_en", "mlx5_core", "mvneta",
	"mvpp2",    "nfp",     "qede",	  "sfc",       "tun",	  "veth",      "virtio_net",
};

static int read_xdp_attribute(const struct nlattr *attribute, void *context)
{
	struct interface_facts *facts = context;

	if (mnl_attr_get_type(attribute) == IFLA_XDP_ATTACHED)
		facts->has_xdp = mnl_attr_get_u8(attribute) != XDP_ATTACHED_NONE;
	if (mnl_attr_get_type(attribute) == IFLA_XDP_PROG_ID)
		facts->xdp_id = mnl_attr_get_u32(attribute);
	return MNL_CB_OK;
}

static int read_attribute(const struct nlattr *attribute, void *context)
{
	struct interface_facts *facts = context;

	if (mnl_attr_get_type(attribute) == IFLA_MTU)
		facts->mtu = mnl_attr_get_u32(attribute);
	if (mnl_attr_get_type(attribute) == IFLA_CARRIER)
		facts->carrier = mnl_attr_get_u8(attribute);
	if (mnl_attr_get_type(attribute) == IFLA_XDP)
		mnl_attr_parse_nested(attribute, read_xdp_attribute, facts);
	return MNL_CB_OK;
}

static int read_link(const struct nlmsghdr *message, void *context)
{
	const struct ifinfomsg *link = mnl_nlmsg_get_payload(message);
	struct interface_facts *facts = context;

	facts->is_ethernet = link->ifi_type == ARPHRD_ETHER;
	facts->up = link->ifi_flags & IFF_UP;
	return mnl_attr_parse(message, sizeof(*link), read_attribute, facts);
}

static int ask_kernel(const char *name, struct interface_facts *facts)
{
	_Alignas(struct nlmsghdr) char buffer[32 * KIB] = { 0 };
	struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
	struct mnl_socket *socket = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);

	if (!socket)
		return -errno;
	request->nlmsg_type = RTM_GETLINK;
	request->nlmsg_flags = NLM_F_REQUEST;
	mnl_nlmsg_put_extra_header(request, sizeof(struct ifinfomsg));
	mnl_attr_put_strz(request, IFLA_IFNAME, name);

	ssize_t length = mnl_socket_sendto(socket, request, request->nlmsg_len);

	if (length > 0)
		length = mnl_socket_recvfrom(socket, buffer, sizeof(buffer));
	bool failed = length < 0 || mnl_cb_run(buffer, (size_t)length, 0, 0, read_link, facts) < 0;
	int err = failed ? -errno : 0;

	mnl_socket_close(socket);
	return err;
}

/* What the daemon makes of a port whose interface is in order. */
static void check_state(struct examination *exam, const struct examined_port *port)
{
	const char *state = json_text(port->status, "state", "has carrier");
	const char *problem = json_text(port->status, "problem", NULL);
	bool broken = !strcmp(state, "down") || !strcmp(state, "miswired");

	if (!problem) {
		finding(exam, FINDING_OK, "port", port->name, "%s", state);
	} else if (strstr(problem, "in no link")) {
		finding(exam, FINDING_NOTE, "port", port->name, "%s", problem);
		remedy(exam, "to use it, see ttpcli link add --help");
	} else {
		finding(exam, broken ? FINDING_PROBLEM : FINDING_WARNING, "port", port->name,
			"%s: %s", state, problem);
		remedy(exam,
		       !strcmp(json_text(port->status, "mode", ""), "closed")
			       ? "mend that; ttpd tries again every second"
			       : "look at the cable and the far end; ttpcli link show says more");
	}
}

static void check_carrier(struct examination *exam, const struct examined_port *port,
			  const struct interface_facts *facts)
{
	if (!facts->up) {
		/* ttpd sets an interface up when it first finds it. */
		finding(exam, port->status ? FINDING_PROBLEM : FINDING_NOTE, "port", port->name,
			"it is set down");
		remedy(exam, "ip link set %s up", port->name);
	} else if (!facts->carrier) {
		finding(exam, FINDING_PROBLEM, "port", port->name, "no carrier");
		remedy(exam, "check the cable, and that the far port is up");
	} else {
		check_state(exam, port);
	}
}

static bool is_known_for_xdp(const char *driver)
{
	for (size_t i = 0; i < ARRAY_SIZE(drivers_with_xdp); i++)
		if (!strcmp(driver, drivers_with_xdp[i]))
			return true;
	return false;
}

static void check_driver(struct examination *exam, const struct examined_port *port)
{
	const char *mode = json_text(port->status, "mode", "closed");
	struct driver_names names;
	const char *driver = ethtool_driver(port->name, &names) ? "its driver" : names.name;
	bool known = is_known_for_xdp(driver);

	if (!strcmp(mode, "native") || !strcmp(mode, "zero-copy")) {
		finding(exam, FINDING_OK, "driver", port->name, "%s, in %s mode", driver, mode);
	} else if (strcmp(mode, "closed") != 0) {
		finding(exam, FINDING_WARNING, "driver", port->name,
			"%s, in %s mode, which is slow", driver, mode);
		remedy(exam, known ? "leave \"io\" at auto; if it is, the driver refused XDP: try "
				     "fewer queues and an MTU of 1500, then restart ttpd"
				   : "for full speed, use a NIC whose driver has XDP");
	} else if (known) {
		finding(exam, FINDING_OK, "driver", port->name, "%s has XDP", driver);
	} else {
		finding(exam, FINDING_WARNING, "driver", port->name,
			"%s is not known to have XDP; without it ttpd runs slowly, in generic mode",
			driver);
		remedy(exam, "start ttpd and ask again; for full speed, use a driver with XDP");
	}
}

static bool holds_our_program(const struct examined_port *port)
{
	const char *mode = json_text(port->status, "mode", "packet");

	/* A port that is attached may still be unable to open its sockets. */
	if (!strcmp(mode, "closed"))
		return strstr(json_text(port->status, "problem", ""), "cannot open");
	return strcmp(mode, "packet") != 0;
}

static void check_program(struct examination *exam, const struct examined_port *port,
			  const struct interface_facts *facts)
{
	if (!facts->has_xdp || holds_our_program(port)) {
		finding(exam, FINDING_OK, "xdp", port->name, "no other program is in the way");
	} else if (exam->daemon_hidden) {
		finding(exam, FINDING_NOTE, "xdp", port->name, "has program %u, perhaps ttpd's",
			facts->xdp_id);
		remedy(exam, "ask again once ttpd answers you");
	} else {
		finding(exam, uses_packet_sockets(exam) ? FINDING_WARNING : FINDING_PROBLEM, "xdp",
			port->name, "another XDP program, with id %u, sees its frames first",
			facts->xdp_id);
		remedy(exam,
		       "stop its owner (bpftool prog show id %u), or: ip link set %s xdp off; or "
		       "set \"io\": \"packet\"",
		       facts->xdp_id, port->name);
	}
}

static void check_queues(struct examination *exam, const char *name)
{
	unsigned queues = ethtool_rx_queues(name), workers = worker_count(exam);

	if ((queues >= workers && queues <= MAX(workers, QUEUES_ADVISED)) ||
	    uses_packet_sockets(exam)) {
		finding(exam, FINDING_OK, "queues", name, "%u receive queue%s", queues,
			queues == 1 ? "" : "s");
		return;
	}
	if (queues > NIC_QUEUES_MAX)
		finding(exam, FINDING_PROBLEM, "queues", name,
			"%u receive queues, and ttpd takes at most %d", queues, NIC_QUEUES_MAX);
	else if (queues < workers)
		finding(exam, FINDING_WARNING, "queues", name,
			"%u for %u workers, which must take turns in sending", queues, workers);
	else
		finding(exam, FINDING_WARNING, "queues", name,
			"%u receive queues; each costs memory, and one for each worker is enough",
			queues);
	/* The kernel removes no queue that has an AF_XDP socket. */
	remedy(exam, "%sethtool -L %s combined %u (with some drivers: rx %u tx %u)",
	       queues > workers ? "with ttpd stopped, " : "", name, workers, workers, workers);
}

/* A running daemon has tried it. Otherwise the kernel's version must do. */
static bool lacks_jumbo(const struct examination *exam, const struct examined_port *port)
{
	struct utsname system;

	if (strcmp(json_text(port->status, "mode", "closed"), "closed") != 0)
		return json_number(port->status, "kernel-mtu");
	return !uses_packet_sockets(exam) && !uname(&system) &&
	       strverscmp(system.release, KERNEL_FOR_JUMBO) < 0;
}

static void check_mtu(struct examination *exam, const struct examined_port *port, uint32_t mtu)
{
	const char *name = port->name;
	uint32_t wanted = MIN(exam->fabric_mtu, NIC_MTU_MAX);
	bool jumbo = (wanted ? wanted : mtu) > MTU_ONE_BUFFER;

	if (mtu < wanted) {
		finding(exam, FINDING_WARNING, "mtu", name, "%u is below the fabric's %u", mtu,
			exam->fabric_mtu);
		remedy(exam, "ip link set %s mtu %u", name, wanted);
	} else if (jumbo && lacks_jumbo(exam, port)) {
		finding(exam, FINDING_NOTE, "mtu", name,
			"ttpd uses %d of its %u: this kernel has no multi-buffer AF_XDP",
			MTU_ONE_BUFFER, mtu);
		remedy(exam, "for jumbo frames, run Linux " KERNEL_FOR_JUMBO " or later");
	} else {
		finding(exam, FINDING_OK, "mtu", name, "%u", mtu);
	}
}

static bool is_set(const char *port, const char *setting)
{
	char path[128];
	int first = EOF;

	snprintf(path, sizeof(path), "/sys/class/net/%s/%s", port, setting);

	FILE *file = fopen(path, "re");

	if (file) {
		first = fgetc(file);
		fclose(file);
	}
	return first != EOF && first != '0';
}

static void check_busy_poll(struct examination *exam, const struct examined_port *port)
{
	if (!json_flag(port->status, "busy-poll"))
		return;
	if (!json_flag(port->status, "polls-driver")) {
		finding(exam, FINDING_NOTE, "busy-poll", port->name,
			"ttpd spins, but the kernel has given it no driver to poll");
		remedy(exam,
		       "ask again after some traffic; if it stays so, do not defer its interrupts");
		return;
	}
	if (is_set(port->name, "napi_defer_hard_irqs") && is_set(port->name, "gro_flush_timeout")) {
		finding(exam, FINDING_OK, "busy-poll", port->name, "its interrupts are held back");
		return;
	}
	finding(exam, FINDING_WARNING, "busy-poll", port->name,
		"ttpd polls the driver, but interrupts still run it too");
	remedy(exam,
	       "cd /sys/class/net/%s; echo 2 >napi_defer_hard_irqs; echo 200000 >gro_flush_timeout",
	       port->name);
}

static void check_pause(struct examination *exam, const struct examined_port *port)
{
	struct pause_setting pause;
	bool supported = !ethtool_get_pause(port->name, &pause), wanted = port->pause == PAUSE_ON;
	const char *rx = pause.rx ? "on" : "off", *tx = pause.tx ? "on" : "off";
	const char *how = pause.negotiated ? ", negotiated" : "";

	if (!supported && wanted) {
		finding(exam, FINDING_WARNING, "pause", port->name,
			"configured on, but the driver has no pause frames");
		remedy(exam, "remove \"pause\" from this port");
	} else if (!supported) {
		finding(exam, FINDING_OK, "pause", port->name, "the driver has no pause frames");
	} else if (port->pause && (pause.negotiated || pause.rx != wanted || pause.tx != wanted)) {
		finding(exam, port->status ? FINDING_WARNING : FINDING_NOTE, "pause", port->name,
			"configured %s, but rx is %s and tx is %s%s", wanted ? "on" : "off", rx, tx,
			how);
		remedy(exam,
		       "ttpd sets it as it opens the port; by hand: ethtool -A %s autoneg off rx "
		       "%s tx %s",
		       port->name, wanted ? "on" : "off", wanted ? "on" : "off");
	} else if (!port->pause && (pause.rx || pause.tx)) {
		finding(exam, FINDING_NOTE, "pause", port->name,
			"rx %s, tx %s%s; TTP needs none, and a paused port holds up all channels",
			rx, tx, how);
		remedy(exam,
		       "unless other traffic needs them, give this end of its link \"pause\": "
		       "false");
	} else {
		finding(exam, FINDING_OK, "pause", port->name, "rx %s, tx %s%s", rx, tx, how);
	}
}

static void check_port(struct examination *exam, const struct examined_port *port)
{
	struct interface_facts facts = { 0 };
	int err = ask_kernel(port->name, &facts);

	if (err || !facts.is_ethernet) {
		finding(exam, FINDING_PROBLEM, "port", port->name, "%s",
			err == -ENODEV ? "no such interface"
			: err	       ? strerror(-err)
				       : "not an Ethernet interface");
		remedy(exam, "ip link lists this host's interfaces; correct the name, or load the "
			     "NIC's driver");
		return;
	}
	check_carrier(exam, port, &facts);
	check_driver(exam, port);
	check_program(exam, port, &facts);
	check_queues(exam, port->name);
	check_mtu(exam, port, facts.mtu);
	check_busy_poll(exam, port);
	check_pause(exam, port);
}

static bool daemon_is_elsewhere(const struct examination *exam)
{
	struct stat ours, its;
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/ns/net", exam->daemon_pid);
	return !stat(path, &its) && !stat("/proc/self/ns/net", &ours) && its.st_ino != ours.st_ino;
}

void check_ports(struct examination *exam)
{
	bool elsewhere = daemon_is_elsewhere(exam);

	if (elsewhere) {
		finding(exam, FINDING_NOTE, "port", NULL,
			"interfaces not checked: ttpd is in another network namespace");
		remedy(exam, "nsenter -n -t %d ttpcli doctor", exam->daemon_pid);
	} else if (!exam->port_count) {
		finding(exam, FINDING_NOTE, "port", NULL, "none is known yet");
		remedy(exam, "name the interfaces to check: ttpcli doctor eth1");
	}
	for (const struct examined_port *port = exam->ports; port < exam->ports + exam->port_count;
	     port++) {
		if (!elsewhere)
			check_port(exam, port);
		else if (port->status)
			check_state(exam, port);
	}
}
