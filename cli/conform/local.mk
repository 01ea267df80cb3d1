ttpcli_SOURCES += \
	cli/conform/cases.c cli/conform/cases.h \
	cli/conform/conform.c \
	cli/conform/tap.c cli/conform/tap.h \
	cli/conform/trial.c cli/conform/trial.h
ttpcli_LDADD += $(PCAP_LIBS)
