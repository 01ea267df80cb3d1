/* The provider's entry point, what it offers, and whether that satisfies an application's hints. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "lib/libfabric/av.h"
#include "lib/libfabric/wire.h"

#define TRANSFERS	  (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC)
#define MESSAGE_MODIFIERS (FI_SEND | FI_RECV)
#define MEMORY_MODIFIERS  (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define DOMAIN_CAPS	  (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define TX_CAPS		  (TRANSFERS | FI_SEND | FI_READ | FI_WRITE)
#define RX_CAPS \
	(TRANSFERS | FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE | FI_DIRECTED_RECV | FI_SOURCE)
#define CAPS (TX_CAPS | RX_CAPS | DOMAIN_CAPS)

/* Reads and writes overtake a send that waits for credit. */
#define ORDER                                                                                      \
	(FI_ORDER_SAS | FI_ORDER_SAR | FI_ORDER_SAW | FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_WAR | \
	 FI_ORDER_WAW | FI_ORDER_RMA_RAR | FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAR |                   \
	 FI_ORDER_RMA_WAW | FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR |      \
	 FI_ORDER_ATOMIC_WAW)

#define MESSAGE_MAX   ((size_t)SSIZE_MAX)
#define ENDPOINTS_MAX 512 /* within a user's quota at ttpd */
#define OBJECTS_MAX   ((size_t)INT_MAX)
#define PROTOCOL      0x80747470U /* the bit of a provider's own protocol, and "ttp" */

struct settings settings = { .unexpected_bytes = 32 * MIB, .nap_us = 1000 };

uint64_t caps_in_full(uint64_t caps)
{
	if (!caps)
		return CAPS;
	if (!(caps & TRANSFERS))
		caps |= TRANSFERS;
	if (caps & (FI_MSG | FI_TAGGED) && !(caps & MESSAGE_MODIFIERS))
		caps |= MESSAGE_MODIFIERS;
	if (caps & (FI_RMA | FI_ATOMIC) && !(caps & MEMORY_MODIFIERS))
		caps |= MEMORY_MODIFIERS;
	return caps | DOMAIN_CAPS;
}

static bool is_our_name(const char *name)
{
	return !name || !strcmp(name, PROVIDER_NAME);
}

static bool is_our_address(const void *name, size_t size)
{
	struct ttp_address address;

	return !name || name_read(name, size, &address);
}

static bool is_ordinary(uint32_t traffic_class)
{
	return traffic_class == FI_TC_UNSPEC || traffic_class == FI_TC_BEST_EFFORT;
}

/* For FI_LOG_LEVEL=info, which is where users of libfabric look when nothing is offered. */
static bool holds(bool condition, const char *text)
{
	if (!condition)
		FI_INFO(&provider, FI_LOG_CORE, "the hints do not meet: %s\n", text);
	return condition;
}

#define HOLDS(condition) holds(condition, #condition)

static bool tx_is_ours(const struct fi_tx_attr *tx)
{
	return HOLDS(!(tx->caps & ~CAPS)) && HOLDS(!(tx->op_flags & ~TX_OP_FLAGS)) &&
	       HOLDS(!(tx->msg_order & ~ORDER)) && HOLDS(!tx->comp_order) &&
	       HOLDS(tx->inject_size <= INJECT_MAX) && HOLDS(tx->size <= QUEUED_MAX) &&
	       HOLDS(tx->iov_limit <= 1) && HOLDS(tx->rma_iov_limit <= 1) &&
	       HOLDS(is_ordinary(tx->tclass));
}

static bool rx_is_ours(const struct fi_rx_attr *rx)
{
	return HOLDS(!(rx->caps & ~CAPS)) && HOLDS(!(rx->op_flags & ~RX_OP_FLAGS)) &&
	       HOLDS(!(rx->msg_order & ~ORDER)) && HOLDS(!rx->comp_order) &&
	       HOLDS(rx->size <= POSTED_MAX) && HOLDS(rx->iov_limit <= 1);
}

static bool ep_is_ours(const struct fi_ep_attr *ep)
{
	return HOLDS(ep->type == FI_EP_UNSPEC || ep->type == FI_EP_RDM) &&
	       HOLDS(ep->protocol == FI_PROTO_UNSPEC || ep->protocol == PROTOCOL) &&
	       HOLDS(ep->protocol_version <= WIRE_VERSION) &&
	       HOLDS(ep->max_msg_size <= MESSAGE_MAX) && HOLDS(ep->tx_ctx_cnt <= 1) &&
	       HOLDS(ep->rx_ctx_cnt <= 1) && HOLDS(!ep->auth_key_size);
}

static bool domain_is_ours(const struct fi_domain_attr *domain)
{
	return HOLDS(is_our_name(domain->name)) && HOLDS(!(domain->caps & ~DOMAIN_CAPS)) &&
	       HOLDS(domain->data_progress != FI_PROGRESS_AUTO) &&
	       HOLDS(domain->mr_key_size <= sizeof(uint64_t)) &&
	       HOLDS(domain->cq_data_size <= sizeof(uint64_t)) &&
	       HOLDS(domain->ep_cnt <= ENDPOINTS_MAX) && HOLDS(domain->max_ep_tx_ctx <= 1) &&
	       HOLDS(domain->max_ep_rx_ctx <= 1) && HOLDS(!domain->max_ep_stx_ctx) &&
	       HOLDS(!domain->max_ep_srx_ctx) && HOLDS(!domain->cntr_cnt) &&
	       HOLDS(domain->mr_iov_limit <= 1) && HOLDS(!domain->auth_key_size) &&
	       HOLDS(is_ordinary(domain->tclass));
}

bool info_is_ours(const struct fi_info *info)
{
	return (!info->ep_attr || ep_is_ours(info->ep_attr)) && HOLDS(!(info->caps & ~CAPS)) &&
	       HOLDS(info->addr_format == FI_FORMAT_UNSPEC) &&
	       HOLDS(is_our_address(info->src_addr, info->src_addrlen)) &&
	       HOLDS(is_our_address(info->dest_addr, info->dest_addrlen)) &&
	       (!info->tx_attr || tx_is_ours(info->tx_attr)) &&
	       (!info->rx_attr || rx_is_ours(info->rx_attr)) &&
	       (!info->domain_attr || domain_is_ours(info->domain_attr)) &&
	       (!info->fabric_attr || HOLDS(is_our_name(info->fabric_attr->name)));
}

/* We need no mode. An application that offers one may have been tried with no other. */
static int mr_mode_for(uint32_t version, int offered)
{
	if (offered == MR_BASIC || offered == MR_SCALABLE)
		return offered;
	if (FI_VERSION_LT(version, FI_VERSION(1, 5)))
		return MR_SCALABLE;
	return offered & (FI_MR_VIRT_ADDR | FI_MR_PROV_KEY);
}

static struct fi_domain_attr domain_for(uint32_t version, const struct fi_domain_attr *asked)
{
	return (struct fi_domain_attr){
		.name = PROVIDER_NAME,
		.threading = asked->threading ?: FI_THREAD_SAFE,
		.control_progress = asked->control_progress ?: FI_PROGRESS_AUTO,
		.data_progress = FI_PROGRESS_MANUAL,
		.resource_mgmt = FI_RM_ENABLED,
		.av_type = asked->av_type,
		.mr_mode = mr_mode_for(version, asked->mr_mode),
		.mr_key_size = sizeof(uint64_t),
		.cq_data_size = sizeof(uint64_t),
		.cq_cnt = OBJECTS_MAX,
		.ep_cnt = ENDPOINTS_MAX,
		.tx_ctx_cnt = ENDPOINTS_MAX,
		.rx_ctx_cnt = ENDPOINTS_MAX,
		.max_ep_tx_ctx = 1,
		.max_ep_rx_ctx = 1,
		.mr_iov_limit = 1,
		.caps = DOMAIN_CAPS,
		.mr_cnt = OBJECTS_MAX,
	};
}

/* `offer` comes with its addresses. */
static struct fi_info *complete_offer(uint32_t version, const struct fi_info *hints,
				      struct fi_info offer)
{
	const struct fi_tx_attr *tx = hints->tx_attr ?: &(struct fi_tx_attr){ 0 };
	const struct fi_rx_attr *rx = hints->rx_attr ?: &(struct fi_rx_attr){ 0 };
	struct fi_domain_attr domain =
		domain_for(version, hints->domain_attr ?: &(struct fi_domain_attr){ 0 });
	uint64_t tag_format = hints->ep_attr ? hints->ep_attr->mem_tag_format : 0;

	offer.caps = caps_in_full(hints->caps | tx->caps | rx->caps);
	offer.tx_attr = &(struct fi_tx_attr){ .caps = offer.caps & TX_CAPS,
					      .op_flags = tx->op_flags,
					      .msg_order = ORDER,
					      .inject_size = INJECT_MAX,
					      .size = QUEUED_MAX,
					      .iov_limit = 1,
					      .rma_iov_limit = 1 };
	offer.rx_attr = &(struct fi_rx_attr){ .caps = offer.caps & RX_CAPS,
					      .op_flags = rx->op_flags,
					      .msg_order = ORDER,
					      .total_buffered_recv = settings.unexpected_bytes,
					      .size = MAX(rx->size, QUEUED_MAX),
					      .iov_limit = 1 };
	/* Alternating bits stand for 64 fields of one bit, so any mask will do. */
	offer.ep_attr = &(struct fi_ep_attr){ .type = FI_EP_RDM,
					      .protocol = PROTOCOL,
					      .protocol_version = WIRE_VERSION,
					      .max_msg_size = MESSAGE_MAX,
					      .max_order_raw_size = MESSAGE_MAX,
					      .max_order_war_size = MESSAGE_MAX,
					      .max_order_waw_size = MESSAGE_MAX,
					      .mem_tag_format = tag_format ?: UINT64_MAX / 3 * 2,
					      .tx_ctx_cnt = 1,
					      .rx_ctx_cnt = 1 };
	offer.domain_attr = &domain;
	offer.fabric_attr = &(struct fi_fabric_attr){ .name = PROVIDER_NAME };
	return fi_dupinfo(&offer);
}

static int get_info(uint32_t version, const char *node, const char *service, uint64_t flags,
		    const struct fi_info *hints, struct fi_info **info)
{
	struct fi_info offer = { 0 };
	struct ttp_address address;
	uint8_t name[NAME_SIZE];

	hints = hints ?: &offer;
	if (!info_is_ours(hints))
		return -FI_ENODATA;
	int error = ttp_pod_nodes(NULL, 0);

	if (error < 0) {
		FI_INFO(&provider, FI_LOG_CORE, "%s\n", ttp_strerror(error));
		return -FI_ENODATA;
	}
	offer.src_addr = hints->src_addr;
	offer.dest_addr = hints->dest_addr;
	if (node || service) {
		if (!HOLDS(!name_resolve(node, service, &address)))
			return -FI_ENODATA;
		name_write(address, name);
		*(flags & FI_SOURCE || !node ? &offer.src_addr : &offer.dest_addr) = name;
	}
	offer.src_addrlen = offer.src_addr ? NAME_SIZE : 0;
	offer.dest_addrlen = offer.dest_addr ? NAME_SIZE : 0;
	*info = complete_offer(version, hints, offer);
	return *info ? 0 : -FI_ENOMEM;
}

struct fi_provider provider = {
	.version = FI_VERSION(WIRE_VERSION, 0),
	.fi_version = FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION),
	.name = PROVIDER_NAME,
	.getinfo = get_info,
	.fabric = fabric_open,
};

struct fi_provider *fi_prov_ini(void);

FI_EXT_INI
{
	fi_param_define(&provider, "unexpected_bytes", FI_PARAM_SIZE_T,
			"Memory for messages that no receive has asked for yet, past which their "
			"senders are held back (default: %zu)",
			settings.unexpected_bytes);
	fi_param_define(&provider, "nap_us", FI_PARAM_INT,
			"How long a read of an empty completion queue may sleep, in a process that "
			"does nothing but poll on a core that others want; 0 never (default: %d)",
			settings.nap_us);
	fi_param_get_size_t(&provider, "unexpected_bytes", &settings.unexpected_bytes);
	fi_param_get_int(&provider, "nap_us", &settings.nap_us);
	settings.nap_us = MAX(settings.nap_us, 0);
	return &provider;
}
