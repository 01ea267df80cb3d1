/* Hints, addresses, and the objects around an endpoint. */
#include <poll.h>
#include <pthread.h>

#include "tests/libfabric/side.h"

static int ask(struct fi_info *hints, struct fi_info **info)
{
	int result = fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, info);

	fi_freeinfo(hints);
	return result;
}

#define REFUSED(member, value)                         \
	do {                                           \
		struct fi_info *hints_ = new_hints();  \
		hints_->member = (value);              \
		SAME(ask(hints_, &info), -FI_ENODATA); \
	} while (0)

static void hints_are_checked(void)
{
	static const uint64_t lacking[] = { FI_HMEM,	  FI_MULTI_RECV, FI_COLLECTIVE, FI_TRIGGER,
					    FI_RMA_EVENT, FI_FENCE,	 FI_SHARED_AV };
	struct fi_info *info, *hints = new_hints();

	for (size_t i = 0; i < ARRAY_SIZE(lacking); i++)
		REFUSED(caps, FI_MSG | lacking[i]);
	REFUSED(ep_attr->type, FI_EP_MSG);
	REFUSED(ep_attr->type, FI_EP_DGRAM);
	REFUSED(ep_attr->rx_ctx_cnt, FI_SHARED_CONTEXT);
	REFUSED(addr_format, FI_SOCKADDR_IN);
	REFUSED(tx_attr->inject_size, a->info->tx_attr->inject_size + 1);
	REFUSED(tx_attr->iov_limit, 2);
	REFUSED(tx_attr->msg_order, FI_ORDER_WAS);
	REFUSED(tx_attr->op_flags, FI_COMMIT_COMPLETE);
	REFUSED(rx_attr->comp_order, FI_ORDER_SAS);
	REFUSED(domain_attr->data_progress, FI_PROGRESS_AUTO);
	REFUSED(domain_attr->cq_data_size, 9);
	REFUSED(domain_attr->cntr_cnt, 1);
	REFUSED(domain_attr->name, strdup("eth0"));

	hints->caps = FI_TAGGED | FI_SEND;
	hints->mode = FI_CONTEXT;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	OK(ask(hints, &info));
	SAME(info->caps, FI_TAGGED | FI_SEND | FI_LOCAL_COMM | FI_REMOTE_COMM);
	SAME(info->mode, 0);
	SAME(info->domain_attr->threading, FI_THREAD_DOMAIN);
	CHECK(!info->next);
	fi_freeinfo(info);
}

static void address_vectors(void)
{
	uint8_t names[3][8] = { { 1, 0, 0, 9, 0, 1 }, { 7 }, { 1, 0, 0, 9, 0, 2 } }, name[8];
	fi_addr_t numbers[3];
	size_t size = 3;
	char text[32];
	int errors[3];

	SAME(fi_av_insert(a->av, names, 3, numbers, FI_SYNC_ERR, errors), 2);
	CHECK(numbers[0] == 1 && numbers[1] == FI_ADDR_NOTAVAIL && numbers[2] == 2);
	CHECK(!errors[0] && errors[1] == FI_EINVAL && !errors[2]);
	OK(fi_av_lookup(a->av, 2, name, &size));
	SAME(size, 8);
	OK(fi_av_lookup(a->av, 2, name, &size));
	OK(memcmp(name, names[2], 8));
	size = sizeof(text);
	OK(strcmp(fi_av_straddr(a->av, name, text, &size), "ttp://9:2"));
	OK(fi_av_remove(a->av, numbers, 1, 0));
	SAME(fi_av_remove(a->av, numbers, 1, 0), -FI_EINVAL);
	SAME(fi_inject(a->ep, "", 1, 1), -FI_EINVAL);
	SAME(fi_av_insertsvc(a->av, "ttp://9:3", NULL, numbers, 0, NULL), 1);
	SAME(numbers[0], 1);
	SAME(fi_av_insertsvc(a->av, "nowhere", "3", numbers, 0, NULL), -FI_EADDRNOTAVAIL);
	for (unsigned i = 3; i < 5000; i++)
		SAME(meet(a, (uint8_t[8]){ 1, 0, 1, 0, (uint8_t)(i >> 8), (uint8_t)i }), i);
}

static void a_server_at_a_known_service(void)
{
	struct fid_ep *second;
	char byte = 0;

	reopen((struct options){ .av_type = FI_AV_MAP },
	       (struct options){ .node = FAR, .service = "700" });
	SAME(fi_endpoint(b->domain, b->info, &second, NULL), -FI_EADDRINUSE);
	use_node(NEAR);
	SAME(fi_av_insertsvc(a->av, "gpu2", "700", &a->other, 0, NULL), 1);
	OK(fi_inject(a->ep, "x", 1, a->other));
	OK(fi_recv(b->ep, &byte, 1, NULL, ANYONE, &byte));
	expect(b, &byte, 0);
	SAME(byte, 'x');
}

static void misuse_is_refused(void)
{
	struct iovec two[2] = { 0 };
	struct fid_cntr *counter;
	struct fid_ep *bare;
	size_t size = 0;

	SAME(fi_close(&a->cq->fid), -FI_EBUSY);
	SAME(fi_close(&a->av->fid), -FI_EBUSY);
	SAME(fi_close(&a->domain->fid), -FI_EBUSY);
	SAME(fi_close(&a->fabric->fid), -FI_EBUSY);
	SAME(fi_cntr_open(a->domain, &(struct fi_cntr_attr){ 0 }, &counter, NULL), -FI_ENOSYS);
	SAME(fi_getname(&a->ep->fid, NULL, &size), -FI_ETOOSMALL);
	SAME(size, 8);
	SAME(fi_sendv(a->ep, two, NULL, 2, a->other, NULL), -FI_EINVAL);
	SAME(fi_inject(a->ep, zeros(LARGE), a->info->tx_attr->inject_size + 1, a->other),
	     -FI_EMSGSIZE);
	SAME(send_with(a, "", 1, 0, NULL, FI_FENCE), -FI_EBADFLAGS);
	SAME(receive_with(a, NULL, 0, 0, &size, FI_DISCARD), -FI_EBADFLAGS);
	SAME(receive_with(a, NULL, 0, 0, &size, FI_CLAIM), -FI_EINVAL);
	SAME(fi_cq_sread(a->cq, two, 1, NULL, 0), -FI_EINVAL);
	OK(fi_endpoint(a->domain, a->info, &bare, NULL));
	SAME(fi_inject(bare, "", 1, a->other), -FI_EOPBADSTATE);
	SAME(fi_enable(bare), -FI_ENOAV);
	SAME(fi_ep_bind(bare, &b->av->fid, 0), -FI_EDOMAIN);
	OK(fi_ep_bind(bare, &a->av->fid, 0));
	SAME(fi_enable(bare), -FI_ENOCQ);
	OK(fi_close(&bare->fid));
	reopen((struct options){ .caps = FI_MSG | FI_SEND }, (struct options){ .node = FAR });
	SAME(fi_recv(a->ep, NULL, 0, NULL, ANYONE, NULL), -FI_EOPNOTSUPP);
	SAME(fi_inject_write(a->ep, "", 1, a->other, 0, 0), -FI_EOPNOTSUPP);
}

static void entry_formats(void)
{
	for (enum fi_cq_format format = FI_CQ_FORMAT_CONTEXT; format <= FI_CQ_FORMAT_TAGGED;
	     format++) {
		size_t words = (size_t[]){ 0, 1, 3, 5, 6 }[format];
		uint64_t entries[13] = { 0 };
		char bytes[2][3];

		reopen((struct options){ 0 }, (struct options){ .node = FAR, .format = format });
		for (int i = 0; i < 2; i++)
			OK(fi_tinjectdata(a->ep, "abc", 3, 77, a->other, 5));
		settle(a, b);
		for (int i = 0; i < 2; i++)
			OK(fi_trecv(b->ep, bytes[i], 3, NULL, ANYONE, 5, 0, bytes[i]));
		SAME(fi_cq_read(b->cq, entries, 2), 2);
		uint64_t second[] = {
			(uintptr_t)bytes[1], FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA, 3, 0, 77, 5
		};

		OK(memcmp(entries + words, second, words * sizeof(*second)));
		SAME(entries[2 * words], 0);
	}
}

static void selective_completion(void)
{
	uint64_t flags = FI_TRANSMIT | FI_COMPLETION;

	reopen((struct options){ .bind_flags = FI_SELECTIVE_COMPLETION },
	       (struct options){ .node = FAR });
	OK(fi_tsend(a->ep, "", 1, NULL, a->other, 1, &b));
	OK(send_with(a, "", 1, 1, &flags, FI_COMPLETION));
	expect(a, &flags, 0);
	OK(fi_control(&a->ep->fid, FI_SETOPSFLAG, &flags));
	OK(fi_tinject(a->ep, "", 1, a->other, 1));
	OK(fi_tsend(a->ep, "", 1, NULL, a->other, 1, &b));
	expect(a, &b, 0);
	expect_nothing(a);
}

static void *echo(void *buffer)
{
	struct fi_cq_tagged_entry entry;

	OK(fi_trecv(b->ep, buffer, LARGE, NULL, ANYONE, 1, 0, NULL));
	SAME(fi_cq_sread(b->cq, &entry, 1, NULL, -1), 1);
	OK(fi_tsend(b->ep, buffer, LARGE, NULL, b->other, 1, NULL));
	SAME(fi_cq_sread(b->cq, &entry, 1, NULL, -1), 1);
	SAME(fi_cq_sread(b->cq, &entry, 1, NULL, -1), -FI_EAGAIN);
	return NULL;
}

static void blocking_reads(void)
{
	uint8_t *sent = noise(LARGE), *back = zeros(LARGE);
	struct pollfd readable = { .events = POLLIN };
	struct fi_cq_tagged_entry entry;
	pthread_t thread;

	reopen((struct options){ .wait = FI_WAIT_FD },
	       (struct options){ .node = FAR, .wait = FI_WAIT_UNSPEC });
	OK(pthread_create(&thread, NULL, echo, zeros(LARGE)));
	uint64_t started = clock_now(), used = cpu_time();

	SAME(fi_cq_sread(a->cq, &entry, 1, NULL, 150), -FI_EAGAIN);
	CHECK(clock_now() - started >= 150 * MSEC && cpu_time() - used < 50 * MSEC);
	OK(fi_control(&a->cq->fid, FI_GETWAIT, &readable.fd));
	OK(fi_trecv(a->ep, back, LARGE, NULL, ANYONE, 1, 0, NULL));
	OK(fi_tsend(a->ep, sent, LARGE, NULL, a->other, 1, NULL));
	for (int left = 2; left; left -= fi_cq_read(a->cq, &entry, 1) == 1)
		if (!fi_trywait(a->fabric, &(struct fid *){ &a->cq->fid }, 1))
			SAME(poll(&readable, 1, PATIENCE / MSEC), 1);
	OK(memcmp(sent, back, LARGE));
	OK(fi_cq_signal(b->cq));
	OK(pthread_join(thread, NULL));
}

const struct test_case setup_cases[] = {
	CASE(hints_are_checked),
	CASE(address_vectors),
	CASE(a_server_at_a_known_service),
	CASE(misuse_is_refused),
	CASE(entry_formats),
	CASE(selective_completion),
	CASE(blocking_reads),
	{ 0 },
};
