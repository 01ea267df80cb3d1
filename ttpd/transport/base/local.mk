noinst_LIBRARIES += libbase.a
libbase_a_SOURCES = \
	ttpd/transport/table.c ttpd/transport/table.h \
	ttpd/transport/base/base.c ttpd/transport/base/base.h \
	ttpd/transport/base/connection.h \
	ttpd/transport/base/handshake.c \
	ttpd/transport/base/remnants.c ttpd/transport/base/remnants.h \
	ttpd/transport/base/output.c \
	ttpd/transport/base/inbound.c \
	ttpd/transport/base/outbound.c \
	ttpd/transport/base/states.c
EXTRA_DIST += ttpd/transport/base/states.pml

BASE_TESTS = \
	tests/unit/test_base_network \
	tests/unit/test_base_quirks \
	tests/unit/test_base_states \
	tests/unit/test_table
check_PROGRAMS += $(BASE_TESTS)
TESTS += $(BASE_TESTS)
BASE_RIG = tests/unit/base_rig.c tests/unit/base_rig.h
BASE_SCRIPT = tests/unit/base_script.c tests/unit/base_script.h $(BASE_RIG)
tests_unit_test_base_network_SOURCES = tests/unit/test_base_network.c $(BASE_RIG)
tests_unit_test_base_network_LDADD = $(ENDPOINT_LIBS) $(CMOCKA_LIBS)
tests_unit_test_base_quirks_SOURCES = tests/unit/test_base_quirks.c $(BASE_SCRIPT)
tests_unit_test_base_quirks_LDADD = $(ENDPOINT_LIBS) $(CMOCKA_LIBS)
tests_unit_test_base_states_SOURCES = tests/unit/test_base_states.c $(BASE_SCRIPT)
tests_unit_test_base_states_LDADD = $(ENDPOINT_LIBS) $(CMOCKA_LIBS)
tests_unit_test_table_LDADD = libbase.a $(CMOCKA_LIBS)
