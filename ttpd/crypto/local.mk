libendpoint_a_SOURCES += \
	ttpd/crypto/cipher.c ttpd/crypto/cipher.h \
	ttpd/crypto/replay.h \
	ttpd/crypto/schedule.c ttpd/crypto/schedule.h \
	ttpd/crypto/vault.c ttpd/crypto/vault.h \
	ttpd/transport/extended/sealing.c ttpd/transport/extended/sealing.h
