#include "cli/conform/tap.h"

#include <errno.h>
#include <net/if.h>
#include <poll.h>
#include <sys/time.h>

#include "cli/output.h"
#include "common/bytes.h"
#include "common/clock.h"
#include "common/frame.h"

#define HEADERS		(FRAME_PACKET + PACKET_HEADER)
#define SNAPSHOT_LENGTH 2048

const char *tap_opcode_name(unsigned opcode)
{
	static const char *const names[OP_BASE_COUNT] = {
		"OPEN",	   "OPEN_ACK", "OPEN_NACK", "CLOSE",	 "CLOSE_ACK",	"CLOSE_NACK",
		"PAYLOAD", "ACK",      "NACK",	    "NACK_FULL", "NACK_NOLINK",
	};

	return opcode < OP_BASE_COUNT ? names[opcode] : "an unknown opcode";
}

static void explain_refusal(const struct tap *tap, int status)
{
	if (status == PCAP_ERROR_PERM_DENIED || status == PCAP_ERROR_PROMISC_PERM_DENIED)
		cli_error("port %s: raw frames need CAP_NET_RAW; run this as root", tap->port);
	else if (status == PCAP_ERROR_IFACE_NOT_UP)
		cli_error("port %s is down; run: ip link set %s up", tap->port, tap->port);
	else if (status < 0)
		cli_error("port %s: %s", tap->port, pcap_geterr(tap->pcap));
	else
		cli_error("port %s is not an Ethernet interface", tap->port);
}

bool tap_open(struct tap *tap)
{
	char error[PCAP_ERRBUF_SIZE];
	int status;

	if (!if_nametoindex(tap->port)) {
		cli_error("there is no interface %s; 'ip link' lists them", tap->port);
		return false;
	}
	tap->pcap = pcap_create(tap->port, error);
	if (!tap->pcap) {
		cli_error("port %s: %s", tap->port, error);
		return false;
	}
	pcap_set_snaplen(tap->pcap, SNAPSHOT_LENGTH);
	pcap_set_promisc(tap->pcap, 1);
	pcap_set_immediate_mode(tap->pcap, 1);
	status = pcap_activate(tap->pcap);
	if (status >= 0)
		status = pcap_setnonblock(tap->pcap, 1, error);
	if (status < 0 || pcap_datalink(tap->pcap) != DLT_EN10MB) {
		explain_refusal(tap, status);
		pcap_close(tap->pcap);
		return false;
	}
	return true;
}

void tap_close(struct tap *tap)
{
	tap_record(tap, NULL);
	pcap_close(tap->pcap);
}

static void give_up(struct tap *tap, const char *what, const char *cause)
{
	if (!tap->broken)
		cli_error("port %s: cannot %s: %s", tap->port, what, cause);
	tap->broken = true;
}

bool tap_record(struct tap *tap, const char *path)
{
	if (tap->record) {
		if (pcap_dump_flush(tap->record))
			give_up(tap, "write the capture", strerror(errno));
		pcap_dump_close(tap->record);
	}
	tap->record = path ? pcap_dump_open(tap->pcap, path) : NULL;
	if (path && !tap->record)
		give_up(tap, "write the capture", pcap_geterr(tap->pcap));
	return !tap->broken;
}

static uint8_t *put_mac(uint8_t *at, uint32_t id)
{
	return put24(put24(at, TTP_OUI), id);
}

void tap_send(struct tap *tap, const struct tap_frame *frame)
{
	uint8_t bytes[HEADERS + BASE_PAYLOAD_MAX] = { 0 };
	uint32_t end = HEADERS + frame->length;
	struct pcap_pkthdr header = { .caplen = MAX(end, FRAME_MIN), .len = MAX(end, FRAME_MIN) };

	put16(put_mac(put_mac(bytes, tap->peer), tap->id), ETHERTYPE_TTP);
	bytes[FRAME_TYPE] = FRAME_TYPE_TTP;
	put16(bytes + FRAME_TOTAL_LENGTH, (uint16_t)(end - FRAME_TYPE));
	put24(put24(bytes + FRAME_SOURCE, tap->id), tap->peer);
	put16(bytes + FRAME_SHIM_LENGTH, (uint16_t)(end - FRAME_SOURCE));
	put8(put8(bytes + FRAME_PACKET, frame->opcode), tap->vc);
	put32(put32(bytes + FRAME_PACKET + PACKET_TX_ID, frame->tx), frame->rx);
	for (uint32_t i = 0; i < frame->length; i++)
		bytes[HEADERS + i] = (uint8_t)(frame->tx + i);

	gettimeofday(&header.ts, NULL);
	if (pcap_inject(tap->pcap, bytes, header.len) < 0)
		give_up(tap, "send", pcap_geterr(tap->pcap));
	else if (tap->record)
		pcap_dump((u_char *)tap->record, &header, bytes);
}

static bool is_from_device(const struct tap *tap, const uint8_t *bytes, uint32_t size)
{
	uint8_t ours[6];

	put_mac(ours, tap->id);
	return size >= FRAME_TYPE && get16(bytes + FRAME_ETHERTYPE) == ETHERTYPE_TTP &&
	       !memcmp(bytes, ours, sizeof(ours)) &&
	       get24(bytes + FRAME_SOURCE_MAC + 3) == tap->peer;
}

/* Reserved fields and padding are not judged: Tesla's module leaves garbage there. */
static const char *decode(const struct tap *tap, struct tap_frame *frame, const uint8_t *bytes,
			  uint32_t size)
{
	const uint8_t *packet = bytes + FRAME_PACKET;
	uint32_t end;

	if (size < FRAME_MIN)
		return "a frame of under 64 bytes, which Tesla's endpoints drop";
	end = FRAME_SOURCE + get16(bytes + FRAME_SHIM_LENGTH);
	if (end < HEADERS || end > size)
		return "a shim length that does not fit the frame";
	frame->opcode = packet[PACKET_OPCODE] & PACKET_OPCODE_MASK;
	frame->tx = get32(packet + PACKET_TX_ID);
	frame->rx = get32(packet + PACKET_RX_ID);
	frame->length = end - HEADERS;
	for (uint32_t i = HEADERS; i < end; i++)
		frame->digest = mix64(frame->digest + bytes[i] + 1);

	if (get24(bytes + FRAME_SOURCE) != tap->peer || get24(bytes + FRAME_DESTINATION) != tap->id)
		return "node ids that differ from the MAC addresses";
	if (packet[PACKET_VC] != tap->vc)
		return "a frame on another virtual channel";
	if (frame->opcode >= OP_BASE_COUNT)
		return "an unknown opcode";
	if (frame->opcode == OP_PAYLOAD && (!frame->length || frame->length > BASE_PAYLOAD_MAX))
		return "a payload that is empty, or over 1,024 bytes";
	return NULL;
}

/* False on a signal. */
static bool await_frame(const struct tap *tap, uint64_t timeout)
{
	struct pollfd port = { .fd = pcap_get_selectable_fd(tap->pcap), .events = POLLIN };

	return poll(&port, 1, (int)(MIN(timeout, SEC) / MSEC) + 1) >= 0;
}

bool tap_receive(struct tap *tap, struct tap_frame *frame, uint64_t deadline)
{
	while (!tap->broken) {
		uint64_t now = clock_now();
		struct pcap_pkthdr *header;
		const uint8_t *bytes;
		int got = pcap_next_ex(tap->pcap, &header, &bytes);

		if (got < 0) {
			give_up(tap, "receive", pcap_geterr(tap->pcap));
		} else if (got && is_from_device(tap, bytes, header->caplen)) {
			if (tap->record)
				pcap_dump((u_char *)tap->record, header, bytes);
			*frame = (struct tap_frame){ .opcode = OP_BASE_COUNT };
			frame->flaw = decode(tap, frame, bytes, header->caplen);
			return true;
		} else if (now >= deadline || (!got && !await_frame(tap, deadline - now))) {
			break;
		}
	}
	return false;
}
