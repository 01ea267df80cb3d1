ttpcli_SOURCES += \
	cli/fabric/authority.c cli/fabric/authority.h \
	cli/fabric/cert.c \
	cli/fabric/client.c cli/fabric/client.h \
	cli/fabric/config.c cli/fabric/config.h \
	cli/fabric/discover.c \
	cli/fabric/draft.c cli/fabric/draft.h \
	cli/fabric/events.c \
	cli/fabric/finder.c cli/fabric/finder.h \
	cli/fabric/link.c cli/fabric/link.h \
	cli/fabric/link_show.c \
	cli/fabric/link_test.c \
	cli/fabric/maintenance.c \
	cli/fabric/manager.c cli/fabric/manager.h \
	cli/fabric/names.c cli/fabric/names.h \
	cli/fabric/node.c \
	cli/fabric/outcome.c cli/fabric/outcome.h \
	cli/fabric/pod.c \
	cli/fabric/secrets.c cli/fabric/secrets.h \
	cli/fabric/status.c \
	cli/fabric/topo.c \
	cli/fabric/trace.c \
	cli/fabric/user.c \
	fabricmgr/access/users.c
ttpcli_LDADD += libroute.a libmodel.a libtls.a $(CURL_LIBS) $(OPENSSL_LIBS) $(XCRYPT_LIBS) $(YANG_LIBS)

ansibledir = $(pkgdatadir)/ansible
dist_ansible_DATA = conf/ansible/fabric.yml conf/ansible/pods.yml
EXTRA_DIST += docs/api.md docs/getting-started.md
