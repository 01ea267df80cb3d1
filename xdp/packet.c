/* The AF_PACKET backend, for hosts where XDP cannot be had. The kernel sees our frames too. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/bytes.h"
#include "common/frame.h"
#include "common/util.h"
#include "xdp/nic.h"

#define BUFFER_PLAIN 4096
#define BUFFER_JUMBO (10 * 1024)
#define TAG_SIZE     4
#define SOCKET_BYTES (4 * MIB)

struct slot {
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct tpacket_auxdata))];
	struct iovec vector;
	uint8_t *bytes;
};

struct packet_nic {
	struct nic nic;
	int socket;
	uint32_t buffer_size;
	uint64_t overflows, too_long;
	struct mark_counts tally;
	struct mmsghdr received[NIC_BATCH];
	struct slot slots[NIC_BATCH];
	uint8_t buffers[]; /* to send from, and then those of the slots */
};

static struct packet_nic *packet_of(const struct nic *nic)
{
	return container_of(nic, struct packet_nic, nic);
}

/* The kernel moves a tag out of the frame before we see it. */
static struct nic_frame restore_tag(struct mmsghdr *message, struct slot *slot)
{
	const struct cmsghdr *header = CMSG_FIRSTHDR(&message->msg_hdr);
	struct tpacket_auxdata extra = { 0 };

	if (header && header->cmsg_type == PACKET_AUXDATA)
		memcpy(&extra, CMSG_DATA(header), sizeof(extra));
	if (!(extra.tp_status & TP_STATUS_VLAN_VALID))
		return (struct nic_frame){ slot->bytes + TAG_SIZE, message->msg_len };
	memmove(slot->bytes, slot->bytes + TAG_SIZE, FRAME_ETHERTYPE);
	put16(put16(slot->bytes + FRAME_ETHERTYPE, ETH_P_8021Q), extra.tp_vlan_tci);
	return (struct nic_frame){ slot->bytes, message->msg_len + TAG_SIZE };
}

static void count_mark(struct mark_counts *tally, struct nic_frame frame)
{
	uint32_t header =
		ETH_HLEN + (get16(frame.data + FRAME_ETHERTYPE) == ETH_P_8021Q ? TAG_SIZE : 0);

	if (frame.length <= header + MARK_OFFSET)
		return;

	const uint8_t *body = frame.data + header;
	unsigned ethertype = get16(body - 2), mark = frame_mark(ethertype, body);

	tally->tests += frame_is_link_test(ethertype, body);
	tally->frames[mark % MARK_COLOURS] += mark != 0;
	tally->full[mark % MARK_COLOURS] += (mark & MARK_FULL) != 0;
}

static unsigned packet_receive(struct nic *nic, struct nic_frame *frames)
{
	struct packet_nic *packet = packet_of(nic);
	int count = recvmmsg(packet->socket, packet->received, NIC_BATCH, MSG_DONTWAIT, NULL);
	unsigned kept = 0;

	for (int i = 0; i < count; i++) {
		frames[kept] = restore_tag(&packet->received[i], &packet->slots[i]);
		count_mark(&packet->tally, frames[kept]);
		if (frames[kept].length <= NIC_HEADER + nic->mtu)
			kept++;
		else
			packet->too_long++;
	}
	if (count > 0 && !kept)
		nic_release(nic);
	return kept;
}

static void packet_release(struct nic *nic)
{
	struct packet_nic *packet = packet_of(nic);

	for (unsigned i = 0; i < NIC_BATCH; i++) {
		struct slot *slot = &packet->slots[i];

		slot->vector =
			(struct iovec){ slot->bytes + TAG_SIZE, packet->buffer_size - TAG_SIZE };
		packet->received[i].msg_hdr = (struct msghdr){
			.msg_iov = &slot->vector,
			.msg_iovlen = 1,
			.msg_control = slot->control,
			.msg_controllen = sizeof(slot->control),
		};
	}
}

static bool packet_flush(struct nic *nic)
{
	struct mmsghdr messages[NIC_TX_DEPTH];
	struct iovec vectors[NIC_TX_DEPTH];
	unsigned done = 0;

	for (unsigned i = 0; i < nic->batched; i++) {
		vectors[i] = (struct iovec){ nic->batch[i].data, nic->batch[i].length };
		messages[i].msg_hdr = (struct msghdr){ .msg_iov = &vectors[i], .msg_iovlen = 1 };
	}
	while (done < nic->batched) {
		int sent = sendmmsg(packet_of(nic)->socket, messages + done, nic->batched - done,
				    MSG_DONTWAIT);

		if (sent < 0 && errno == EAGAIN)
			break;
		if (sent < 0) {
			nic->gone |= errno == ENXIO;
			nic->tx_refused++;
		}
		done += (unsigned)MAX(sent, 1);
	}
	for (unsigned i = 0; i < done; i++)
		nic_give_back(nic, nic->batch[i].data);
	nic->in_flight = nic->batched -= done;
	memmove(nic->batch, nic->batch + done, nic->batched * sizeof(nic->batch[0]));
	return !nic->batched;
}

static int packet_fd(const struct nic *nic, unsigned queue UNUSED)
{
	return packet_of(nic)->socket;
}

static void packet_drops(struct nic *nic, struct nic_drops *drops)
{
	struct packet_nic *packet = packet_of(nic);
	struct tpacket_stats since_last_call = { 0 };
	socklen_t size = sizeof(since_last_call);

	getsockopt(packet->socket, SOL_PACKET, PACKET_STATISTICS, &since_last_call, &size);
	packet->overflows += since_last_call.tp_drops;
	drops->rx_ring_full = packet->overflows;
	drops->rx_too_long = packet->too_long;
}

static uint32_t packet_tally(struct nic *nic, struct mark_counts *tally)
{
	struct nic_drops drops;

	packet_drops(nic, &drops);
	*tally = packet_of(nic)->tally;
	return (uint32_t)drops.rx_ring_full;
}

static void packet_close(struct nic *nic)
{
	if (packet_of(nic)->socket >= 0)
		close(packet_of(nic)->socket);
	free(packet_of(nic));
}

static const struct nic_backend packet_backend = {
	packet_receive, packet_release, packet_flush, packet_fd,
	packet_drops,	packet_tally,	packet_close,
};

#define LOAD(size, offset)	 BPF_STMT(BPF_LD | (size) | BPF_ABS, offset)
#define IF_EQUAL(value, yes, no) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, yes, no)

static int configure_socket(int socket, unsigned ifindex)
{
	/* The choice of steer.bpf.c, but for the address. Jumps count the lines that they skip. */
	static struct sock_filter code[] = {
		LOAD(BPF_H, FRAME_ETHERTYPE),	  IF_EQUAL(ETHERTYPE_TTP, 11, 0),
		IF_EQUAL(ETHERTYPE_HELLO, 10, 0), IF_EQUAL(ETH_P_IP, 0, 4),
		LOAD(BPF_B, ETH_HLEN + 9),	  IF_EQUAL(IPPROTO_UDP, 0, 8),
		LOAD(BPF_H, ETH_HLEN + 20 + 2),	  IF_EQUAL(TTP_UDP_PORT, 5, 6),
		IF_EQUAL(ETH_P_IPV6, 0, 5),	  LOAD(BPF_B, ETH_HLEN + 6),
		IF_EQUAL(IPPROTO_UDP, 0, 3),	  LOAD(BPF_H, ETH_HLEN + 40 + 2),
		IF_EQUAL(TTP_UDP_PORT, 0, 1),	  BPF_STMT(BPF_RET | BPF_K, BUFFER_JUMBO),
		BPF_STMT(BPF_RET | BPF_K, 0),
	};
	const struct sock_fprog filter = { ARRAY_SIZE(code), code };
	const struct sockaddr_ll address = { .sll_family = AF_PACKET,
					     .sll_protocol = htons(ETH_P_ALL),
					     .sll_ifindex = (int)ifindex };
	const int on = 1, bytes = SOCKET_BYTES;

	if (setsockopt(socket, SOL_SOCKET, SO_RCVBUFFORCE, &bytes, sizeof(bytes)))
		setsockopt(socket, SOL_SOCKET, SO_RCVBUF, &bytes, sizeof(bytes));
	if (setsockopt(socket, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter)) ||
	    setsockopt(socket, SOL_PACKET, PACKET_AUXDATA, &on, sizeof(on)) ||
	    setsockopt(socket, SOL_PACKET, PACKET_IGNORE_OUTGOING, &on, sizeof(on)) ||
	    setsockopt(socket, SOL_PACKET, PACKET_QDISC_BYPASS, &on, sizeof(on)) ||
	    bind(socket, (const struct sockaddr *)&address, sizeof(address)))
		return -errno;
	return 0;
}

int nic_open_packet(struct nic **opened, const struct nic_request *request)
{
	bool jumbo = request->mtu > MTU_ONE_BUFFER;
	size_t size = jumbo ? BUFFER_JUMBO : BUFFER_PLAIN;
	struct packet_nic *packet =
		calloc(1, sizeof(*packet) + (NIC_TX_BUFFERS + NIC_BATCH) * size);

	if (!packet)
		return -ENOMEM;
	packet->nic.backend = &packet_backend;
	packet->nic.promiscuous = -1;
	packet->nic.mode = NIC_PACKET;
	packet->nic.queues = packet->nic.all_queues = 1;
	packet->nic.mtu = jumbo ? NIC_MTU_MAX : MTU_ONE_BUFFER;
	packet->buffer_size = (uint32_t)size;
	for (size_t i = 0; i < NIC_BATCH; i++)
		packet->slots[i].bytes = packet->buffers + (NIC_TX_BUFFERS + i) * size;
	packet_release(&packet->nic);
	packet->socket = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);

	int err = packet->socket < 0 ? -errno : configure_socket(packet->socket, request->ifindex);

	if (!err)
		err = nic_init(&packet->nic, request->ifindex, packet->buffers,
			       packet->buffer_size);
	if (err) {
		nic_close(&packet->nic);
		return err;
	}
	*opened = &packet->nic;
	return 0;
}
