fabricmgr_fabricmgr_SOURCES += \
	fabricmgr/telemetry/counters.c fabricmgr/telemetry/counters.h \
	fabricmgr/telemetry/interfaces.c fabricmgr/telemetry/interfaces.h \
	fabricmgr/telemetry/key_metrics.c \
	fabricmgr/telemetry/link_metrics.c \
	fabricmgr/telemetry/metrics.c fabricmgr/telemetry/metrics.h \
	fabricmgr/telemetry/scrape.c fabricmgr/telemetry/scrape.h

dist_yang_DATA += model/ttp-fabric-interfaces.yang
BUILT_SOURCES += model/ttp-fabric-interfaces.yang.inc
CLEANFILES += model/ttp-fabric-interfaces.yang.inc
fabricmgr/telemetry/interfaces.$(OBJEXT): model/ttp-fabric-interfaces.yang.inc
model/ttp-fabric-interfaces.yang.inc: model/ttp-fabric-interfaces.yang
	$(AM_V_GEN)$(MKDIR_P) model && od -An -v -tu1 $(srcdir)/model/ttp-fabric-interfaces.yang | \
		sed 's/[0-9][0-9]*/&,/g' >$@

prometheusdir = $(pkgdatadir)/prometheus
dist_prometheus_DATA = conf/prometheus/prometheus.yml conf/prometheus/ttp-fabric-alerts.yml
EXTRA_DIST += docs/cper.md docs/monitoring.md
