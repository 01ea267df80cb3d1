libendpoint_a_SOURCES += \
	ttpd/crypto/cipher.c ttpd/crypto/cipher.h \
	ttpd/crypto/replay.h \
	ttpd/crypto/schedule.c ttpd/crypto/schedule.h \
	ttpd/crypto/vault.c ttpd/crypto/vault.h \
	ttpd/transport/extended/sealing.c ttpd/transport/extended/sealing.h
libcommon_a_SOURCES += ttpd/crypto/key_file.c ttpd/crypto/key_file.h
ttpd_ttpd_SOURCES += ttpd/crypto/node_keys.c ttpd/crypto/node_keys.h
ttpcli_SOURCES += cli/key.c
EXTRA_DIST += docs/encryption.md

check_PROGRAMS += tests/sim/test_sealing
TESTS += tests/sim/test_sealing
tests_sim_test_sealing_SOURCES = tests/sim/test_sealing.c tests/sim/rig.c
tests_sim_test_sealing_LDADD = $(SIM_LIBS) $(CMOCKA_LIBS)

libsim_a_SOURCES += tests/sim/rotation.c tests/sim/rotation.h
check_PROGRAMS += tests/sim/test_sealed_promise
TESTS += tests/sim/test_sealed_promise
tests_sim_test_sealed_promise_LDADD = $(SIM_LIBS) $(CMOCKA_LIBS)
tests_sim_test_sealed_promise_LDFLAGS = -Wl,--wrap=cipher_seal
