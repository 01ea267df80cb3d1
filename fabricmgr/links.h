/* The state of each link, from what its ends report, and the routes that avoid the bad ones. */
#pragma once

#include "fabricmgr/manager.h"
#include "fabricmgr/report.h"

#define LINK_TEXT_MAX 512

struct link_status {
	enum link_state state, announced;
	uint64_t since_ms;
	bool usable;
	bool warned;
};

/* Needs the running configuration. Links that an earlier manager avoided are avoided still. */
int links_open(struct manager *manager);
void links_close(struct manager *manager);

/* A new fabric gets room for its statuses, and those of the running one, and then takes over. */
struct link_status *links_prepare(const struct fabric *next);
void links_carry_over(const struct manager *manager, const struct fabric *next,
		      struct link_status *statuses);
void links_install(struct manager *manager, struct link_status *statuses);

/* Call it when the report of either end has changed. */
void links_review(struct manager *manager, const struct fabric_link *link);
/* Routes follow the links after a short delay, or now. */
void links_settle(struct manager *manager);

const struct link_status *link_status(const struct manager *manager,
				      const struct fabric_link *link);
enum link_state link_end_state(const struct manager *manager, const struct fabric_port *port);
/* Each returns `text`, which is empty if there is nothing to say. */
const char *link_reason(const struct manager *manager, const struct fabric_link *link,
			char text[LINK_TEXT_MAX]);
const char *link_warning(const struct manager *manager, const struct fabric_link *link,
			 char text[LINK_TEXT_MAX]);
