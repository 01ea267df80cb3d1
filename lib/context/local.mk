include_HEADERS += lib/ttp_context.h
libttp_objects_la_SOURCES += \
	common/star.c \
	lib/context/accord.c lib/context/accord.h \
	lib/context/claim.c lib/context/claim.h \
	lib/context/context.h \
	lib/context/join.c \
	lib/context/junction.c lib/context/junction.h \
	lib/context/messages.c \
	lib/context/note.c lib/context/note.h \
	lib/context/offer.h \
	lib/context/progress.c \
	lib/context/route.c lib/context/route.h \
	lib/context/slot.h \
	lib/context/transfer.c \
	lib/context/window.c lib/context/window.h \
	lib/context/words.c lib/context/words.h

noinst_PROGRAMS += examples/pivot tests/contexts/member
examples_pivot_LDADD = libttp.la
tests_contexts_member_LDADD = libttp-objects.la
EXTRA_DIST += docs/context-protocol.md docs/contexts.md docs/trees.md
