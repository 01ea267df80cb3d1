/*
 * The TTPoE frame, as docs/protocol.md has it. Constants only, so that BPF can include it.
 *
 * A frame is an envelope (Ethernet and shim, or Ethernet, IP and UDP) around a packet. Ports and
 * switches deal with envelopes, the transport with packets.
 */
#pragma once

#define ETHERTYPE_TTP	0x9ac6
#define ETHERTYPE_HELLO 0x88b5
#define TTP_UDP_PORT	420
#define TTP_OUI		0x98ed5c
#define NODE_ID_MAX	0xffffff

/* Tesla's endpoints drop anything shorter, so Ethernet's own padding to 60 is not enough. */
#define FRAME_MIN 64
/* The most that follows the ethertype: at all, and with no chains of buffers, as before Linux 6.6.
 */
#define MTU_JUMBO      9216
#define MTU_ONE_BUFFER 3400

/* Offsets in an untagged raw Ethernet frame. */
#define FRAME_DESTINATION_MAC 0
#define FRAME_SOURCE_MAC      6
#define FRAME_ETHERTYPE	      12
#define FRAME_TYPE	      14
#define FRAME_FLAGS	      15
#define FRAME_TOTAL_LENGTH    16 /* counted from FRAME_TYPE */
#define FRAME_HOP_LIMIT	      22 /* extended frames only */
#define FRAME_WAY_MTU	      24 /* the same: 0, or 2 bytes and then their complement */
#define FRAME_SOURCE	      34
#define FRAME_DESTINATION     37
#define FRAME_SHIM_LENGTH     40 /* counted from FRAME_SOURCE */
#define FRAME_PACKET	      42

#define FRAME_TYPE_TTP	    0x05
#define FRAME_FLAG_GATEWAY  0x80
#define FRAME_FLAG_EXTENDED 0x40
#define FRAME_PATH_MASK	    0x3f

/* Offsets in a packet. */
#define PACKET_OPCODE 0
#define PACKET_VC     1
#define PACKET_TAG    2 /* extended packets only */
#define PACKET_NUMBER 6 /* extended packets only */
#define PACKET_TX_ID  10
#define PACKET_RX_ID  14
#define PACKET_HEADER 18

#define PACKET_OPCODE_MASK 0x3f
#define PACKET_SEALED	   0x80 /* beside the opcode of an extended packet */
#define PACKET_MAX	   (MTU_JUMBO + FRAME_TYPE - FRAME_PACKET)
#define BASE_PAYLOAD_MAX   1024

enum opcode {
	OP_OPEN,
	OP_OPEN_ACK,
	OP_OPEN_NACK,
	OP_CLOSE,
	OP_CLOSE_ACK,
	OP_CLOSE_NACK,
	OP_PAYLOAD,
	OP_ACK,
	OP_NACK,
	OP_NACK_FULL,
	OP_NACK_NOLINK,
	OP_BASE_COUNT,

	/* Ours. A base peer drops them unanswered. */
	OP_DATA = 16,
	OP_DATA_ACK_NOW,
	OP_PROBE,
	OP_SACK,
	OP_REOPEN,
	OP_GONE,
	OP_ALIVE,
	OP_ALIVE_ACK,
	OP_PROBE_ACK,
	OP_DATA_PART,
};

enum vc {
	VC_NORMAL,
	VC_URGENT,
	VC_BULK,
	VC_COUNT,
};

/*
 * The output queue that a switch gives a frame. A probe must stay behind the data that it asks
 * about, and base TTP tolerates no reordering; all other extended packets go first.
 */
static inline unsigned frame_queue(int extended, unsigned opcode, unsigned vc)
{
	int in_line = opcode == OP_DATA || opcode == OP_DATA_ACK_NOW || opcode == OP_PROBE ||
		      opcode == OP_DATA_PART;

	if (extended && !in_line)
		return VC_URGENT;
	return vc < VC_COUNT ? vc : VC_BULK;
}

/* Frames that each channel may send in one turn while the others wait: priority, no starvation. */
static inline unsigned vc_weight(unsigned vc)
{
	return vc == VC_URGENT ? 32 : vc == VC_NORMAL ? 4 : 1;
}
