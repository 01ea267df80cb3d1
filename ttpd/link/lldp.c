#include "ttpd/link/lldp.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>

#include "common/bytes.h"
#include "ttpd/address.h"

enum {
	TLV_END,
	TLV_CHASSIS,
	TLV_PORT,
	TLV_TTL,
	TLV_SYSTEM_NAME = 5,
	TLV_SYSTEM_DESCRIPTION,
	TLV_CAPABILITIES,
};

/* In both kinds of identifier, the subtype after the MAC's is a network address. */
enum {
	CHASSIS_MAC = 4,
	CHASSIS_LOCAL = 7,
	PORT_MAC = 3,
	PORT_INTERFACE_NAME = 5
};
enum {
	FAMILY_IPV4 = 1,
	FAMILY_IPV6
};
enum {
	CAPABILITY_BRIDGE = 0x04,
	CAPABILITY_STATION = 0x80
};

#define LENGTH_BITS 9

static uint8_t *put_header(uint8_t *at, unsigned type, size_t length)
{
	return put16(at, (uint16_t)(type << LENGTH_BITS | length));
}

static uint8_t *put_text(uint8_t *at, unsigned type, const char *text)
{
	return mempcpy(put_header(at, type, strlen(text)), text, strlen(text));
}

static uint8_t *put_identifier(uint8_t *at, unsigned type, uint8_t subtype, const char *text)
{
	return mempcpy(put8(put_header(at, type, 1 + strlen(text)), subtype), text, strlen(text));
}

size_t lldp_encode(const struct lldp *lldp, uint8_t *bytes)
{
	uint16_t capability = lldp->is_switch ? CAPABILITY_BRIDGE : CAPABILITY_STATION;
	uint8_t *at = put_identifier(bytes, TLV_CHASSIS, CHASSIS_LOCAL, lldp->chassis);

	at = put_identifier(at, TLV_PORT, PORT_INTERFACE_NAME, lldp->port);
	at = put16(put_header(at, TLV_TTL, 2), lldp->ttl_s);
	if (lldp->ttl_s) {
		at = put_text(at, TLV_SYSTEM_NAME, lldp->system);
		at = put_text(at, TLV_SYSTEM_DESCRIPTION, "ttp-fabric ttpd");
		at = put16(put16(put_header(at, TLV_CAPABILITIES, 4), capability), capability);
	}
	return (size_t)(put_header(at, TLV_END, 0) - bytes);
}

static void read_identifier(char *text, struct reader *value, uint8_t mac_subtype)
{
	uint8_t subtype = read8(value);
	const uint8_t *at = value->at;
	bool address = subtype == mac_subtype + 1;

	if (subtype == mac_subtype && value->left == MAC_SIZE)
		snprintf(text, HELLO_NAME_MAX, "%s", mac_format(at).text);
	else if (address && value->left == 5 && at[0] == FAMILY_IPV4)
		inet_ntop(AF_INET, at + 1, text, HELLO_NAME_MAX);
	else if (address && value->left == 17 && at[0] == FAMILY_IPV6)
		inet_ntop(AF_INET6, at + 1, text, HELLO_NAME_MAX);
	else
		hello_copy_name(text, at, value->left);
}

int lldp_decode(struct lldp *lldp, const uint8_t *bytes, size_t length)
{
	struct reader reader = { .at = bytes, .left = length };
	unsigned count = 0;

	*lldp = (struct lldp){ 0 };
	while (reader.left) {
		uint16_t header = read16(&reader);
		unsigned type = header >> LENGTH_BITS;
		struct reader value = { .left = header & ((1u << LENGTH_BITS) - 1) };

		if (type == TLV_END)
			break;
		value.at = read_bytes(&reader, value.left);
		/* The first three are mandatory, in the order of their types. */
		if (reader.failed || (++count <= TLV_TTL && type != count))
			return -EBADMSG;
		if (type == TLV_CHASSIS)
			read_identifier(lldp->chassis, &value, CHASSIS_MAC);
		else if (type == TLV_PORT)
			read_identifier(lldp->port, &value, PORT_MAC);
		else if (type == TLV_TTL)
			lldp->ttl_s = read16(&value);
		else if (type == TLV_SYSTEM_NAME)
			hello_copy_name(lldp->system, value.at, value.left);
		else if (type == TLV_CAPABILITIES && value.left == 4)
			lldp->is_switch = get16(value.at + 2) & CAPABILITY_BRIDGE;
		if (value.failed)
			return -EBADMSG;
	}
	return count >= TLV_TTL ? 0 : -EBADMSG;
}
