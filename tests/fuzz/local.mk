# `./dev fuzz` links these with libFuzzer, whose main() then takes the place of replay.c's.
check_LIBRARIES += libfuzz.a
libfuzz_a_SOURCES = \
	tests/fuzz/edits.c tests/fuzz/edits.h \
	tests/fuzz/fabrics.h \
	tests/fuzz/fuzz.c tests/fuzz/fuzz.h \
	tests/fuzz/http.c tests/fuzz/http.h \
	tests/fuzz/recycle.c \
	tests/fuzz/repeatable.c tests/fuzz/repeatable.h \
	tests/fuzz/replay.c \
	tests/fuzz/skip.c tests/fuzz/skip.h

FUZZ_TARGETS = \
	tests/fuzz/fuzz_base \
	tests/fuzz/fuzz_collectives \
	tests/fuzz/fuzz_contexts \
	tests/fuzz/fuzz_daemon \
	tests/fuzz/fuzz_extended \
	tests/fuzz/fuzz_files \
	tests/fuzz/fuzz_frames \
	tests/fuzz/fuzz_manager \
	tests/fuzz/fuzz_restconf \
	tests/fuzz/fuzz_retry \
	tests/fuzz/fuzz_rings \
	tests/fuzz/fuzz_sessions
check_PROGRAMS += $(FUZZ_TARGETS)
TESTS += $(FUZZ_TARGETS)

FUZZ_RECYCLE = -Wl,--wrap=calloc,--wrap=free,--wrap=mmap,--wrap=munmap \
	-Wl,--wrap=janitor_unmap,--wrap=janitor_close,--wrap=janitor_close_suspect

tests_fuzz_fuzz_base_SOURCES = tests/fuzz/fuzz_base.c tests/unit/base_rig.c
tests_fuzz_fuzz_base_LDFLAGS = $(FUZZ_RECYCLE)
tests_fuzz_fuzz_base_LDADD = libfuzz.a $(ENDPOINT_LIBS) $(CMOCKA_LIBS)
tests_fuzz_fuzz_collectives_SOURCES = tests/fuzz/fuzz_collectives.c $(switched_sources)
tests_fuzz_fuzz_collectives_LDFLAGS = $(FUZZ_RECYCLE) $(SWITCHED_WRAPS) -Wl,--wrap=ttp_send
tests_fuzz_fuzz_collectives_LDADD = libfuzz.a $(SIM_LIBS) $(CMOCKA_LIBS)
tests_fuzz_fuzz_contexts_LDFLAGS = $(FUZZ_RECYCLE) -Wl,--wrap=ttp_send
tests_fuzz_fuzz_contexts_LDADD = libfuzz.a $(SIM_LIBS)
tests_fuzz_fuzz_extended_LDFLAGS = $(FUZZ_RECYCLE) -Wl,--wrap=schedule_seal
tests_fuzz_fuzz_extended_LDADD = libfuzz.a $(SIM_LIBS)
tests_fuzz_fuzz_restconf_LDADD = libfuzz.a librestconf.a libcommon.a $(RESTCONF_LIBS)
tests_fuzz_fuzz_retry_SOURCES = tests/fuzz/fuzz_retry.c $(RETRY_RIG)
tests_fuzz_fuzz_retry_LDADD = libfuzz.a $(NODE_TEST_LIBS)

FUZZ_STAGE = tests/sim/memory_rig.c tests/sim/rig.c \
	tests/fuzz/crew_host.c tests/fuzz/crew_host.h \
	tests/fuzz/stage.c tests/fuzz/stage.h
tests_fuzz_fuzz_rings_SOURCES = tests/fuzz/fuzz_rings.c $(FUZZ_STAGE)
tests_fuzz_fuzz_rings_LDFLAGS = $(FUZZ_RECYCLE)
tests_fuzz_fuzz_rings_LDADD = libfuzz.a $(SIM_LIBS) $(CMOCKA_LIBS)
tests_fuzz_fuzz_sessions_SOURCES = tests/fuzz/fuzz_sessions.c $(FUZZ_STAGE)
tests_fuzz_fuzz_sessions_LDFLAGS = $(FUZZ_RECYCLE)
tests_fuzz_fuzz_sessions_LDADD = libfuzz.a $(SIM_LIBS) $(CMOCKA_LIBS)

# From an archive, a target gets the parts of a daemon that it uses, and never its main().
check_LIBRARIES += libfuzz-manager.a
libfuzz_manager_a_SOURCES = $(fabricmgr_fabricmgr_SOURCES)
FUZZ_MANAGER_LIBS = libfuzz.a libfuzz-manager.a $(fabricmgr_fabricmgr_LDADD)
tests_fuzz_fuzz_manager_LDADD = $(FUZZ_MANAGER_LIBS)
tests_fuzz_fuzz_files_SOURCES = tests/fuzz/fuzz_files.c tests/fuzz/etcd.c tests/fuzz/etcd.h
tests_fuzz_fuzz_files_LDFLAGS = -Wl,--wrap=gateway_call,--wrap=usleep
tests_fuzz_fuzz_files_LDADD = $(FUZZ_MANAGER_LIBS)

check_LIBRARIES += libfuzz-ttpd.a
libfuzz_ttpd_a_SOURCES = $(ttpd_ttpd_SOURCES) tests/fuzz/slices.c tests/fuzz/slices.h
FUZZ_TTPD_LIBS = libfuzz.a libfuzz-ttpd.a libroute.a libmodel.a $(ttpd_ttpd_LDADD) $(YANG_LIBS)
tests_fuzz_fuzz_frames_SOURCES = tests/fuzz/fuzz_frames.c \
	tests/fuzz/cables.c tests/fuzz/cables.h \
	tests/fuzz/codecs.c tests/fuzz/codecs.h
tests_fuzz_fuzz_frames_LDFLAGS = $(FUZZ_RECYCLE)
tests_fuzz_fuzz_frames_LDADD = $(FUZZ_TTPD_LIBS)
tests_fuzz_fuzz_daemon_SOURCES = tests/fuzz/fuzz_daemon.c tests/fuzz/no_kernel.c
tests_fuzz_fuzz_daemon_LDFLAGS = $(FUZZ_RECYCLE)
tests_fuzz_fuzz_daemon_LDADD = $(FUZZ_TTPD_LIBS) $(XML_LIBS)

EXTRA_DIST += tests/fuzz/inputs
