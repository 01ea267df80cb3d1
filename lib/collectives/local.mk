include_HEADERS += lib/ttp_collectives.h
libttp_objects_la_SOURCES += \
	lib/collectives/arithmetic.c lib/collectives/arithmetic.h \
	lib/collectives/attendance.c lib/collectives/attendance.h \
	lib/collectives/call.c lib/collectives/call.h \
	lib/collectives/collectives.c \
	lib/collectives/exchange.c lib/collectives/exchange.h \
	lib/collectives/group.c lib/collectives/group.h \
	lib/collectives/join.c \
	lib/collectives/lobby.c lib/collectives/lobby.h \
	lib/collectives/network.c lib/collectives/network.h \
	lib/collectives/plan.c lib/collectives/plan.h \
	lib/collectives/receipt.c lib/collectives/receipt.h \
	lib/collectives/registered.c lib/collectives/registered.h \
	lib/collectives/roll.c \
	lib/collectives/scalar.c \
	lib/collectives/vector.h \
	lib/collectives/vector_avx2.c \
	lib/collectives/vector_baseline.c \
	lib/collectives/verdict.c lib/collectives/verdict.h \
	lib/collectives/watch.c lib/collectives/watch.h

COLLECTIVE_TESTS = tests/collectives/test_arithmetic tests/collectives/test_groups \
	tests/collectives/test_network tests/collectives/test_plans tests/collectives/test_results
check_PROGRAMS += $(COLLECTIVE_TESTS)
TESTS += $(COLLECTIVE_TESTS)
trial_sources = tests/collectives/trial.c tests/collectives/trial.h
job_sources = tests/collectives/job.c tests/collectives/job.h $(trial_sources)
switched_sources = tests/collectives/switched.c tests/collectives/switched.h $(job_sources)
SWITCHED_WRAPS = -Wl,--wrap=claim_open,--wrap=claim_read,--wrap=ttp_region_create
tests_collectives_test_arithmetic_LDADD = libttp-objects.la $(CMOCKA_LIBS) -lm
tests_collectives_test_plans_LDADD = libttp-objects.la $(CMOCKA_LIBS)
tests_collectives_test_groups_SOURCES = tests/collectives/test_groups.c $(job_sources)
tests_collectives_test_groups_LDADD = $(SIM_LIBS) $(CMOCKA_LIBS)
tests_collectives_test_network_SOURCES = tests/collectives/test_network.c $(switched_sources)
tests_collectives_test_network_LDADD = $(SIM_LIBS) $(CMOCKA_LIBS)
tests_collectives_test_network_LDFLAGS = $(SWITCHED_WRAPS)
tests_collectives_test_results_SOURCES = tests/collectives/test_results.c $(job_sources)
tests_collectives_test_results_LDADD = $(SIM_LIBS) $(CMOCKA_LIBS)

noinst_PROGRAMS += examples/train tests/collectives/rank
examples_train_LDADD = libttp.la
tests_collectives_rank_SOURCES = tests/collectives/rank.c $(trial_sources)
tests_collectives_rank_LDADD = libttp-objects.la
EXTRA_DIST += docs/collectives.md
