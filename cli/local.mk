libcommon_a_SOURCES += common/suggest.c common/suggest.h

bin_PROGRAMS += ttpcli
noinst_LIBRARIES += libcli.a

# The framework, apart from the commands so that tests can link it.
libcli_a_SOURCES = \
	cli/command.c cli/command.h \
	cli/complete.c \
	cli/daemon.c cli/daemon.h \
	cli/describe.c \
	cli/help.c \
	cli/output.c cli/output.h \
	cli/parse.c cli/parse.h \
	cli/registry.c cli/registry.h \
	cli/table.c cli/table.h

# Other directories add their commands to these. Nothing refers to a command's file, so in an
# archive it would be left out.
ttpcli_SOURCES += \
	cli/lab/cable.c cli/lab/cable.h \
	cli/lab/commands.c \
	cli/lab/daemons.c \
	cli/lab/down.c \
	cli/lab/lab.c cli/lab/lab.h \
	cli/lab/map.c \
	cli/lab/launch.c cli/lab/launch.h \
	cli/lab/members.c \
	cli/lab/mpirun.c \
	cli/lab/netns.c cli/lab/netns.h \
	cli/lab/network.c \
	cli/lab/plan.c \
	cli/lab/process.c cli/lab/process.h \
	cli/lab/ready.c \
	cli/lab/relay.c cli/lab/relay.h \
	cli/lab/run.c \
	cli/lab/sandbox.c cli/lab/sandbox.h \
	cli/lab/up.c \
	cli/main.c \
	cli/stats.c \
	cli/traffic/latency.c cli/traffic/latency.h \
	cli/traffic/operands.c \
	cli/traffic/pattern.c cli/traffic/pattern.h \
	cli/traffic/peer.c cli/traffic/peer.h \
	cli/traffic/perf.c \
	cli/traffic/perf_allreduce.c \
	cli/traffic/perf_in_place.c cli/traffic/perf_in_place.h \
	cli/traffic/perf_memory.c \
	cli/traffic/perf_server.c \
	cli/traffic/perf_target.c cli/traffic/perf_target.h \
	cli/traffic/ping.c \
	cli/traffic/progress.c cli/traffic/progress.h \
	cli/traffic/recv.c \
	cli/traffic/send.c \
	cli/traffic/sink.c cli/traffic/sink.h \
	cli/traffic/straggler.c \
	cli/traffic/sweep.h \
	cli/traffic/transfer.c cli/traffic/transfer.h
ttpcli_LDADD += libcli.a libcommon.a libttp.la $(JSON_LIBS) $(MNL_LIBS) $(SMARTCOLS_LIBS)

bashcompletiondir = $(datadir)/bash-completion/completions
bashcompletion_DATA = conf/ttpcli
EXTRA_DIST += conf/ttpcli

check_PROGRAMS += tests/unit/test_cli
TESTS += tests/unit/test_cli
tests_unit_test_cli_SOURCES = tests/unit/test_cli.c cli/traffic/latency.c
tests_unit_test_cli_LDADD = libcli.a libcommon.a $(JSON_LIBS) $(CMOCKA_LIBS)

examplesdir = $(docdir)/examples
dist_examples_DATA = \
	conf/examples/bundle.json \
	conf/examples/commodity.json \
	conf/examples/demo.json \
	conf/examples/pair.json
EXTRA_DIST += docs/cli.md docs/development.md docs/lab.md
