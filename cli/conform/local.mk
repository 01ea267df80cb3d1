ttpcli_SOURCES += \
	cli/conform/cases.c cli/conform/cases.h \
	cli/conform/conform.c \
	cli/conform/tap.c cli/conform/tap.h \
	cli/conform/trial.c cli/conform/trial.h
ttpcli_LDADD += $(PCAP_LIBS)

# Where Wireshark looks, if both are installed under the same prefix.
wiresharkdir = $(libdir)/wireshark/plugins
dist_wireshark_DATA = wireshark/ttpoe.lua
EXTRA_DIST += docs/base-ttp.md docs/hardware-testing.md
