libroute_a_SOURCES += fabricmgr/contexts/tree.c fabricmgr/contexts/tree.h
libcommon_a_SOURCES += common/claims.c common/claims.h

fabricmgr_fabricmgr_SOURCES += \
	fabricmgr/contexts/claims.c \
	fabricmgr/contexts/contexts.c fabricmgr/contexts/contexts.h \
	fabricmgr/contexts/describe.c \
	fabricmgr/contexts/offers.c \
	fabricmgr/contexts/planner.c \
	fabricmgr/contexts/registry.h \
	fabricmgr/contexts/sites.c \
	fabricmgr/contexts/standing.c

ttpcli_SOURCES += cli/fabric/context.c

check_PROGRAMS += tests/unit/test_trees
TESTS += tests/unit/test_trees
tests_unit_test_trees_LDADD = libroute.a libmodel.a libcommon.a $(CMOCKA_LIBS) $(JSON_LIBS)
