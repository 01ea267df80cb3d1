/* Base packets on their way to the wire. */
#include <errno.h>

#include "common/bytes.h"
#include "ttpd/transport/base/connection.h"

static uint8_t *begin(struct step *s, uint8_t path, enum opcode opcode, uint32_t tx, uint32_t rx)
{
	struct wire_address to = { .peer = s->c->conn.peer, .path = path };
	uint8_t *packet =
		transport_reserve(s->t, &to, opcode == OP_PAYLOAD ? WIRE_DATA : WIRE_CONTROL);

	if (!packet)
		return NULL;
	memset(packet, 0, PACKET_HEADER);
	packet[PACKET_OPCODE] = opcode;
	packet[PACKET_VC] = s->c->conn.vc;
	put32(packet + PACKET_TX_ID, tx);
	put32(packet + PACKET_RX_ID, rx);
	s->c->frames_sent++;
	return packet;
}

void output_control(struct step *s, enum opcode opcode, uint32_t tx, uint32_t rx)
{
	if (!s->frame && output_choose_path(s, false))
		return;
	if (begin(s, s->frame ? s->frame->path : s->c->path, opcode, tx, rx))
		transport_commit(s->t, PACKET_HEADER);
}

bool output_payload(struct step *s, const struct line *line)
{
	uint8_t *packet = begin(s, s->c->path, OP_PAYLOAD, line->id, 0);

	if (!packet)
		return false;
	memcpy(packet + PACKET_HEADER, line->payload, line->length);
	transport_commit(s->t, PACKET_HEADER + line->length);
	return true;
}

int output_choose_path(struct step *s, bool another)
{
	struct wire_route route;
	unsigned path = s->c->path % WIRE_PATHS;
	int err = s->t->wire->route(s->t->wire, s->c->conn.peer, &route);

	if (err)
		return err;
	if (another || !(route.paths & 1U << path)) {
		do
			path = (path + 1) % WIRE_PATHS;
		while (!(route.paths & 1U << path));
		s->c->path = (uint8_t)path;
	}
	return outbound_has_work(s->c) && route.max_packet < PACKET_HEADER + BASE_PAYLOAD_MAX
		       ? -EMSGSIZE
		       : 0;
}
