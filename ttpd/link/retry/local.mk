libnode_a_SOURCES += \
	ttpd/link/retry/flit_frame.c ttpd/link/retry/flit_frame.h \
	ttpd/link/retry/link_flit.c ttpd/link/retry/link_flit.h \
	ttpd/link/retry/pact.c ttpd/link/retry/pact.h \
	ttpd/link/retry/retry_receiver.c ttpd/link/retry/retry_receiver.h \
	ttpd/link/retry/retry_sender.c ttpd/link/retry/retry_sender.h \
	ttpd/port/protection.c ttpd/port/protection.h

ttpd_ttpd_SOURCES += ttpd/packing.c ttpd/packing.h
EXTRA_DIST += docs/protected-links.md

RETRY_RIG = tests/sim/retry_rig.c tests/sim/retry_rig.h
check_PROGRAMS += tests/sim/test_link_retry tests/sim/test_protection
TESTS += tests/sim/test_link_retry tests/sim/test_protection
tests_sim_test_link_retry_SOURCES = tests/sim/test_link_retry.c $(RETRY_RIG)
tests_sim_test_link_retry_LDADD = $(NODE_TEST_LIBS)
tests_sim_test_protection_SOURCES = \
	tests/sim/test_protection.c tests/unit/cable_rig.c tests/unit/cable_rig.h
tests_sim_test_protection_LDADD = $(tests_unit_test_health_LDADD)
