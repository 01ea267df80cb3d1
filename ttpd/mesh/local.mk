libnode_a_SOURCES += \
	ttpd/link/finding.h \
	ttpd/mesh/herald.c ttpd/mesh/herald.h \
	ttpd/mesh/inquiry.c ttpd/mesh/inquiry.h \
	ttpd/mesh/mesh.c ttpd/mesh/mesh.h \
	ttpd/mesh/message.c ttpd/mesh/message.h \
	ttpd/mesh/notices.c ttpd/mesh/notices.h \
	ttpd/mesh/pair.c ttpd/mesh/pair.h \
	ttpd/mesh/plan.c ttpd/mesh/plan.h \
	ttpd/mesh/tally.c ttpd/mesh/tally.h \
	ttpd/mesh/watch.c ttpd/mesh/watch.h

ttpd_ttpd_SOURCES += \
	ttpd/mesh/credence.c ttpd/mesh/credence.h \
	ttpd/mesh/scout.c ttpd/mesh/scout.h \
	ttpd/mesh/survey.c ttpd/mesh/survey.h \
	ttpd/pod_reset.c ttpd/pod_reset.h

MESH_TESTS = tests/sim/test_mesh tests/unit/test_blame tests/unit/test_notices
check_PROGRAMS += $(MESH_TESTS)
TESTS += $(MESH_TESTS)
tests_sim_test_mesh_SOURCES = tests/sim/test_mesh.c tests/sim/mesh_world.c tests/sim/mesh_world.h
tests_sim_test_mesh_LDADD = $(NODE_TEST_LIBS)
tests_unit_test_blame_LDADD = libroute.a libmodel.a libcommon.a $(CMOCKA_LIBS) $(JSON_LIBS)
tests_unit_test_notices_LDADD = $(NODE_TEST_LIBS)
EXTRA_DIST += docs/probes.md
