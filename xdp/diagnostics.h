/* A NIC's FEC counters, its transceiver's optical power, and what its driver does for XDP. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct diagnostics {
	bool has_fec, has_power;
	uint64_t fec_corrected, fec_uncorrectable; /* blocks */
	int32_t rx_power_mdbm, tx_power_mdbm;	   /* of the weakest lane */
};

/* Running counts of what a NIC has found wrong with the frames that came to it. */
struct nic_errors {
	bool has_fcs, has_fec;
	uint64_t fcs, fec_corrected, fec_uncorrectable;
	uint64_t missed; /* frames that it had no room for */
};

/* Leaves out what the driver does not have. It may block for tenths of a second. */
void diagnostics_read(struct diagnostics *diagnostics, const char *interface, unsigned ifindex);
/* The FEC counters alone, which is quick. */
void diagnostics_read_fec(struct diagnostics *diagnostics, unsigned ifindex);

/* Whether frames that an XDP program redirects to it are sent; and those of several fragments. */
struct xdp_abilities {
	bool sends, sends_chains;
};

/* None before Linux 6.3, which cannot tell. Those of a veth change with what its peer runs. */
struct xdp_abilities diagnostics_xdp(unsigned ifindex);

/* From a transceiver's memory as ethtool gives it: SFP (SFF-8472) or QSFP (SFF-8636). */
void diagnostics_read_module(struct diagnostics *diagnostics, const uint8_t *memory, size_t size);
