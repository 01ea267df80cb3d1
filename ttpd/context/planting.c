#include "ttpd/context/planting.h"

#include <errno.h>

#include "common/log.h"
#include "common/seed.h"
#include "ttpd/context/hub.h"
#include "ttpd/daemon.h"

struct errand {
	struct planted *planted;
	uint16_t service;
	int error;
};

static void install_hub(struct datapath *datapath, void *hub)
{
	datapath->hub = hub;
}

static int start_hub(struct daemon *daemon)
{
	struct wire *wire = worker_wire(daemon->worker);
	struct transport_config config = { .id = daemon->tables->id,
					   .connections = CONNECTIONS_DEFAULT,
					   .seed = fresh_seed() };
	int error = hub_create(&daemon->hub, &config, wire,
			       &container_of(wire, struct datapath, wire)->hub_guard);

	if (!error)
		worker_call(daemon->worker, install_hub, daemon->hub);
	return error;
}

void planting_follow(struct daemon *daemon, const struct tables *old)
{
	const struct tables *tables = daemon->tables;

	if (daemon->hub && (!tables->is_switch || tables->id != old->id)) {
		worker_call(daemon->worker, install_hub, NULL);
		hub_destroy(daemon->hub);
		daemon->hub = NULL;
	}
	if (!daemon->hub && tables->is_switch && start_hub(daemon))
		log_warning("out of memory: this switch takes no part in contexts yet");
}

static void add(struct datapath *datapath, void *argument)
{
	struct errand *errand = argument;

	errand->error = hub_add(datapath->hub, &errand->planted);
}

int planting_add(struct daemon *daemon, const struct tree *tree)
{
	struct errand errand = { 0 };

	if (!daemon->tables->is_switch)
		return -EOPNOTSUPP;

	int error = daemon->hub ? 0 : start_hub(daemon);

	if (!error)
		error = planted_create(&errand.planted, tree);
	if (error)
		return error;
	worker_call(daemon->worker, add, &errand);
	planted_destroy(errand.planted);
	return errand.error;
}

static void take_out(struct datapath *datapath, void *argument)
{
	struct errand *errand = argument;

	errand->planted = hub_remove(datapath->hub, errand->service);
}

void planting_remove(struct daemon *daemon, uint16_t service)
{
	struct errand errand = { .service = service };

	if (daemon->hub)
		worker_call(daemon->worker, take_out, &errand);
	planted_destroy(errand.planted);
}
