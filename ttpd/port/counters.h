/* What each port counts. The names are JSON keys of `ttpcli stats`. */
#pragma once

#define PORT_COUNTERS(X)                                      \
	X(RX_FRAMES, "rx-frames")                             \
	X(RX_BYTES, "rx-bytes")                               \
	X(RX_XDP_FRAMES, "rx-xdp-frames")                     \
	X(RX_BATCHES, "rx-batches")                           \
	X(TX_FRAMES, "tx-frames")                             \
	X(TX_BYTES, "tx-bytes")                               \
	X(FORWARDED, "frames-forwarded")                      \
	X(FORWARDED_IN_XDP, "frames-forwarded-in-xdp")        \
	X(HELLOS_SENT, "hellos-sent")                         \
	X(HELLOS_RECEIVED, "hellos-received")                 \
	X(LINK_PROBES_SENT, "link-probes-sent")               \
	X(LINK_PROBES_RECEIVED, "link-probes-received")       \
	X(REROUTED, "frames-rerouted")                        \
	X(LINK_FAILURES, "link-failures")                     \
	X(FLIT_FRAMES_SENT, "flit-frames-sent")               \
	X(FLIT_FRAMES_RECEIVED, "flit-frames-received")       \
	X(FLITS_SENT, "link-flits-sent")                      \
	X(FLITS_REPLAYED, "link-flits-replayed")              \
	X(FLITS_RECEIVED, "link-flits-received")              \
	X(SALVAGED, "frames-salvaged")                        \
	X(PROTECTION_FAILURES, "protection-failures")         \
	X(CONTROL_UNTAGGED, "control-untagged")               \
	X(CONTROL_UNPROVEN, "control-unproven")               \
	X(CONTROL_STRANGER, "control-from-stranger")          \
	X(DROP_SHORT, "dropped-short-frame")                  \
	X(DROP_LENGTH, "dropped-bad-length")                  \
	X(DROP_ENVELOPE, "dropped-wrong-envelope")            \
	X(DROP_VLAN, "dropped-wrong-vlan")                    \
	X(DROP_MULTICAST, "dropped-multicast")                \
	X(DROP_GATEWAY, "dropped-gateway")                    \
	X(DROP_HELLO, "dropped-bad-hello")                    \
	X(DROP_HELLO_VERSION, "dropped-hello-version")        \
	X(DROP_LINK_PROBE, "dropped-bad-probe")               \
	X(DROP_FLIT_FRAME, "dropped-bad-flit-frame")          \
	X(DROP_FLIT, "dropped-bad-flit")                      \
	X(DROP_FLIT_STATUS, "dropped-flit-status")            \
	X(DROP_FLIT_STRAY, "dropped-stray-flit")              \
	X(DROP_CONTROL_KEY, "dropped-control-unknown-key")    \
	X(DROP_CONTROL_TAG, "dropped-control-bad-tag")        \
	X(DROP_CONTROL_REPLAYED, "dropped-control-replayed")  \
	X(DROP_NO_SLICE, "dropped-no-slice")                  \
	X(DROP_PORT_CLOSED, "dropped-port-not-in-service")    \
	X(DROP_NOT_OURS, "dropped-not-for-us")                \
	X(DROP_FORGED, "dropped-forged-source")               \
	X(DROP_OTHER_POD, "dropped-other-pod")                \
	X(DROP_NO_ROUTE, "dropped-no-route")                  \
	X(DROP_HOP_LIMIT, "dropped-hop-limit")                \
	X(DROP_TOO_LONG, "dropped-too-long")                  \
	X(DROP_QUEUE_FULL, "dropped-queue-full")              \
	X(DROP_POD_RESET, "dropped-pod-reset")                \
	X(DROP_LINK_DOWN, "dropped-link-down")                \
	X(DROP_RX_RING_FULL, "dropped-receive-ring-full")     \
	X(DROP_RX_NO_BUFFER, "dropped-no-receive-buffer")     \
	X(DROP_WORKER_BUSY, "dropped-worker-busy")            \
	X(DROP_IN_XDP, "dropped-after-xdp-forwarding")        \
	X(DROP_TX_INVALID, "dropped-invalid-send-descriptor") \
	X(DROP_TX_REFUSED, "dropped-by-driver")

/* Functions that judge a frame return the counter of its drop, or PORT_ACCEPT. */
enum port_counter {
#define X(name, key) PORT_##name,
	PORT_COUNTERS(X)
#undef X
	PORT_COUNTER_COUNT,
	PORT_ACCEPT = PORT_COUNTER_COUNT,
};
