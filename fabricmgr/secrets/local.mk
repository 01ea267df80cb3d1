libroute_a_SOURCES += \
	fabricmgr/secrets/ledger.c fabricmgr/secrets/ledger.h \
	fabricmgr/secrets/rotation.c fabricmgr/secrets/rotation.h

fabricmgr_fabricmgr_SOURCES += \
	fabricmgr/secrets/holders.c fabricmgr/secrets/holders.h \
	fabricmgr/secrets/occasion.c fabricmgr/secrets/occasion.h \
	fabricmgr/secrets/secrets.c fabricmgr/secrets/secrets.h

check_PROGRAMS += tests/unit/test_rotation
TESTS += tests/unit/test_rotation
tests_unit_test_rotation_LDADD = libroute.a libmodel.a libcommon.a $(CMOCKA_LIBS) $(JSON_LIBS)
