/* Hands TTPoE frames and hellos to the socket of their queue, and all else to the kernel. */
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/udp.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "common/frame.h"
#include "xdp/shortcut.bpf.h"
#include "xdp/steer.h"

#define IP_FRAGMENT_BITS 0x3fff

struct {
	__uint(type, BPF_MAP_TYPE_XSKMAP);
	__uint(max_entries, STEER_QUEUES_MAX);
	__type(key, __u32);
	__type(value, __u32);
} sockets SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct steer_address);
} address SEC(".maps");

/* Counted ahead of any ring, so that a busy host is not taken for a bad cable. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, STEER_QUEUES_MAX);
	__type(key, __u32);
	__type(value, struct steer_counts);
} counts SEC(".maps");

struct vlan_tag {
	__be16 control, ethertype;
};

static __always_inline const struct steer_address *own_address(__u32 version)
{
	const __u32 first = 0;
	const struct steer_address *own = bpf_map_lookup_elem(&address, &first);

	return own && own->version == version ? own : 0;
}

static __always_inline int is_our_ipv4(const struct iphdr *ip, const void *end)
{
	const struct udphdr *udp = (const void *)(ip + 1);

	if ((const void *)(udp + 1) > end || ip->ihl != 5 || ip->protocol != IPPROTO_UDP ||
	    ip->frag_off & bpf_htons(IP_FRAGMENT_BITS) || udp->dest != bpf_htons(TTP_UDP_PORT))
		return 0;

	const struct steer_address *own = own_address(4);

	return own && ip->daddr == own->words[0];
}

static __always_inline int is_our_ipv6(const struct ipv6hdr *ip, const void *end)
{
	const struct udphdr *udp = (const void *)(ip + 1);

	if ((const void *)(udp + 1) > end || ip->nexthdr != IPPROTO_UDP ||
	    udp->dest != bpf_htons(TTP_UDP_PORT))
		return 0;

	const struct steer_address *own = own_address(6);
	const __be32 *to = ip->daddr.in6_u.u6_addr32;

	return own && to[0] == own->words[0] && to[1] == own->words[1] && to[2] == own->words[2] &&
	       to[3] == own->words[3];
}

/* Returns what follows the ethertype, or 0. */
static __always_inline const void *find_body(const struct ethhdr *ethernet, const void *end,
					     unsigned *ethertype)
{
	const struct vlan_tag *tag = (const void *)(ethernet + 1);

	if ((const void *)tag > end)
		return 0;
	*ethertype = bpf_ntohs(ethernet->h_proto);
	if (*ethertype != ETH_P_8021Q)
		return tag;
	if ((const void *)(tag + 1) > end)
		return 0;
	*ethertype = bpf_ntohs(tag->ethertype);
	return tag + 1;
}

static __always_inline int is_ours(unsigned ethertype, const void *body, const void *end)
{
	if (ethertype == ETH_P_IP)
		return is_our_ipv4(body, end);
	if (ethertype == ETH_P_IPV6)
		return is_our_ipv6(body, end);
	return ethertype == ETHERTYPE_TTP || ethertype == ETHERTYPE_HELLO;
}

/* The tally must be exact, and in generic mode several CPUs may serve one queue. */
static __always_inline void count(struct steer_counts *counted, unsigned ethertype,
				  const __u8 *body, const void *end)
{
	/* One test that covers all reads: Linux 6.1's verifier cannot follow a second. */
	if ((const void *)(body + MARK_OFFSET + 1) > end) {
		counted->arrivals++;
		return;
	}

	unsigned mark = frame_mark(ethertype, body);

	if (!frame_is_link_probe(ethertype, body))
		counted->arrivals++;
	if (mark)
		__sync_fetch_and_add(&counted->tally.frames[mark % MARK_COLOURS], 1);
	if (mark & MARK_FULL)
		__sync_fetch_and_add(&counted->tally.full[mark % MARK_COLOURS], 1);
	if (frame_is_link_test(ethertype, body))
		__sync_fetch_and_add(&counted->tally.tests, 1);
}

/* Every driver puts the headers in a frame's first fragment. */
static __always_inline int steer(struct xdp_md *frame, int shortcuts)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives the bounds as integers */
	void *start = (void *)(long)frame->data, *end = (void *)(long)frame->data_end;
	unsigned ethertype = 0;
	const void *body = find_body(start, end, &ethertype);

	if (!body || !is_ours(ethertype, body, end))
		return XDP_PASS;

	__u32 queue = frame->rx_queue_index;
	struct steer_counts *counted = bpf_map_lookup_elem(&counts, &queue);

	if (!counted)
		return XDP_PASS;
	count(counted, ethertype, body, end);

	__u32 length = (__u32)bpf_xdp_get_buff_len(frame);

	/* Linux 6.1 would drop a frame of several fragments without counting it. */
	if (counted->longest && length > counted->longest) {
		counted->too_long++;
		return XDP_DROP;
	}

	__u32 onward = shortcuts ? try_shortcut(start, end, length, counted->port) : 0;

	return (int)(onward ? bpf_redirect(onward, 0)
			    : bpf_redirect_map(&sockets, queue, XDP_PASS));
}

SEC("xdp.frags") int ttp_steer(struct xdp_md *frame)
{
	return steer(frame, 0);
}

SEC("xdp.frags") int ttp_switch(struct xdp_md *frame)
{
	return steer(frame, 1);
}

char program_license[] SEC("license") = "BSD-2-Clause";
