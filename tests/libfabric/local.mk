check_PROGRAMS += tests/libfabric/test_match
TESTS += tests/libfabric/test_match
tests_libfabric_test_match_SOURCES = \
	tests/libfabric/test_match.c lib/libfabric/index.c lib/libfabric/match.c
tests_libfabric_test_match_LDADD = $(CMOCKA_LIBS)

if HAVE_LIBFABRIC
noinst_PROGRAMS += tests/libfabric/trial
tests_libfabric_trial_SOURCES = \
	tests/libfabric/failures.c \
	tests/libfabric/load.c \
	tests/libfabric/memory.c \
	tests/libfabric/messages.c \
	tests/libfabric/setup.c \
	tests/libfabric/side.c tests/libfabric/side.h
tests_libfabric_trial_CFLAGS = $(AM_CFLAGS) $(LIBFABRIC_CFLAGS)
tests_libfabric_trial_LDADD = libttp.la $(LIBFABRIC_LIBS)

FUZZ_TARGETS += tests/fuzz/fuzz_provider
tests_fuzz_fuzz_provider_SOURCES = tests/fuzz/fuzz_provider.c $(provider_sources)
tests_fuzz_fuzz_provider_CFLAGS = $(AM_CFLAGS) $(LIBFABRIC_CFLAGS)
tests_fuzz_fuzz_provider_LDADD = libfuzz.a libttp.la $(LIBFABRIC_LIBS)
endif
