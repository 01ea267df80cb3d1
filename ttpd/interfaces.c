#include "ttpd/interfaces.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/clock.h"
#include "ttpd/pause.h"
#include "xdp/ethtool.h"

/* The kernel frees a queue some time after its socket is closed. */
#define BUSY_PATIENCE (2 * SEC)
#define BUSY_RETRY    (10 * MSEC)
/* A change of the channel count is not announced on rtnetlink, and carrier may be so only late. */
#define POLL_INTERVAL (1 * SEC)

struct handover {
	unsigned number;
	const struct nics *nics; /* NULL takes them back */
	struct port_interface facts;
};

static void hand_over(struct datapath *datapath, void *argument)
{
	const struct handover *handover = argument;
	struct nic *nic =
		handover->nics ? handover->nics->of_worker[datapath_number(datapath)] : NULL;

	/* First, so that a port that is reopening never loses its neighbour. */
	ports_set_interface(&datapath->ports, handover->number, &handover->facts);
	if (!nic && handover->facts.reopening && datapath_number(datapath) == LEAD)
		ports_take_leave(&datapath->ports, handover->number, datapath->now);
	if (datapath->ports.port[handover->number].nic != nic)
		ports_set_nic(&datapath->ports, handover->number, nic);
}

static void tell_worker(struct interfaces *interfaces, unsigned number)
{
	const struct interface *interface = &interfaces->port[number];
	const struct kernel_link *link = &interface->link;
	struct handover handover = { number,
				     interface->nic ? &interface->nics : NULL,
				     { .carrier = link->carrier,
				       .mtu = link->mtu,
				       .mac = link->mac,
				       .speed_mbps = link->carrier && interface->nic
							     ? ethtool_speed_mbps(interface->name)
							     : 0,
				       .ifindex = link->ifindex,
				       .reopening = interface->reopening,
				       .tx_dropped = (uint32_t)link->tx_dropped,
				       .is_hardware = link->is_hardware,
				       .xdp = interface->xdp } };

	workers_call(&interfaces->daemon->workers, hand_over, &handover);
}

static void close_nic(struct interfaces *interfaces, unsigned number)
{
	struct interface *interface = &interfaces->port[number];
	bool was_open = interface->nic;

	interface->nic = NULL;
	interface->busy_until = 0;
	interfaces->waiting &= ~port_bit(number);
	if (was_open)
		tell_worker(interfaces, number);
	nics_close(&interface->nics);
}

static void give_up_reopening(struct interfaces *interfaces, unsigned number)
{
	if (!interfaces->port[number].reopening)
		return;
	interfaces->port[number].reopening = false;
	tell_worker(interfaces, number);
}

uint64_t interface_arrivals(const struct interface *interface)
{
	return interface->arrivals + (interface->hook ? hook_arrivals(interface->hook) : 0);
}

static void let_go(struct interfaces *interfaces, unsigned number)
{
	struct interface *interface = &interfaces->port[number];

	close_nic(interfaces, number);
	give_up_reopening(interfaces, number);
	interface->arrivals = interface_arrivals(interface);
	hook_detach(interface->hook);
	interface->hook = NULL;
	if (interface->unstripped)
		ethtool_strip_tags(interface->name, true);
	interface->unstripped = false;
	interface->pause = PAUSE_LEAVE;
	interface->link = (struct kernel_link){ 0 };
}

static void configure(struct interfaces *interfaces, unsigned number)
{
	struct interface *interface = &interfaces->port[number];
	const struct tables *tables = interfaces->daemon->tables;
	struct steer_address address = { .version = tables->address.version };

	pause_enforce(interface, tables->port[number].pause);
	if (!interface->hook)
		return;
	memcpy(address.words, tables->address.bytes, sizeof(address.words));
	hook_set_address(interface->hook, &address);
	if (tables->port[number].vlan && ethtool_strip_tags(interface->name, false))
		interface->unstripped = true;
}

static const char *remedy(int err, bool attaching)
{
	if (err == -EBUSY && attaching)
		return "it has another XDP program, perhaps another ttpd's; remove that, or use "
		       "--io packet";
	if (err == -EBUSY)
		return "another program's AF_XDP socket holds one of its queues; stop that program";
	if (err == -ENOEXEC)
		return "the kernel's verifier or a security module refuses the XDP program; see "
		       "--log-level debug, or use --io packet";
	if (err == -EPERM || err == -EACCES)
		return "run ttpd as root, or with CAP_NET_ADMIN, CAP_NET_RAW, CAP_BPF and "
		       "CAP_IPC_LOCK";
	if (err == -ENOBUFS)
		return "its buffers cannot be locked in memory; give ttpd CAP_IPC_LOCK";
	if (err == -ENOMEM || err == -E2BIG)
		return "give the interface fewer queues with `ethtool -L`";
	return "try --io generic, or --io packet if this kernel has no AF_XDP";
}

/* Buffers for jumbo frames are large, so they wait until the fabric has such frames. */
static uint32_t wanted_mtu(const struct interface *interface, const struct tables *tables)
{
	return MIN(interface->link.mtu, CLAMP(tables->mtu, MTU_ONE_BUFFER, NIC_MTU_MAX));
}

static int open_nic(struct interfaces *interfaces, unsigned number)
{
	struct interface *interface = &interfaces->port[number];
	const struct kernel_link *link = &interface->link;
	struct nic_request request = { .name = interface->name,
				       .ifindex = link->ifindex,
				       .mtu = wanted_mtu(interface, interfaces->daemon->tables),
				       .busy_poll = interfaces->daemon->settings->busy_poll };
	enum io_choice io = interfaces->daemon->settings->io;

	pause_enforce(interface, interfaces->daemon->tables->port[number].pause);
	if (io != IO_PACKET && !interface->hook) {
		struct hook_request hook = { link->ifindex, io == IO_GENERIC,
					     interfaces->shortcuts.sets ? &interfaces->shortcuts
									: NULL,
					     number };
		int err = hook_attach(&interface->hook, &hook);

		if (err)
			return err;
		configure(interfaces, number);
	}

	int err = nics_open(&interface->nics, interfaces->daemon->workers.count, number, request,
			    interface->hook);

	interface->nic = interface->nics.share[0].nic;
	return err;
}

static void log_opened(const struct interface *interface, const struct tables *tables)
{
	const struct nic *nic = interface->nic;

	log_info("port %s: open in %s mode, with %u receive queue%s", interface->name,
		 nic_mode_name(nic->mode), nic->all_queues, nic->all_queues == 1 ? "" : "s");
	if (nic->lacks_jumbo)
		log_warning("port %s: uses an MTU of %u, not %u: jumbo frames need multi-buffer "
			    "AF_XDP, which came with Linux 6.6",
			    interface->name, nic->mtu, wanted_mtu(interface, tables));
	else if (tables->id && !tables->standalone &&
		 interface->link.mtu < MIN(tables->mtu, nic->mtu))
		log_warning(
			"port %s: its MTU of %u is below the fabric's %u; raise it with `ip link "
			"set %s mtu %u`",
			interface->name, interface->link.mtu, tables->mtu, interface->name,
			tables->mtu);
}

static void try_to_open(struct interfaces *interfaces, unsigned number)
{
	struct interface *interface = &interfaces->port[number];
	int err = open_nic(interfaces, number);
	bool attaching = !interface->hook && interfaces->daemon->settings->io != IO_PACKET;

	interfaces->waiting &= ~port_bit(number);
	interface->problem[0] = '\0';
	if (!err) {
		tell_worker(interfaces, number);
		interface->reopening = false;
		log_opened(interface, interfaces->daemon->tables);
		return;
	}
	if (err == -EBUSY && !interface->busy_until)
		interface->busy_until = clock_now() + BUSY_PATIENCE;
	if (err == -EBUSY && clock_now() < interface->busy_until) {
		interfaces->waiting |= port_bit(number);
		event_after(interfaces->timer, BUSY_RETRY);
		return;
	}
	give_up_reopening(interfaces, number);
	snprintf(interface->problem, sizeof(interface->problem), "cannot %s (%s): %s",
		 attaching ? "attach" : "open", strerror(-err), remedy(err, attaching));
}

static bool is_outgrown(const struct interface *interface, const struct tables *tables)
{
	const struct nic *nic = interface->nic;

	return (wanted_mtu(interface, tables) > nic->mtu && !nic->lacks_jumbo) ||
	       (nic->mode != NIC_PACKET && ethtool_rx_queues(interface->name) != nic->all_queues);
}

/* Returns whether the worker has to know. */
static bool update_for_shortcuts(struct interface *interface, const struct kernel_link *before)
{
	struct xdp_abilities old = interface->xdp;

	interface->xdp = diagnostics_xdp(interface->link.ifindex);
	return old.sends != interface->xdp.sends ||
	       old.sends_chains != interface->xdp.sends_chains ||
	       before->tx_dropped != interface->link.tx_dropped;
}

static void update(struct interfaces *interfaces, unsigned number, const struct kernel_link *link)
{
	struct interface *interface = &interfaces->port[number];
	const struct kernel_link before = interface->link;

	interface->link = *link;

	bool news = interfaces->shortcuts.sets && update_for_shortcuts(interface, &before);

	if (interface->nic && is_outgrown(interface, interfaces->daemon->tables)) {
		interface->reopening = true;
		close_nic(interfaces, number);
	}
	if (interface->nic && (news || before.carrier != link->carrier || before.mtu != link->mtu ||
			       !mac_equal(&before.mac, &link->mac)))
		tell_worker(interfaces, number);
	if (!interface->nic && link->is_ethernet)
		try_to_open(interfaces, number);
}

static void refresh(struct interfaces *interfaces, unsigned number)
{
	struct interface *interface = &interfaces->port[number];
	struct netlink *netlink = interfaces->daemon->netlink;
	struct kernel_link link = { 0 };
	int err = netlink_get_link(netlink, interface->name, 0, &link);

	if (err && err != -ENODEV)
		return;
	if (link.ifindex != interface->link.ifindex) {
		let_go(interfaces, number);
		/* Only when we first meet it: from then on, whoever sets it down means that. */
		if (link.is_ethernet && !link.up && !netlink_set_up(netlink, link.ifindex))
			netlink_get_link(netlink, interface->name, 0, &link);
	}
	if (!link.is_ethernet)
		snprintf(interface->problem, sizeof(interface->problem), "%s",
			 err ? "no such interface" : "not an Ethernet interface");
	update(interfaces, number, &link);
}

static void find_dead_sockets(struct datapath *datapath, void *argument)
{
	uint64_t *dead = argument;

	for_each_bit(number, datapath->ports.open)
		if (datapath->ports.port[number].nic->gone)
			*dead |= port_bit(number);
}

void interfaces_refresh(struct interfaces *interfaces)
{
	uint64_t dead = 0;

	/* An interface can leave the namespace and return with the same index. */
	worker_call(interfaces->daemon->worker, find_dead_sockets, &dead);
	for_each_bit(number, dead)
		let_go(interfaces, (unsigned)number);
	event_after(interfaces->timer, POLL_INTERVAL);
	for_each_bit(number, interfaces->daemon->tables->ports)
		refresh(interfaces, (unsigned)number);
	daemon_ports_changed(interfaces->daemon);
}

void interfaces_link_event(struct interfaces *interfaces, const struct kernel_link *link,
			   bool removed)
{
	for_each_bit(number, interfaces->daemon->tables->ports) {
		const struct interface *interface = &interfaces->port[number];
		bool same_index = link->ifindex == interface->link.ifindex;
		bool same_name = !strcmp(link->name, interface->name);

		if (!same_index && !same_name)
			continue;
		if (same_index && removed)
			let_go(interfaces, (unsigned)number);
		/* A loss of carrier cannot wait for a question. A failed open makes events itself.
		 */
		if (same_index && same_name && !removed && interface->nic)
			update(interfaces, (unsigned)number, link);
		else if (!same_index || !same_name || removed)
			refresh(interfaces, (unsigned)number);
		daemon_ports_changed(interfaces->daemon);
	}
}

static void forget(struct interfaces *interfaces, unsigned number)
{
	let_go(interfaces, number);
	interfaces->arrivals += interfaces->port[number].arrivals;
	interfaces->port[number] = (struct interface){ 0 };
}

void interfaces_keep_only(struct interfaces *interfaces, const struct tables *next)
{
	for_each_bit(number, interfaces->daemon->tables->ports)
		if (strcmp(interfaces->port[number].name, next->port[number].name) != 0)
			forget(interfaces, (unsigned)number);
}

void interfaces_configure(struct interfaces *interfaces)
{
	const struct tables *tables = interfaces->daemon->tables;

	for_each_bit(number, tables->ports) {
		struct interface *interface = &interfaces->port[number];

		configure(interfaces, (unsigned)number);
		if (interface->name[0])
			continue;
		memcpy(interface->name, tables->port[number].name, IFNAMSIZ);
		refresh(interfaces, (unsigned)number);
	}
	daemon_ports_changed(interfaces->daemon);
}

int interfaces_find(const struct interfaces *interfaces, unsigned ifindex)
{
	for_each_bit(number, ifindex ? interfaces->daemon->tables->ports : 0)
		if (interfaces->port[number].link.ifindex == ifindex)
			return (int)number;
	return -ENODEV;
}

static void on_timer(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
	interfaces_refresh(context);
}

static void lend_shortcuts(struct datapath *datapath, void *maps)
{
	shortcuts_init(&datapath->shortcuts, maps, datapath->paths.salt);
}

static void start_shortcuts(struct interfaces *interfaces)
{
	int err = shortcut_maps_open(&interfaces->shortcuts);

	if (err)
		log_warning("cannot forward in XDP (%s): %s", strerror(-err), remedy(err, false));
	else
		worker_call(interfaces->daemon->worker, lend_shortcuts, &interfaces->shortcuts);
}

struct interfaces *interfaces_create(struct daemon *daemon)
{
	struct interfaces *interfaces = calloc(1, sizeof(*interfaces));

	if (!interfaces)
		return NULL;
	interfaces->daemon = daemon;
	interfaces->timer = evtimer_new(daemon->events, on_timer, interfaces);
	if (!interfaces->timer) {
		free(interfaces);
		return NULL;
	}
	if (daemon->settings->xdp_forwarding)
		start_shortcuts(interfaces);
	event_after(interfaces->timer, POLL_INTERVAL);
	return interfaces;
}

void interfaces_destroy(struct interfaces *interfaces)
{
	if (!interfaces)
		return;
	for_each_bit(number, interfaces->daemon->tables->ports)
		forget(interfaces, (unsigned)number);
	if (interfaces->shortcuts.sets)
		worker_call(interfaces->daemon->worker, lend_shortcuts,
			    &(struct shortcut_maps){ 0 });
	shortcut_maps_close(&interfaces->shortcuts);
	event_free(interfaces->timer);
	free(interfaces);
}
