libroute_a_SOURCES += fabricmgr/link_test/result.c fabricmgr/link_test/result.h

fabricmgr_fabricmgr_SOURCES += \
	fabricmgr/link_test/conclusion.c \
	fabricmgr/link_test/ends.c \
	fabricmgr/link_test/link_test.c fabricmgr/link_test/link_test.h \
	fabricmgr/link_test/output.c fabricmgr/link_test/output.h

check_PROGRAMS += tests/unit/test_error_rates
TESTS += tests/unit/test_error_rates
tests_unit_test_error_rates_LDADD = libroute.a libcommon.a $(CMOCKA_LIBS) $(JSON_LIBS) -lm

EXTRA_DIST += docs/link-test.md
