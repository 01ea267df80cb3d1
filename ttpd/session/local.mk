# Local users and their quotas.
libendpoint_a_SOURCES += \
	ttpd/session/quotas.h \
	ttpd/session/round.c ttpd/session/round.h \
	ttpd/session/services.c ttpd/session/services.h \
	ttpd/session/users.c ttpd/session/users.h
libnode_a_SOURCES += ttpd/quota_settings.c ttpd/quota_settings.h
ttpd_ttpd_SOURCES += ttpd/usage.c ttpd/usage.h
ttpcli_SOURCES += cli/quotas.c
