libcommon_a_SOURCES += \
	common/channel.c common/channel.h \
	common/json.c common/json.h \
	common/text.c common/text.h

# Link with: libmodel.a libcommon.a $(YANG_LIBS) $(JSON_LIBS)
noinst_LIBRARIES += libmodel.a
libmodel_a_SOURCES = \
	model/fabric.c model/fabric.h \
	model/file.c \
	model/model.c model/model.h \
	model/range.c model/range.h \
	model/yang_error.h

yangdir = $(datadir)/yang/modules/ttp-fabric
dist_yang_DATA = model/ttp-fabric.yang

BUILT_SOURCES += model/ttp-fabric.yang.inc
CLEANFILES += model/ttp-fabric.yang.inc
$(libmodel_a_OBJECTS): model/ttp-fabric.yang.inc
model/ttp-fabric.yang.inc: model/ttp-fabric.yang
	$(AM_V_GEN)$(MKDIR_P) model && \
		od -An -v -tu1 $(srcdir)/model/ttp-fabric.yang | sed 's/[0-9][0-9]*/&,/g' >$@

EXTRA_DIST += docs/manager-protocol.md

check_PROGRAMS += tests/unit/test_json tests/unit/test_model
TESTS += tests/unit/test_json tests/unit/test_model
tests_unit_test_json_LDADD = libcommon.a $(CMOCKA_LIBS) $(EVENT_LIBS) $(JSON_LIBS) $(OPENSSL_LIBS)
tests_unit_test_model_LDADD = libmodel.a libcommon.a $(CMOCKA_LIBS) $(JSON_LIBS) $(YANG_LIBS)
