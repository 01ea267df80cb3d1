noinst_PROGRAMS += bench/floor bench/tcp
bench_shared = bench/measure.c bench/measure.h cli/traffic/latency.c
bench_floor_SOURCES = bench/floor.c bench/floor_port.c bench/floor_port.h bench/floor_relay.c \
	$(bench_shared)
bench_floor_LDADD = libcli.a libcommon.a $(BPF_LIBS) $(JSON_LIBS)
bench_tcp_SOURCES = bench/tcp.c bench/tls.c bench/tls.h $(bench_shared)
bench_tcp_LDADD = libcli.a libcommon.a $(JSON_LIBS) $(OPENSSL_LIBS)
noinst_PROGRAMS += bench/crowd bench/mirror
bench_crowd_SOURCES = bench/crowd.c bench/crowd.h bench/crowd_tcp.c bench/crowd_ttp.c \
	cli/traffic/pattern.c $(bench_shared)
bench_crowd_LDADD = libcli.a libcommon.a libttp.la $(JSON_LIBS)
bench_mirror_SOURCES = bench/mirror.c bench/mirror.h $(bench_shared)
bench_mirror_LDADD = libcli.a libcommon.a $(BPF_LIBS) $(JSON_LIBS)
EXTRA_bench_mirror_DEPENDENCIES = bench/mirror.bpf.o
CLEANFILES += bench/mirror.bpf.o
bench/mirror.bpf.o: $(srcdir)/bench/mirror.bpf.c $(srcdir)/bench/mirror.h $(srcdir)/common/frame.h
	$(AM_V_CC)$(MKDIR_P) bench && $(CLANG) -target bpf -O2 -g -Wall -Werror \
		-I$(srcdir) -I/usr/include/$(MULTIARCH) -c $(srcdir)/bench/mirror.bpf.c -o $@
noinst_PROGRAMS += bench/blast
bench_blast_SOURCES = bench/blast.c bench/blast.h ttpd/port/envelope.c $(bench_shared)
bench_blast_LDADD = libnic.a libcli.a libcommon.a $(BPF_LIBS) $(JSON_LIBS)
EXTRA_bench_blast_DEPENDENCIES = bench/blast.bpf.o
CLEANFILES += bench/blast.bpf.o
bench/blast.bpf.o: $(srcdir)/bench/blast.bpf.c $(srcdir)/bench/blast.h $(srcdir)/common/frame.h
	$(AM_V_CC)$(MKDIR_P) bench && $(CLANG) -target bpf -O2 -g -Wall -Werror \
		-I$(srcdir) -I/usr/include/$(MULTIARCH) -c $(srcdir)/bench/blast.bpf.c -o $@
noinst_PROGRAMS += bench/stream
bench_stream_LDADD = libttp.la

EXTRA_DIST += \
	bench/__init__.py \
	bench/__main__.py \
	bench/agent.py \
	bench/blast.bpf.c \
	bench/contenders.py \
	bench/field.py \
	bench/floor.py \
	bench/host.py \
	bench/middleware.py \
	bench/mirror.bpf.c \
	bench/mpi_allreduce.c \
	bench/page.py \
	bench/peer.py \
	bench/plot.py \
	bench/ports.py \
	bench/record.py \
	bench/results.py \
	bench/scenarios \
	bench/switches.py \
	bench/tables.py \
	bench/testbed.py \
	docs/performance.svg docs/tuning.md
