#include "ttpd/transport/table.h"

#include <assert.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "ttpd/transport/core.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(at, size)
#define ASAN_UNPOISON_MEMORY_REGION(at, size)
#endif

#define BUCKETS_MIN 16
#define SETS	    256 /* for each channel */
#define WAYS	    2
/* Busy connections that each search looks at again, in case they have become idle unannounced. */
#define RECHECKS 8

/*
 * Connections in the order of their use. A search sets the busy ones aside until they are next
 * touched, so its cost is bounded by the touches since the last one, however many are busy.
 */
struct area {
	struct list rested; /* set aside and idle since: older than all of `recent` */
	struct list recent;
	struct list busy;
	uint32_t count;
};

struct entry {
	struct list all; /* or the table's spares */
	struct area *area;
	bool set_aside;
	bool waiting; /* half-open, and has been refused a place */
	alignas(uint64_t) unsigned char conn[];
};

struct set {
	struct conn *ways[WAYS];
};

struct table {
	struct area established, ours, theirs;
	uint32_t capacity, leaving, waiting;
	struct set *sets; /* NULL if fully associative */

	struct conn **buckets;
	uint32_t bucket_count;
	uint64_t seed; /* so that nobody can choose ids that collide */

	struct list all, spares;
	size_t conn_size;
};

static struct entry *entry_of(struct conn *conn)
{
	return container_of(conn, struct entry, conn);
}

static struct conn *conn_of(struct entry *entry)
{
	return (struct conn *)entry->conn;
}

static void area_init(struct area *area)
{
	list_init(&area->rested);
	list_init(&area->recent);
	list_init(&area->busy);
}

static void area_enter(struct area *area, struct conn *conn, uint64_t now)
{
	entry_of(conn)->area = area;
	entry_of(conn)->set_aside = false;
	area->count++;
	list_append(&area->recent, &conn->age);
	conn->used_at = now;
}

static void area_leave(struct table *table, struct conn *conn)
{
	struct entry *entry = entry_of(conn);

	entry->area->count--;
	list_remove(&conn->age);
	table->waiting -= entry->waiting;
	entry->waiting = false;
}

/* Looks at up to `limit` connections from the front of one of the area's lists. */
static struct conn *first_idle(struct area *area, struct list *list, uint32_t limit)
{
	for (; limit && !list_empty(list); limit--) {
		struct conn *conn = list_first(list, struct conn, age);

		if (conn->ops->idle(conn))
			return conn;
		entry_of(conn)->set_aside = true;
		list_move_to_end(&area->busy, &conn->age);
	}
	return NULL;
}

static struct conn *area_victim(struct area *area)
{
	struct conn *victim = first_idle(area, &area->rested, UINT32_MAX);

	if (!victim)
		victim = first_idle(area, &area->busy, RECHECKS);
	return victim ? victim : first_idle(area, &area->recent, UINT32_MAX);
}

struct table *table_create(const struct transport_config *config, size_t conn_size)
{
	struct table *table = calloc(1, sizeof(*table));

	if (!table)
		return NULL;
	area_init(&table->established);
	area_init(&table->ours);
	area_init(&table->theirs);
	list_init(&table->all);
	list_init(&table->spares);
	table_set_capacity(table, config->connections);
	table->seed = mix64(config->seed);
	table->conn_size = conn_size;
	table->bucket_count = BUCKETS_MIN;
	table->buckets = calloc(BUCKETS_MIN, sizeof(struct conn *));
	if (config->two_way)
		table->sets = calloc((size_t)VC_COUNT * SETS, sizeof(*table->sets));
	if (!table->buckets || (config->two_way && !table->sets)) {
		table_destroy(table);
		return NULL;
	}
	return table;
}

void table_destroy(struct table *table)
{
	if (!table)
		return;
	assert(list_empty(&table->all));
	list_for_each(entry, &table->spares, struct entry, all)
		free(entry);
	free(table->sets);
	free(table->buckets);
	free(table);
}

void table_set_capacity(struct table *table, uint32_t connections)
{
	table->capacity = connections ? MIN(connections, CONNECTIONS_MAX) : CONNECTIONS_DEFAULT;
}

static struct conn **bucket(const struct table *table, uint32_t peer, unsigned vc, bool extended)
{
	uint64_t key = (uint64_t)peer << 8 | vc << 1 | extended;

	return &table->buckets[mix64(key ^ table->seed) & (table->bucket_count - 1)];
}

static void hash_insert(struct table *table, struct conn *conn)
{
	struct conn **head = bucket(table, conn->peer, conn->vc, conn->ops->extended);

	conn->hash_next = *head;
	*head = conn;
}

/* Without memory for more buckets, the chains just grow longer. */
static void hash_grow(struct table *table)
{
	struct conn **buckets = calloc((size_t)table->bucket_count * 2, sizeof(struct conn *));

	if (!buckets)
		return;
	free(table->buckets);
	table->buckets = buckets;
	table->bucket_count *= 2;
	list_for_each(entry, &table->all, struct entry, all)
		hash_insert(table, conn_of(entry));
}

struct conn *table_find(const struct table *table, uint32_t peer, unsigned vc, bool extended)
{
	struct conn *conn = *bucket(table, peer, vc, extended);

	while (conn && (conn->peer != peer || conn->vc != vc || conn->ops->extended != extended))
		conn = conn->hash_next;
	return conn;
}

static void evict(struct transport *t, struct conn *victim, uint64_t now)
{
	victim->leaving = true;
	list_remove(&victim->age);
	if (victim->established) {
		t->table->leaving++;
		t->counters[COUNT_CONNECTIONS_EVICTED]++;
	}
	victim->ops->evict(t, victim, now);
}

/* Entries are kept for reuse, so only a new peak in their number allocates. */
static struct entry *take_entry(struct table *table)
{
	struct entry *entry;

	if (list_empty(&table->spares))
		return calloc(1, sizeof(*entry) + table->conn_size);
	entry = container_of(table->spares.prev, struct entry, all);
	list_remove(&entry->all);
	ASAN_UNPOISON_MEMORY_REGION(entry->conn, table->conn_size);
	memset(entry, 0, sizeof(*entry) + table->conn_size);
	return entry;
}

struct conn *table_add(struct transport *t, const struct conn_ops *ops, uint32_t peer, unsigned vc,
		       bool ours, uint64_t now)
{
	struct table *table = t->table;
	struct area *area = ours ? &table->ours : &table->theirs;
	struct entry *entry;
	struct conn *conn;

	if (area->count >= HALF_OPEN_MAX) {
		struct conn *victim = area_victim(area);

		if (victim)
			evict(t, victim, now);
		if (area->count >= HALF_OPEN_MAX)
			return NULL;
	}
	entry = take_entry(table);
	if (!entry)
		return NULL;
	if (table->established.count + table->ours.count + table->theirs.count >=
	    table->bucket_count)
		hash_grow(table);

	conn = conn_of(entry);
	conn->ops = ops;
	conn->peer = peer;
	conn->vc = (uint8_t)vc;
	hash_insert(table, conn);
	list_append(&table->all, &entry->all);
	area_enter(area, conn, now);
	return conn;
}

/* As Tesla's endpoints choose it: the id's bytes XORed, the middle one with its bits reversed. */
static struct set *set_of(const struct table *table, const struct conn *conn)
{
	uint32_t index = conn->peer >> 16 ^ conn->peer;

	for_each_bit(bit, conn->peer >> 8 & 0xff)
		index ^= 0x80U >> bit;
	return &table->sets[conn->vc * SETS + index % SETS];
}

/* The way that holds `conn`, or a free one for NULL. */
static struct conn **find_way(struct set *set, const struct conn *conn)
{
	for (unsigned i = 0; i < WAYS; i++)
		if (set->ways[i] == conn)
			return &set->ways[i];
	return NULL;
}

bool table_set_is_busy(const struct table *table, const struct conn *conn)
{
	if (!table->sets || conn->established)
		return false;
	for (unsigned i = 0; i < WAYS; i++) {
		const struct conn *holder = set_of(table, conn)->ways[i];

		if (!holder || holder->leaving || holder->ops->idle(holder))
			return false;
	}
	return true;
}

static bool make_room_in_set(struct transport *t, struct set *set, uint64_t now)
{
	struct conn *victim = NULL;

	if (find_way(set, NULL))
		return true;
	for (unsigned i = 0; i < WAYS; i++) {
		struct conn *conn = set->ways[i];

		if (conn->leaving)
			return false;
		if (conn->ops->idle(conn) && (!victim || conn->used_at < victim->used_at))
			victim = conn;
	}
	if (victim)
		evict(t, victim, now);
	return find_way(set, NULL);
}

static bool evict_oldest(struct transport *t, uint64_t now)
{
	struct conn *victim = area_victim(&t->table->established);

	if (!victim)
		return false;
	evict(t, victim, now);
	return true;
}

static bool make_room(struct transport *t, uint64_t now)
{
	struct table *table = t->table;
	const struct area *area = &table->established;

	while (area->count - table->leaving > table->capacity)
		if (!evict_oldest(t, now))
			return false;
	if (area->count >= table->capacity && table->leaving < table->waiting)
		evict_oldest(t, now);
	return area->count < table->capacity;
}

bool table_establish(struct transport *t, struct conn *conn, uint64_t now)
{
	struct table *table = t->table;
	struct set *set = table->sets ? set_of(table, conn) : NULL;

	if (conn->established)
		return true;
	table->waiting += !entry_of(conn)->waiting;
	entry_of(conn)->waiting = true;
	if ((set && !make_room_in_set(t, set, now)) || !make_room(t, now))
		return false;

	if (set)
		*find_way(set, NULL) = conn;
	area_leave(table, conn);
	area_enter(&table->established, conn, now);
	conn->established = true;
	t->counters[COUNT_CONNECTIONS_OPENED]++;
	return true;
}

void table_touch(struct table *table UNUSED, struct conn *conn, uint64_t now)
{
	struct entry *entry = entry_of(conn);

	conn->used_at = now;
	entry->set_aside = false;
	if (!conn->leaving)
		list_move_to_end(&entry->area->recent, &conn->age);
}

void table_rested(struct table *table UNUSED, struct conn *conn)
{
	struct entry *entry = entry_of(conn);

	if (entry->set_aside && !conn->leaving)
		list_move_to_end(&entry->area->rested, &conn->age);
}

static void vacate(struct table *table, struct conn *conn)
{
	if (conn->established) {
		table->leaving -= conn->leaving;
		if (table->sets)
			*find_way(set_of(table, conn), conn) = NULL;
	}
	area_leave(table, conn);
}

void table_demote(struct table *table, struct conn *conn, uint64_t now)
{
	vacate(table, conn);
	conn->established = conn->leaving = false;
	area_enter(&table->ours, conn, now);
}

void table_remove(struct table *table, struct conn *conn)
{
	struct conn **link = bucket(table, conn->peer, conn->vc, conn->ops->extended);

	while (*link != conn)
		link = &(*link)->hash_next;
	*link = conn->hash_next;

	vacate(table, conn);
	list_move_to_end(&table->spares, &entry_of(conn)->all);
	ASAN_POISON_MEMORY_REGION(conn, table->conn_size);
}

void table_visit(const struct table *table, void (*visit)(void *context, struct conn *conn),
		 void *context)
{
	list_for_each(entry, &table->all, struct entry, all)
		visit(context, conn_of(entry));
}
