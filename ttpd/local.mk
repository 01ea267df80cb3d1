sbin_PROGRAMS += ttpd/ttpd
noinst_LIBRARIES += libnode.a

# What does no I/O of its own, so that unit tests can link it.
libnode_a_SOURCES = \
	ttpd/address.h \
	ttpd/company.h \
	ttpd/link/bundle.c ttpd/link/bundle.h \
	ttpd/link/hello.c ttpd/link/hello.h \
	ttpd/link/link.c ttpd/link/link.h \
	ttpd/link/lldp.c ttpd/link/lldp.h \
	ttpd/path_choice.c ttpd/path_choice.h \
	ttpd/path_map.c ttpd/path_map.h \
	ttpd/port/capture.c ttpd/port/capture.h \
	ttpd/port/counters.h \
	ttpd/port/envelope.c ttpd/port/envelope.h \
	ttpd/port/outlook.h \
	ttpd/port/pacer.h \
	ttpd/port/port.c ttpd/port/port.h \
	ttpd/port/ports.c ttpd/port/ports.h \
	ttpd/port/queues.c ttpd/port/queues.h \
	ttpd/settings.c ttpd/settings.h \
	ttpd/slice.c ttpd/slice.h \
	ttpd/slice_tables.c ttpd/slice_tables.h \
	ttpd/switch/shortcuts.c ttpd/switch/shortcuts.h \
	ttpd/switch/switch.c ttpd/switch/switch.h \
	ttpd/tables.c ttpd/tables.h
libcommon_a_SOURCES += common/capture.h
EXTRA_DIST += docs/link-protocol.md docs/ttpd.md

ttpd_ttpd_SOURCES = \
	ttpd/arguments.c \
	ttpd/claims.c ttpd/claims.h \
	ttpd/context_link.c ttpd/context_link.h \
	ttpd/control.c ttpd/control.h \
	ttpd/control_client.h ttpd/control_json.c ttpd/control_library.c \
	ttpd/daemon.c ttpd/daemon.h \
	ttpd/datapath.c ttpd/datapath.h \
	ttpd/datapath_wire.c ttpd/datapath_wire.h \
	ttpd/discovery.c ttpd/discovery.h \
	ttpd/idle.c ttpd/idle.h \
	ttpd/interfaces.c ttpd/interfaces.h \
	ttpd/lifecycle.c ttpd/lifecycle.h \
	ttpd/main.c \
	ttpd/manager_call.c ttpd/manager_call.h \
	ttpd/manager_link.c ttpd/manager_link.h \
	ttpd/netlink.c ttpd/netlink.h \
	ttpd/members.c ttpd/members.h \
	ttpd/report.c ttpd/report.h \
	ttpd/requests.c ttpd/requests.h \
	ttpd/routing.c ttpd/routing.h \
	ttpd/stored.c ttpd/stored.h \
	ttpd/tap.c ttpd/tap.h \
	ttpd/worker.c ttpd/worker.h
ttpd_ttpd_LDADD = libnode.a libnic.a libtls.a libservice.a $(ENDPOINT_LIBS) $(SERVICE_LIBS) \
	$(BPF_LIBS) $(EVENT_LIBS) $(JSON_LIBS) $(MNL_LIBS) $(OPENSSL_LIBS)

ttpcli_SOURCES += cli/capture.c cli/restart.c
ttpcli_LDADD += $(PCAP_LIBS)

NODE_TESTS = \
	tests/unit/test_envelope \
	tests/unit/test_forwarding \
	tests/unit/test_link \
	tests/unit/test_port \
	tests/unit/test_shortcut \
	tests/unit/test_waiting
NODE_TEST_LIBS = libnode.a libcommon.a $(CMOCKA_LIBS) $(EVENT_LIBS) $(ISAL_LIBS) $(JSON_LIBS) \
	$(OPENSSL_LIBS) -lm
check_PROGRAMS += $(NODE_TESTS)
TESTS += $(NODE_TESTS)
tests_unit_test_envelope_LDADD = $(NODE_TEST_LIBS)
tests_unit_test_forwarding_LDADD = $(NODE_TEST_LIBS)
tests_unit_test_link_LDADD = $(NODE_TEST_LIBS)
tests_unit_test_port_LDADD = $(NODE_TEST_LIBS)
tests_unit_test_shortcut_LDADD = $(NODE_TEST_LIBS)
tests_unit_test_waiting_LDADD = $(NODE_TEST_LIBS)

include ttpd/health/local.mk
