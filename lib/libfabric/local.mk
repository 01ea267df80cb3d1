provider_sources = \
	lib/libfabric/atomics.c lib/libfabric/atomics.h \
	lib/libfabric/av.c lib/libfabric/av.h \
	lib/libfabric/calls_memory.c \
	lib/libfabric/calls_message.c \
	lib/libfabric/cq.c lib/libfabric/cq.h \
	lib/libfabric/credit.c \
	lib/libfabric/domain.c \
	lib/libfabric/endpoint.c lib/libfabric/endpoint.h \
	lib/libfabric/fabric.c \
	lib/libfabric/index.c lib/libfabric/index.h \
	lib/libfabric/info.c \
	lib/libfabric/match.c lib/libfabric/match.h \
	lib/libfabric/op.h \
	lib/libfabric/peer.c lib/libfabric/peer.h \
	lib/libfabric/progress.c \
	lib/libfabric/provider.h \
	lib/libfabric/receive.c \
	lib/libfabric/region.c lib/libfabric/region.h \
	lib/libfabric/requests.c \
	lib/libfabric/transmit.c \
	lib/libfabric/wire.c lib/libfabric/wire.h

EXTRA_DIST += docs/mpi.md

if HAVE_LIBFABRIC
providerdir = $(libdir)/libfabric
provider_LTLIBRARIES = libttp-fi.la
libttp_fi_la_SOURCES = $(provider_sources)
libttp_fi_la_CFLAGS = $(AM_CFLAGS) $(LIBFABRIC_CFLAGS) -fvisibility=hidden
libttp_fi_la_LIBADD = libttp.la $(LIBFABRIC_LIBS)
# libfabric says nothing about a provider that it cannot load, so no symbol may be left open.
libttp_fi_la_LDFLAGS = -module -avoid-version -Wl,-z,defs

# libtool links it again as it installs, against the installed libttp. Naming the target outright
# would replace Automake's rule.
install_provider = install-providerLTLIBRARIES
$(install_provider): install-libLTLIBRARIES
endif
