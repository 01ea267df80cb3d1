/* What the ports need to know of a driver. */
#pragma once

#include <stdbool.h>

/* 1 if the driver does not say. */
unsigned ethtool_rx_queues(const char *interface);
/* The size of the NIC's own receive ring, or 0. */
unsigned ethtool_rx_ring(const char *interface);
/* XDP does not see an 802.1Q tag that the NIC has stripped. Returns whether that changed. */
bool ethtool_strip_tags(const char *interface, bool strip);
