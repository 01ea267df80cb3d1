/* What a switch counts of contexts. The names are JSON keys of `ttpcli stats`. */
#pragma once

#define HUB_COUNTERS(X)                               \
	X(TREES_ADDED, "context-trees-added")         \
	X(TREES_BROKEN, "context-trees-broken")       \
	X(FLOWS_REFUSED, "context-flows-refused")     \
	X(SLOTS_REFUSED, "context-slots-refused")     \
	X(SESSIONS_BROKEN, "context-sessions-broken") \
	X(BYTES_RECEIVED, "context-bytes-received")   \
	X(BYTES_SENT, "context-bytes-sent")           \
	X(BYTES_UNREAD, "context-bytes-for-closed-trees")

enum hub_counter {
#define X(name, key) HUB_##name,
	HUB_COUNTERS(X)
#undef X
	HUB_COUNTER_COUNT
};
