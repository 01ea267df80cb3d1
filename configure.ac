AC_INIT([ttp-fabric], [0.1.0])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
# Without "u", which ar warns about when it makes reproducible archives.
: "${AR_FLAGS=cr}"
AC_SUBST([ARFLAGS], [$AR_FLAGS])
AM_PROG_AR
LT_INIT([disable-static])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR], [-Werror])])

AC_ARG_VAR([CLANG], [the clang that compiles the BPF program])
AC_CHECK_PROGS([CLANG], [clang clang-14])
AS_IF([test -z "$CLANG"], [AC_MSG_ERROR([clang is needed for the BPF program; run ./dev deps])])
AC_SUBST([MULTIARCH], [$($CC -print-multiarch 2>/dev/null || $CC -dumpmachine)])

PKG_CHECK_MODULES([ACL], [libacl])
PKG_CHECK_MODULES([BPF], [libbpf libxdp])
PKG_CHECK_MODULES([CMOCKA], [cmocka], [], [AC_MSG_WARN([no cmocka: make check will not build])])
PKG_CHECK_MODULES([CURL], [libcurl])
PKG_CHECK_MODULES([EVENT], [libevent libevent_openssl])
PKG_CHECK_MODULES([ISAL], [libisal])
PKG_CHECK_MODULES([JSON], [json-c])
PKG_CHECK_MODULES([MNL], [libmnl])
PKG_CHECK_MODULES([NCURSES], [ncursesw])
PKG_CHECK_MODULES([OPENSSL], [openssl])
PKG_CHECK_MODULES([PCAP], [libpcap])
PKG_CHECK_MODULES([SANDBOX], [libcap-ng libseccomp])
PKG_CHECK_MODULES([SMARTCOLS], [smartcols])
PKG_CHECK_MODULES([SQLITE], [sqlite3])
PKG_CHECK_MODULES([SYSTEMD], [libsystemd])
PKG_CHECK_MODULES([XCRYPT], [libxcrypt])
PKG_CHECK_MODULES([XML], [libxml-2.0])
PKG_CHECK_MODULES([YANG], [libyang])

AC_ARG_WITH([libfabric], [AS_HELP_STRING([--without-libfabric], [leave out the provider for MPI])])
have_libfabric=no
AS_IF([test "$with_libfabric" != no],
	[PKG_CHECK_MODULES([LIBFABRIC], [libfabric >= 1.17], [have_libfabric=yes],
		[AS_IF([test "$with_libfabric" = yes], [AC_MSG_ERROR([no libfabric 1.17 or later])],
			[AC_MSG_WARN([no libfabric 1.17 or later: the provider for MPI is left out])])])])
AM_CONDITIONAL([HAVE_LIBFABRIC], [test "$have_libfabric" = yes])

AC_ARG_WITH([python-dir],
  [AS_HELP_STRING([--with-python-dir=DIR],
    [where the Python package goes (where python3 looks under the prefix, if it does)])],
  [pysitedir=$withval],
  [AS_IF([test "$prefix" = NONE], [ttp_prefix=$ac_default_prefix], [ttp_prefix=$prefix])
   # The system's interpreter, whichever one PATH finds first.
   ttp_site=$(PATH=/usr/bin:$PATH python3 -c 'import site; print(*site.getsitepackages())' |
     tr ' ' '\n' | sed -n "s|^$ttp_prefix/lib/||p" | head -n 1)
   pysitedir='${prefix}/lib/'${ttp_site:-python3/dist-packages}])
AC_SUBST([pysitedir])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
