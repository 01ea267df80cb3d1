#include "ttpd/packing.h"

#include "ttpd/crew/post.h"
#include "ttpd/port/protection.h"

/*
 * A repaired gap frees many frames at once. They go on at about the pace of a port's own batches,
 * or they would overrun an output that is no slower than the link.
 */
#define UNPACK_BATCH NIC_BATCH

static bool unpack(struct datapath *datapath, unsigned in)
{
	struct port *port = &datapath->ports.port[in];
	struct nic_frame frame;
	unsigned count = 0;

	for (; count < UNPACK_BATCH && port->retry_receiver &&
	       protection_unpack(&datapath->ports, port, &frame);
	     count++)
		if (!datapath->desk || post_sort(datapath->desk, in, &frame, 1))
			datapath_input(datapath, in, &frame);
	port->unpacked += count;
	return count;
}

bool packing_receive(struct datapath *datapath)
{
	bool busy = false;

	for_each_bit(number, datapath->ports.protecting)
		busy |= unpack(datapath, (unsigned)number);
	return busy;
}

bool packing_send(struct datapath *datapath)
{
	struct ports *ports = &datapath->ports;
	bool busy = false;

	for_each_bit(number, ports->protecting) {
		if (desk_follows(datapath->desk)) {
			busy |= ports->port[number].holds &&
				post_outbound(datapath->desk, (unsigned)number);
			continue;
		}
		busy |= protection_send(ports, (unsigned)number, datapath->now);
		if (datapath->desk && protection_has_room(ports, &ports->port[number]))
			post_allowances(datapath->desk, (unsigned)number);
	}
	return busy;
}

uint64_t packing_deadline(const struct datapath *datapath)
{
	uint64_t deadline = NEVER;

	for_each_bit(number, datapath->ports.protecting)
		deadline = MIN(deadline,
			       protection_deadline(&datapath->ports.port[number], datapath->now));
	return deadline;
}
