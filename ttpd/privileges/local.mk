ttpd_ttpd_SOURCES += \
	common/headroom_malloc.c \
	ttpd/privileges/filter.c ttpd/privileges/filter.h \
	ttpd/privileges/privileges.c ttpd/privileges/privileges.h \
	ttpd/privileges/shed.h \
	ttpd/privileges/writable.c ttpd/privileges/writable.h
ttpd_ttpd_LDADD += $(SANDBOX_LIBS)
