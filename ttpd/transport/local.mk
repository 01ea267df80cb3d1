noinst_LIBRARIES += libendpoint.a
libendpoint_a_SOURCES = \
	ttpd/endpoint.c ttpd/endpoint.h \
	ttpd/session/app.c ttpd/session/app.h \
	ttpd/session/attachment.c ttpd/session/attachment.h \
	ttpd/session/chunk.h \
	ttpd/session/flow.c ttpd/session/flow.h \
	ttpd/session/inbound.c ttpd/session/inbound.h \
	ttpd/session/inbox.c ttpd/session/inbox.h \
	ttpd/session/loopback.c ttpd/session/loopback.h \
	ttpd/session/outbound.c ttpd/session/outbound.h \
	ttpd/session/placement.c ttpd/session/placement.h \
	ttpd/session/raw.c ttpd/session/raw.h \
	ttpd/session/session.c ttpd/session/session.h \
	ttpd/transport/conn.c ttpd/transport/conn.h \
	ttpd/transport/core.h \
	ttpd/transport/counters.h \
	ttpd/transport/extended/checksum.c ttpd/transport/extended/checksum.h \
	ttpd/transport/extended/congestion.c ttpd/transport/extended/congestion.h \
	ttpd/transport/extended/connection.c ttpd/transport/extended/connection.h \
	ttpd/transport/extended/handshake.c \
	ttpd/transport/extended/packet.c ttpd/transport/extended/packet.h \
	ttpd/transport/extended/parts.c ttpd/transport/extended/parts.h \
	ttpd/transport/extended/paths.c ttpd/transport/extended/paths.h \
	ttpd/transport/extended/peer.c ttpd/transport/extended/peer.h \
	ttpd/transport/extended/receiver.c ttpd/transport/extended/receiver.h \
	ttpd/transport/extended/recovery.c \
	ttpd/transport/extended/sender.c ttpd/transport/extended/sender.h \
	ttpd/transport/lines.c ttpd/transport/lines.h \
	ttpd/transport/report.h \
	ttpd/transport/scheduler.c ttpd/transport/scheduler.h \
	ttpd/transport/timer.c ttpd/transport/timer.h \
	ttpd/transport/transport.c ttpd/transport/transport.h \
	ttpd/transport/wire.h
ENDPOINT_LIBS = libendpoint.a libbase.a libcommon.a $(ISAL_LIBS) $(OPENSSL_LIBS) -lm

noinst_LIBRARIES += libsim.a
libsim_a_SOURCES = \
	tests/sim/ledger.c tests/sim/ledger.h \
	tests/sim/network.c tests/sim/network.h \
	tests/sim/scenario.c tests/sim/scenario.h \
	tests/sim/traffic.c tests/sim/traffic.h \
	tests/sim/world.c tests/sim/world.h
SIM_LIBS = libsim.a libendpoint.a libttp-objects.la $(ENDPOINT_LIBS)

noinst_PROGRAMS += tests/sim/scale
tests_sim_scale_LDADD = $(SIM_LIBS)

SIM_TESTS = tests/sim/test_limits tests/sim/test_messages tests/sim/test_transport
check_PROGRAMS += $(SIM_TESTS) tests/sim/test_promise
TESTS += $(SIM_TESTS)
tests_sim_test_promise_LDADD = $(SIM_LIBS) $(CMOCKA_LIBS)
tests_sim_test_transport_LDADD = $(SIM_LIBS) $(CMOCKA_LIBS)
tests_sim_test_limits_SOURCES = tests/sim/test_limits.c tests/sim/rig.c tests/sim/rig.h
tests_sim_test_limits_LDADD = $(SIM_LIBS) $(CMOCKA_LIBS)
tests_sim_test_messages_SOURCES = tests/sim/test_messages.c tests/sim/rig.c tests/sim/rig.h
tests_sim_test_messages_LDADD = $(SIM_LIBS) $(CMOCKA_LIBS)

check_PROGRAMS += tests/sim/test_zero_copy
TESTS += tests/sim/test_zero_copy
tests_sim_test_zero_copy_SOURCES = tests/sim/test_zero_copy.c tests/sim/memory_rig.c tests/sim/rig.c
tests_sim_test_zero_copy_LDADD = $(SIM_LIBS) $(CMOCKA_LIBS)

check_PROGRAMS += tests/unit/test_checksum
TESTS += tests/unit/test_checksum
tests_unit_test_checksum_LDADD = $(ENDPOINT_LIBS) $(CMOCKA_LIBS)

noinst_PROGRAMS += tests/sim/workload
tests_sim_workload_LDADD = $(SIM_LIBS)

EXTRA_DIST += ttpd/transport/extended/handshake.pml
