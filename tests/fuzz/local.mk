# `./dev fuzz` links these with libFuzzer, whose main() then takes the place of replay.c's.
check_LIBRARIES += libfuzz.a
libfuzz_a_SOURCES = \
	tests/fuzz/fuzz.c tests/fuzz/fuzz.h \
	tests/fuzz/http.c tests/fuzz/http.h \
	tests/fuzz/replay.c

FUZZ_TARGETS = \
	tests/fuzz/fuzz_base \
	tests/fuzz/fuzz_restconf
check_PROGRAMS += $(FUZZ_TARGETS)
TESTS += $(FUZZ_TARGETS)

tests_fuzz_fuzz_base_SOURCES = tests/fuzz/fuzz_base.c tests/unit/base_rig.c
tests_fuzz_fuzz_base_LDADD = libfuzz.a $(ENDPOINT_LIBS) $(CMOCKA_LIBS)
tests_fuzz_fuzz_restconf_LDADD = libfuzz.a librestconf.a libcommon.a $(RESTCONF_LIBS)
