noinst_PROGRAMS += soak/workload/workload
soak_workload_workload_SOURCES = \
	soak/workload/allreduce.c \
	soak/workload/journal.c soak/workload/journal.h \
	soak/workload/main.c \
	soak/workload/memory.c \
	soak/workload/messages.c \
	soak/workload/stars.c soak/workload/stars.h \
	soak/workload/workload.c soak/workload/workload.h
soak_workload_workload_LDADD = libttp.la $(ISAL_LIBS)

EXTRA_DIST += \
	soak/__init__.py \
	soak/__main__.py \
	soak/checker \
	soak/conductor.py \
	soak/fabric.py \
	soak/faults.py \
	soak/report.py \
	soak/schedule.py \
	soak/stage.py
