# Local users and their quotas.
libendpoint_a_SOURCES += \
	ttpd/session/leftovers.c ttpd/session/leftovers.h \
	ttpd/session/quotas.h \
	ttpd/session/round.c ttpd/session/round.h \
	ttpd/session/services.c ttpd/session/services.h \
	ttpd/session/users.c ttpd/session/users.h
libnode_a_SOURCES += ttpd/quota_settings.c ttpd/quota_settings.h
ttpd_ttpd_SOURCES += ttpd/usage.c ttpd/usage.h
ttpcli_SOURCES += cli/quotas.c

check_PROGRAMS += tests/unit/test_sharing
TESTS += tests/unit/test_sharing
tests_unit_test_sharing_LDADD = $(ENDPOINT_LIBS) $(CMOCKA_LIBS)

noinst_PROGRAMS += tests/tenants/tenant
tests_tenants_tenant_SOURCES = \
	tests/tenants/scribble.c tests/tenants/scribble.h \
	tests/tenants/tenant.c
tests_tenants_tenant_LDADD = libttp-objects.la
