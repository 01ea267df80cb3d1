#include "ttpd/session/memory/region.h"

#include <sys/random.h>
#include <unistd.h>

#include "common/memfd.h"
#include "ttpd/session/app.h"
#include "ttpd/session/janitor.h"
#include "ttpd/session/memory/piece.h"

int regions_init(struct regions *regions)
{
	*regions = (struct regions){ 0 };
	return pool_init(&regions->pool, sizeof(struct region), NODE_REGIONS_MAX);
}

void regions_destroy(struct regions *regions)
{
	pool_destroy(&regions->pool);
}

static bool within_limits(const struct regions *regions, const struct app_memory *owner,
			  uint64_t size)
{
	return pool_left(&regions->pool) && janitor_backlog() < NODE_REGIONS_MAX &&
	       size <= NODE_REGION_BYTES_MAX - regions->bytes &&
	       owner->region_count < TTP_REGIONS_MAX &&
	       size <= TTP_REGION_BYTES_MAX - owner->region_bytes;
}

static bool take_quotas(struct user *user, uint64_t size)
{
	if (!user_take(user, QUOTA_REGIONS, 1))
		return false;
	if (user_take(user, QUOTA_REGION_BYTES, size))
		return true;
	user_return(user, QUOTA_REGIONS, 1);
	return false;
}

static void return_quotas(struct user *user, uint64_t size)
{
	user_return(user, QUOTA_REGION_BYTES, size);
	user_return(user, QUOTA_REGIONS, 1);
}

static void drop_anchor(struct anchor *anchor)
{
	janitor_unmap(anchor->page, ANCHOR_SIZE);
	anchor->page = NULL;
}

static void *find_anchor(struct app_memory *owner, ino_t inode)
{
	if (owner->offered.page && owner->offered.inode == inode)
		return owner->offered.page;
	list_for_each(region, &owner->regions, struct region, in_owner)
		if (region->anchor.page && region->anchor.inode == inode)
			return region->anchor.page;
	return NULL;
}

static int map(struct region *made, struct app_memory *owner, int fd, uint64_t offset)
{
	struct memfd memfd;
	int error = memfd_check(&memfd, fd, offset, made->size, made->rights);

	if (error)
		return error;
	if (!memfd.solid && !owner->trusted) {
		drop_anchor(&owner->offered);
		owner->offered =
			(struct anchor){ memfd_map_writable(&memfd, 0, ANCHOR_SIZE), memfd.inode };
		return REGION_NOT_SOLID;
	}
	memfd.anchor = memfd.solid ? find_anchor(owner, memfd.inode) : NULL;
	made->anchor.inode = memfd.inode;
	error = memfd_map(&memfd, offset, made->size, made->rights, &made->memory,
			  &made->anchor.page);
	drop_anchor(&owner->offered);
	return error;
}

static int export(struct regions *regions, struct app *app, const struct region_request *request,
		  int fd)
{
	struct region made = { .owner = app, .size = request->size, .rights = request->rights };
	struct region_answer *answer = &app->ours->region_answer;

	if (!within_limits(regions, app->memory, made.size))
		return -EDQUOT;
	if (getrandom(&made.key, sizeof(made.key), 0) != sizeof(made.key))
		return -EIO;
	if (!take_quotas(app->user, made.size))
		return -EDQUOT;
	int error = map(&made, app->memory, fd, request->offset);

	if (error) {
		return_quotas(app->user, made.size);
		return error;
	}
	struct region *region = pool_get(&regions->pool);

	/* A core dump of ours has no use for the tenants' tensors, nor room. */
	madvise(made.memory, made.size, MADV_DONTDUMP);
	made.rights |= made.anchor.page ? REGION_WRITABLE : 0;
	*region = made;
	list_append(&app->memory->regions, &region->in_owner);
	app->memory->region_count++;
	app->memory->region_bytes += made.size;
	regions->bytes += made.size;
	answer->space = pool_index(&regions->pool, region) + 1;
	answer->key = made.key;
	return 0;
}

static void withdraw(struct regions *regions, struct region *region)
{
	region->owner->memory->region_count--;
	region->owner->memory->region_bytes -= region->size;
	regions->bytes -= region->size;
	return_quotas(region->owner->user, region->size);
	region->owner = NULL;
	list_remove(&region->in_owner);
	janitor_unmap(region->memory, region->size);
	drop_anchor(&region->anchor);
	pool_put(&regions->pool, region);
}

const struct region *regions_serve(struct regions *regions, struct app *app, int fd)
{
	/* A copy, and a barrier, so that what is checked is what is used. */
	struct region_request request = app->theirs->region_request;

	atomic_signal_fence(memory_order_seq_cst);
	struct region *region = pool_item(&regions->pool, request.space - 1);
	int error = 0;

	if (!request.space)
		error = export(regions, app, &request, fd);
	else if (region && region->owner == app)
		withdraw(regions, region);
	else
		error = -EKEYREJECTED;

	/* Our mapping holds the file, so this close frees nothing. */
	if (!request.space && (!error || (error == REGION_NOT_SOLID && app->memory->offered.page)))
		close(fd);
	else
		janitor_close_sent(fd, app->user);
	app->ours->region_answer.error = error;
	store_release(&app->ours->region_answer.serial, request.serial);
	app->events |= EVENT_RESULT;
	if (error)
		return NULL;
	return request.space ? region
			     : pool_item(&regions->pool, app->ours->region_answer.space - 1);
}

void regions_withdraw_all(struct regions *regions, struct app *app)
{
	list_for_each(region, &app->memory->regions, struct region, in_owner)
		withdraw(regions, region);
	drop_anchor(&app->memory->offered);
}
