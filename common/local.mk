noinst_LIBRARIES += libcommon.a
libcommon_a_SOURCES = \
	common/address.h \
	common/bytes.h \
	common/clock.h \
	common/fragments.h common/frame.h \
	common/headroom.c common/headroom.h \
	common/huge.c common/huge.h \
	common/keyring.c common/keyring.h \
	common/library.h \
	common/list.h \
	common/log.c common/log.h \
	common/memfd.h \
	common/no_dumps.h \
	common/pool.c common/pool.h \
	common/prefetch.h \
	common/rings.h \
	common/rundir.h \
	common/seed.h \
	common/settings.c common/settings.h \
	common/spin.h \
	common/star.c common/star.h \
	common/streams.h \
	common/util.h

# Link with: libservice.a libcommon.a $(SERVICE_LIBS)
noinst_LIBRARIES += libservice.a
libservice_a_SOURCES = \
	common/groups.c common/groups.h \
	common/service.c common/service.h
SERVICE_LIBS = $(ACL_LIBS) $(EVENT_LIBS) $(SYSTEMD_LIBS)
EXTRA_DIST += docs/privileges.md docs/secrets.md docs/security.md

EXTRA_DIST += docs/star.md
check_PROGRAMS += tests/unit/test_star
TESTS += tests/unit/test_star
tests_unit_test_star_LDADD = libcommon.a $(CMOCKA_LIBS)
