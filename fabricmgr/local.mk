noinst_LIBRARIES += libroute.a libstore.a
libroute_a_SOURCES = \
	fabricmgr/route/impact.c fabricmgr/route/impact.h \
	fabricmgr/route/routes.c fabricmgr/route/routes.h \
	fabricmgr/route/slice.c fabricmgr/route/slice.h \
	fabricmgr/route/writer.c fabricmgr/route/writer.h
libstore_a_SOURCES = \
	fabricmgr/store/database.c fabricmgr/store/database.h \
	fabricmgr/store/database_file.c \
	fabricmgr/store/embedded.c \
	fabricmgr/store/engine.h \
	fabricmgr/store/etcd/engine.c \
	fabricmgr/store/etcd/content.c fabricmgr/store/etcd/content.h \
	fabricmgr/store/etcd/control.c fabricmgr/store/etcd/control.h \
	fabricmgr/store/etcd/election.c fabricmgr/store/etcd/election.h \
	fabricmgr/store/etcd/gateway.c fabricmgr/store/etcd/gateway.h \
	fabricmgr/store/etcd/message.c fabricmgr/store/etcd/message.h \
	fabricmgr/store/etcd/mirror.c fabricmgr/store/etcd/mirror.h \
	fabricmgr/store/etcd/replica.c fabricmgr/store/etcd/replica.h \
	fabricmgr/store/gzip.c fabricmgr/store/gzip.h \
	fabricmgr/store/sql.c fabricmgr/store/sql.h \
	fabricmgr/store/store.c fabricmgr/store/store.h \
	fabricmgr/store/transfer.c fabricmgr/store/transfer.h

sbin_PROGRAMS += fabricmgr/fabricmgr
fabricmgr_fabricmgr_SOURCES = \
	common/headroom_malloc.c \
	fabricmgr/backend.c fabricmgr/backend.h \
	fabricmgr/change.c fabricmgr/change.h \
	fabricmgr/connection.c fabricmgr/connection.h \
	fabricmgr/diff.c fabricmgr/diff.h \
	fabricmgr/events.c fabricmgr/events.h \
	fabricmgr/leadership.c fabricmgr/leadership.h \
	fabricmgr/lifecycle.c fabricmgr/lifecycle.h \
	fabricmgr/link_words.c \
	fabricmgr/links.c fabricmgr/links.h \
	fabricmgr/main.c \
	fabricmgr/manager.h \
	fabricmgr/nodes.c fabricmgr/nodes.h \
	fabricmgr/output.c fabricmgr/output.h \
	fabricmgr/pods.c fabricmgr/pods.h \
	fabricmgr/removal.c fabricmgr/removal.h \
	fabricmgr/report.c fabricmgr/report.h \
	fabricmgr/requests.c fabricmgr/requests.h \
	fabricmgr/settings.c fabricmgr/settings.h \
	fabricmgr/state.c \
	fabricmgr/subjects.c fabricmgr/subjects.h \
	fabricmgr/trace.c \
	fabricmgr/waiters.c fabricmgr/waiters.h
fabricmgr_fabricmgr_LDADD = libroute.a libstore.a librestconf.a libmodel.a libtls.a \
	libservice.a libcommon.a $(SERVICE_LIBS) $(RESTCONF_LIBS) $(ISAL_LIBS) $(SQLITE_LIBS) \
	$(CURL_LIBS) -lm

noinst_PROGRAMS += bench/standins
bench_standins_LDADD = libmodel.a libcommon.a $(EVENT_LIBS) $(JSON_LIBS) $(OPENSSL_LIBS) $(YANG_LIBS)

check_PROGRAMS += tests/unit/test_routes
TESTS += tests/unit/test_routes
tests_unit_test_routes_SOURCES = tests/unit/graphs.h tests/unit/seeded.h tests/unit/test_routes.c
tests_unit_test_routes_LDADD = libroute.a libmodel.a libcommon.a $(CMOCKA_LIBS) $(JSON_LIBS)

EXTRA_DIST += docs/fabric-file.md docs/manager.md docs/standby.md

include fabricmgr/contexts/local.mk
include fabricmgr/health/local.mk
include fabricmgr/link_test/local.mk
include fabricmgr/secrets/local.mk
