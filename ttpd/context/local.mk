# A switch's hub merges slots with the library's junction and arithmetic.
libendpoint_a_SOURCES += \
	ttpd/context/core.h \
	ttpd/context/counters.h \
	ttpd/context/hub.c ttpd/context/hub.h \
	ttpd/context/intake.c ttpd/context/intake.h \
	ttpd/context/outlet.c ttpd/context/outlet.h \
	ttpd/context/planted.c \
	ttpd/context/tree.h
ttpd_ttpd_SOURCES += ttpd/context/planting.c ttpd/context/planting.h
ttpd_ttpd_LDADD += libttp-objects.la

libsim_a_SOURCES += tests/sim/chorus.c tests/sim/chorus.h tests/sim/grove.c tests/sim/grove.h
CONTEXT_TESTS = tests/sim/test_context_promise tests/sim/test_contexts
check_PROGRAMS += $(CONTEXT_TESTS)
TESTS += $(CONTEXT_TESTS)
tests_sim_test_context_promise_LDADD = $(SIM_LIBS) $(CMOCKA_LIBS)
tests_sim_test_contexts_LDADD = $(SIM_LIBS) $(CMOCKA_LIBS)
