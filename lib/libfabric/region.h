/*
 * Registered memory. It is looked up anew for each packet, so nothing touches it once it is closed.
 * Local buffers need no registration.
 */
#pragma once

#include "lib/libfabric/provider.h"
#include "lib/libfabric/wire.h"

extern struct fi_ops_mr region_ops;

/* Checks the key, the access and all `size` bytes of a request, and finds the first. */
enum packet_status region_locate(const struct domain *domain, const struct packet *request,
				 uint64_t access, uint8_t **bytes);
