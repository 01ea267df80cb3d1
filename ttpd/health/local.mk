libcommon_a_SOURCES += common/mark.h

libnode_a_SOURCES += \
	ttpd/link/bulletin.c ttpd/link/bulletin.h \
	ttpd/link/damping.c ttpd/link/damping.h \
	ttpd/link/freshness.c ttpd/link/freshness.h \
	ttpd/link/health.c ttpd/link/health.h \
	ttpd/link/ladder.c ttpd/link/ladder.h \
	ttpd/link/link_probe.c ttpd/link/link_probe.h \
	ttpd/link/meter.c ttpd/link/meter.h \
	ttpd/link/pulser.c ttpd/link/pulser.h \
	ttpd/link/test_frame.c ttpd/link/test_frame.h \
	ttpd/link/test_words.c ttpd/link/test_words.h \
	ttpd/link/throttle.c ttpd/link/throttle.h \
	ttpd/link/training.c ttpd/link/training.h \
	ttpd/link/verdict.c ttpd/link/verdict.h \
	ttpd/link/policy.h \
	ttpd/port/detours.c ttpd/port/detours.h \
	ttpd/port/repair.c ttpd/port/repair.h \
	ttpd/port/tagger.c ttpd/port/tagger.h \
	ttpd/port/tester.c ttpd/port/tester.h \
	ttpd/port/vetting.c ttpd/port/vetting.h \
	ttpd/switch/requeue.c ttpd/switch/requeue.h

ttpd_ttpd_SOURCES += \
	ttpd/chore.c ttpd/chore.h \
	ttpd/health/describe.c ttpd/health/describe.h \
	ttpd/health/faults.c ttpd/health/faults.h \
	ttpd/health/link_tests.c ttpd/health/link_tests.h \
	ttpd/health/repairs.c ttpd/health/repairs.h \
	ttpd/health/sensors.c ttpd/health/sensors.h

check_PROGRAMS += tests/unit/test_health
TESTS += tests/unit/test_health
tests_unit_test_health_SOURCES = \
	tests/unit/cable_rig.c tests/unit/cable_rig.h tests/unit/test_health.c
tests_unit_test_health_LDADD = $(NODE_TEST_LIBS) libnic.a $(BPF_LIBS) $(MNL_LIBS)

check_PROGRAMS += tests/unit/test_forged_control
TESTS += tests/unit/test_forged_control
tests_unit_test_forged_control_SOURCES = \
	tests/unit/cable_rig.c tests/unit/cable_rig.h tests/unit/test_forged_control.c
tests_unit_test_forged_control_LDADD = $(tests_unit_test_health_LDADD)

include ttpd/link/retry/local.mk

check_PROGRAMS += tests/unit/test_link_test
TESTS += tests/unit/test_link_test
tests_unit_test_link_test_SOURCES = \
	tests/unit/cable_rig.c tests/unit/cable_rig.h tests/unit/test_link_test.c
tests_unit_test_link_test_LDADD = $(tests_unit_test_health_LDADD)
