# The pages are made from the programs, the headers and the model; see generate.py.
MAN_PAGES = \
	man/fabricmgr.8 \
	man/fabricmgr.json.5 \
	man/fi_ttp.7 \
	man/libttp.3 \
	man/ttp-fabric.5 \
	man/ttpcli.1 \
	man/ttpd.8 \
	man/ttpd.json.5
PYTHON = python3
nodist_man_MANS = $(MAN_PAGES)
CLEANFILES += $(MAN_PAGES)
MAN_TEMPLATES = $(MAN_PAGES:=.in)
EXTRA_DIST += man/generate.py $(MAN_TEMPLATES)

$(MAN_PAGES): $(MAN_TEMPLATES) man/generate.py Makefile
	$(AM_V_GEN)$(MKDIR_P) man && \
		$(PYTHON) $(srcdir)/man/generate.py $(srcdir)/$@.in $(VERSION) $(srcdir) \
		$(include_HEADERS) >$@.new && mv $@.new $@
man/fabricmgr.8: fabricmgr/fabricmgr$(EXEEXT)
man/fabricmgr.json.5: conf/fabricmgr.json
man/libttp.3: $(include_HEADERS)
man/ttp-fabric.5: model/ttp-fabric.yang
man/ttpcli.1: ttpcli$(EXEEXT)
man/ttpd.8: ttpd/ttpd$(EXEEXT)
man/ttpd.json.5: conf/ttpd.json

# Each function's name leads to the library's page.
FUNCTION_NAMES = sed -n '/^\.SH NAME/,/^\.SH SYNOPSIS/ s/^\(ttp_[a-z0-9_]*\),*$$/\1/p'
install-data-hook:
	cd $(DESTDIR)$(man3dir) && for name in $$($(FUNCTION_NAMES) libttp.3); do \
		ln -sf libttp.3 $$name.3 || exit; done
uninstall-hook:
	test ! -d $(DESTDIR)$(man3dir) || find $(DESTDIR)$(man3dir) -lname libttp.3 -delete
