ACLOCAL_AMFLAGS = -I m4
AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir) -I$(srcdir)/lib $(JSON_CFLAGS) $(SMARTCOLS_CFLAGS) \
	$(XML_CFLAGS)
AM_CFLAGS = -std=gnu11 -Wall -Wextra -Wshadow -Wmissing-prototypes -pthread $(WERROR)

bin_PROGRAMS =
sbin_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
check_LIBRARIES =
lib_LTLIBRARIES =
noinst_LIBRARIES =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST =
# The longest goes first, so that the others run beside it.
TESTS = tests/sim/test_promise
ttpcli_SOURCES =
ttpcli_LDADD =

include common/local.mk
include lib/local.mk
include lib/collectives/local.mk
include lib/context/local.mk
include lib/libfabric/local.mk
include xdp/local.mk
include model/local.mk
include ttpd/transport/local.mk
include ttpd/transport/base/local.mk
include ttpd/session/memory/local.mk
include ttpd/local.mk
include ttpd/context/local.mk
include ttpd/crew/local.mk
include ttpd/privileges/local.mk
include ttpd/session/local.mk
include ttpd/crypto/local.mk
include ttpd/mesh/local.mk
include ttpd/telemetry/local.mk
include fabricmgr/restconf/local.mk
include fabricmgr/local.mk
include fabricmgr/web/local.mk
include fabricmgr/telemetry/local.mk
include cli/fabric/local.mk
include cli/conform/local.mk
include cli/monitor/local.mk
include cli/local.mk
include tests/fuzz/local.mk
include tests/libfabric/local.mk
include tests/shims/local.mk
include bench/local.mk
include soak/local.mk
include systemd/local.mk
include lib/python/local.mk
include slurm/local.mk
include man/local.mk

EXTRA_DIST += .ci .clang-format .clang-tidy LICENSE dev scripts setup.cfg tests/system

dist-hook:
	find $(distdir) -name __pycache__ -prune -exec rm -rf {} +
