/*
 * The provider, through libfabric's own calls, against two running daemons. Both ends of an
 * exchange are in this process unless one is to die. See test_libfabric.py.
 */
#pragma once

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "common/clock.h"

#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#define ANYONE	 FI_ADDR_UNSPEC
#define ANY_TAG	 UINT64_MAX
#define PATIENCE (30 * SEC)
#define LARGE	 (3 * (size_t)MIB + 5)

#define SAME(value, expected) \
	same((int64_t)(value), (int64_t)(expected), __FILE__, __LINE__, #value)
#define OK(call)	 SAME(call, 0)
#define CHECK(condition) SAME(!!(condition), 1)
void same(int64_t value, int64_t expected, const char *file, int line, const char *text);

/* Repeats a call that may be refused for now. */
#define PERSIST(call)                                                         \
	do {                                                                  \
		ssize_t result_;                                              \
		for (uint64_t end_ = clock_now() + PATIENCE;                  \
		     (result_ = (call)) == -FI_EAGAIN && clock_now() < end_;) \
			progress();                                           \
		same(result_, 0, __FILE__, __LINE__, #call);                  \
	} while (0)

enum node {
	NEAR,
	FAR
};

struct options {
	enum node node;
	uint64_t caps, bind_flags;
	int mr_mode;
	enum fi_av_type av_type;
	enum fi_cq_format format; /* tagged, if 0 */
	enum fi_wait_obj wait;
	const char *service;
};

struct side {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	uint8_t name[8];
	fi_addr_t other;
	bool paused; /* progress() leaves it alone */
};

/* Open on NEAR and FAR before each case, with each other as `other`. A case may open them anew. */
extern struct side *a, *b;

struct fi_info *new_hints(void);
void use_node(enum node node);
struct side *side_open(struct options options);
void side_close(struct side *side);
void reopen(struct options for_a, struct options for_b);
fi_addr_t meet(struct side *side, const void *name);

void progress(void);
/* The next entry, which must have that context and that error, or none. */
struct fi_cq_err_entry expect(struct side *side, const void *context, int error);
struct fi_cq_err_entry next_entry(struct side *side);
void expect_nothing(struct side *side);
/* Returns once `to` has taken all that `from` has sent to it so far. */
void settle(struct side *from, struct side *to);
ssize_t receive_with(struct side *side, void *buffer, size_t size, uint64_t tag, void *context,
		     uint64_t flags);
ssize_t send_with(struct side *side, const void *buffer, size_t size, uint64_t tag, void *context,
		  uint64_t flags);

uint64_t cpu_time(void);

/* Both are freed when the case ends. */
uint8_t *zeros(size_t size);
uint8_t *noise(size_t size);

struct test_case {
	const char *name;
	void (*run)(void);
};

#define CASE(function)              \
	{                           \
#function, function \
	}

/* Each ends with an empty one. Those of the last need a fault or a setting from outside. */
extern const struct test_case setup_cases[], message_cases[], load_cases[], flood_cases[],
	memory_cases[], failure_cases[], staged_cases[];
