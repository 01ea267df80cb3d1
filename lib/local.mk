# The simulator links the objects, to reach past the exported functions.
noinst_LTLIBRARIES = libttp-objects.la
libttp_objects_la_CFLAGS = $(AM_CFLAGS) -fno-semantic-interposition
libttp_objects_la_SOURCES = \
	lib/errors.c \
	lib/flows.c lib/flows.h \
	lib/internal.h \
	lib/loans.c lib/loans.h \
	lib/memory.c \
	lib/open.c \
	lib/operations.c lib/operations.h \
	lib/pieces.c \
	lib/queues.c \
	lib/receive.c lib/receive.h \
	lib/regions.c lib/regions.h \
	lib/send.c \
	lib/submit.c \
	lib/wait.c lib/wait.h \
	lib/write.c

lib_LTLIBRARIES += libttp.la
libttp_la_SOURCES =
libttp_la_LIBADD = libttp-objects.la
libttp_la_LDFLAGS = -version-info 1:0:0 -Wl,--version-script=$(srcdir)/lib/libttp.map
EXTRA_libttp_la_DEPENDENCIES = lib/libttp.map
include_HEADERS = lib/ttp.h lib/ttp_memory.h lib/ttp_zero_copy.h

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = libttp.pc
libttp.pc: lib/libttp.pc.in Makefile
	$(AM_V_GEN)sed -e 's|@prefix[@]|$(prefix)|; s|@libdir[@]|$(libdir)|' \
		-e 's|@includedir[@]|$(includedir)|; s|@VERSION[@]|$(VERSION)|' $< > $@
CLEANFILES += libttp.pc

EXTRA_DIST += lib/libttp.map lib/libttp.pc.in

noinst_PROGRAMS += examples/echo examples/hello examples/tensor
examples_echo_LDADD = libttp.la $(EVENT_LIBS)
examples_hello_LDADD = libttp.la
examples_tensor_LDADD = libttp.la

EXTRA_DIST += README.md docs/architecture.md docs/library.md docs/performance.md docs/protocol.md \
	docs/zero-copy.md
