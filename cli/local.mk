libcommon_a_SOURCES += common/suggest.c common/suggest.h

bin_PROGRAMS += ttpcli
noinst_LIBRARIES += libcli.a

# The framework, apart from the commands so that tests can link it.
libcli_a_SOURCES = \
	cli/command.c cli/command.h \
	cli/complete.c \
	cli/daemon.c cli/daemon.h \
	cli/help.c \
	cli/output.c cli/output.h \
	cli/parse.c cli/parse.h \
	cli/registry.c cli/registry.h \
	cli/table.c cli/table.h

# Other directories add their commands to these. Nothing refers to a command's file, so in an
# archive it would be left out.
ttpcli_SOURCES += \
	cli/main.c \
	cli/stats.c
ttpcli_LDADD += libcli.a libcommon.a $(JSON_LIBS) $(SMARTCOLS_LIBS)

bashcompletiondir = $(datadir)/bash-completion/completions
bashcompletion_DATA = conf/ttpcli
EXTRA_DIST += conf/ttpcli
