/* The transport's counters. The names are JSON keys of `ttpcli stats`. */
#pragma once

#define TRANSPORT_COUNTERS(X)                               \
	X(FRAMES_SENT, "frames-sent")                       \
	X(FRAMES_RECEIVED, "frames-received")               \
	X(FRAMES_REPLAYED, "frames-replayed")               \
	X(PAYLOAD_BYTES_SENT, "payload-bytes-sent")         \
	X(PAYLOAD_BYTES_RECEIVED, "payload-bytes-received") \
	X(ACKS_SENT, "acks-sent")                           \
	X(PROBES_SENT, "probes-sent")                       \
	X(PATHS_AVOIDED, "paths-avoided")                   \
	X(PATHS_RESTORED, "paths-restored")                 \
	X(CONNECTIONS_OPENED, "connections-opened")         \
	X(CONNECTIONS_EVICTED, "connections-evicted")       \
	X(PEERS_RESTARTED, "peers-restarted")               \
	X(PEERS_FAILED, "peers-failed")                     \
	X(FRAMES_SEALED, "frames-sealed")                   \
	X(FRAMES_UNSEALED, "frames-unsealed")               \
	X(KEYS_WORN, "keys-worn-out")                       \
	X(DROP_SEAL, "dropped-bad-seal")                    \
	X(DROP_REPLAYED, "dropped-replayed")                \
	X(DROP_UNKNOWN_KEY, "dropped-unknown-key")          \
	X(DROP_PLAIN, "dropped-plain-text")                 \
	X(DROP_CIPHER, "dropped-cipher-failed")             \
	X(DROP_SHORT, "dropped-short-packet")               \
	X(DROP_OPCODE, "dropped-unknown-opcode")            \
	X(DROP_VC, "dropped-unknown-channel")               \
	X(DROP_CRC, "dropped-bad-crc")                      \
	X(DROP_MALFORMED, "dropped-malformed-packet")       \
	X(DROP_VERSION, "dropped-unknown-version")          \
	X(DROP_NO_CONNECTION, "dropped-no-connection")      \
	X(DROP_TABLE_FULL, "dropped-table-full")            \
	X(DROP_DUPLICATE, "dropped-duplicate")              \
	X(DROP_BEYOND_WINDOW, "dropped-beyond-window")      \
	X(DROP_REORDER_FULL, "dropped-reorder-buffer-full") \
	X(DROP_PART, "dropped-part-after-gap")              \
	X(DROP_CONTROL_UNSENT, "dropped-control-unsent")

enum transport_counter {
#define X(name, key) COUNT_##name,
	TRANSPORT_COUNTERS(X)
#undef X
	TRANSPORT_COUNTER_COUNT
};
