noinst_LIBRARIES += libbase.a
libbase_a_SOURCES = \
	ttpd/transport/table.c ttpd/transport/table.h \
	ttpd/transport/base/base.h
