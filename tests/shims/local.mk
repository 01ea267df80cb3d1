# Libraries that the system tests preload. With an -rpath, libtool makes them shared.
SHIM_FLAGS = -module -avoid-version -rpath /nowhere
noinst_LTLIBRARIES += tests/shims/prober.la
tests_shims_prober_la_LDFLAGS = $(SHIM_FLAGS)
noinst_LTLIBRARIES += tests/shims/faults.la
tests_shims_faults_la_LDFLAGS = $(SHIM_FLAGS)
