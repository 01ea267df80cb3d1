noinst_LIBRARIES += libbase.a
libbase_a_SOURCES = \
	ttpd/transport/table.c ttpd/transport/table.h \
	ttpd/transport/base/base.c ttpd/transport/base/base.h \
	ttpd/transport/base/connection.h \
	ttpd/transport/base/handshake.c \
	ttpd/transport/base/remnants.c ttpd/transport/base/remnants.h \
	ttpd/transport/base/output.c \
	ttpd/transport/base/inbound.c \
	ttpd/transport/base/outbound.c \
	ttpd/transport/base/states.c
