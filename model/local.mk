libcommon_a_SOURCES += \
	common/channel.c common/channel.h \
	common/json.c common/json.h \
	common/text.c
