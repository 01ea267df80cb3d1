# `./dev test`. Sourced by dev, with which it shares variables.
# shellcheck shell=bash disable=SC2034,SC2154

passed=0
failed=0
skipped=0
only_tests=(bin_PROGRAMS= sbin_PROGRAMS= nodist_man_MANS= noinst_PROGRAMS=tests/libfabric/trial)

# Runs one check that passes or fails as a whole.
check() {
	step "$1"
	shift
	if "$@"; then
		passed=$((passed + 1))
	else
		failed=$((failed + 1))
		step "FAILED"
		return 1
	fi
}

# Only the C tests and the provider's trial are run from it, so no other program is built.
build_sanitized() {
	local make_targets=(check TESTS= "${only_tests[@]}")
	local flags='-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all'
	build_in "$build/sanitize" --enable-werror CFLAGS="$flags -fno-omit-frame-pointer"
}

# Only the daemon has threads that share data. test_workers.py runs it in place of the real one.
build_thread_sanitized() {
	local make_targets=(ttpd/ttpd)
	build_in "$build/tsan" CFLAGS='-O1 -g1 -fsanitize=thread -w' && tsan_ttpd=$build/tsan/ttpd/ttpd
}

# Succeeds if they ran, whatever came of them.
run_c_tests() {
	build_sanitized || return
	find "$build/sanitize" -name '*.trs' -delete
	make -C "$build/sanitize" -j "$jobs" check "${only_tests[@]}" >"$scratch/check.log" 2>&1 ||
		grep -q '^FAIL\|^ERROR' "$scratch/check.log" || {
		tail -n 40 "$scratch/check.log"
		return 1
	}
}

stop_c_tests() {
	[[ -z ${c_tests:-} ]] || kill -- "-$c_tests" 2>/dev/null || true
}

count_c_tests() {
	local result cases
	while read -r result; do
		cases=$(grep -c '^\[ *OK \]' "${result%.trs}.log" || true)
		if grep -q '^:global-test-result: PASS' "$result"; then
			passed=$((passed + (cases ? cases : 1)))
		elif grep -q '^:global-test-result: SKIP' "$result"; then
			skipped=$((skipped + 1))
		else
			passed=$((passed + cases))
			failed=$((failed + 1))
			step "FAILED: ${result%.trs}"
			grep -v '^\[ *\(OK\|RUN\) *\]' "${result%.trs}.log" | tail -n 40
		fi
	done < <(find "$build/sanitize" -name '*.trs' | sort)
}

# The C tests have just run, so distcheck only has to show that the tarball builds them.
check_distribution() {
	quietly make -C "$build" -j "$jobs" distcheck TESTS= DISTCHECK_CONFIGURE_FLAGS=CFLAGS=-O0
}

# The copy below is laid out like the checkout and has its flags, so nothing is compiled twice.
build_through_cache() {
	local make_targets=(all WERROR=-Werror)
	export PATH=/usr/lib/ccache:$PATH CCACHE_BASEDIR=$top CCACHE_NOHASHDIR=1
	export CCACHE_DIR=${CCACHE_DIR:-$build/ccache} CCACHE_MAXSIZE=${CCACHE_MAXSIZE:-1G}
	build_programs
}

# Builds a copy of the sources out of tree, installs it, and removes all but what was installed.
install_copy() {
	local copy=$scratch/source
	quietly make -C "$build" distdir distdir="$copy" && mkdir "$copy/build" &&
		(cd "$copy/build" &&
			quietly "$copy/configure" --enable-werror --prefix="$scratch/prefix" &&
			CCACHE_BASEDIR=$copy quietly make -j "$jobs" && quietly make install) &&
		rm -rf "$copy"
}

build_examples() {
	local example flags
	flags=$(PKG_CONFIG_PATH=$scratch/prefix/lib/pkgconfig \
		pkg-config --cflags --libs libttp libevent) || return
	for example in "$top"/examples/*.c; do
		# shellcheck disable=SC2086 # pkg-config prints several words
		cc -Wall -Wextra -Werror -o "$scratch/example" "$example" $flags || return
	done
}

run_pytest() {
	as_root TTP_BUILD="$build" TTP_PREFIX="${prefix:-}" TTP_DEBS="${debs:-${TTP_DEBS:-}}" \
		TTP_TEST_WORKERS="${TTP_TEST_WORKERS:-}" TTP_TSAN_TTPD="${tsan_ttpd:-}" \
		TTP_SANITIZED="${sanitized:-${TTP_SANITIZED:-}}" \
		"$python" -m pytest -c "$top/setup.cfg" "$@"
}

# The number before a word in pytest's last line, or 0.
pytest_count() {
	tail -n 1 "$scratch/pytest.log" | grep -oE "[0-9]+ $1" | grep -oE '^[0-9]+' || echo 0
}

# run_system_tests TITLE FILES-AT-ONCE MARKERS [--long]
run_system_tests() {
	local status=0 failures prefix=$scratch/prefix
	step "$1"
	run_pytest -q -n "$2" --dist loadfile -m "$3" "${@:4}" "$top/tests/system" |
		tee "$scratch/pytest.log" || status=$?
	failures=$(($(pytest_count failed) + $(pytest_count error)))
	passed=$((passed + $(pytest_count passed)))
	skipped=$((skipped + $(pytest_count skipped)))
	failed=$((failed + (failures ? failures : status != 0)))
}

run_tests() {
	if (($#)) && [[ $* != --long ]]; then
		build_programs
		[[ $* == *.py* ]] || set -- "$@" "$top/tests/system"
		[[ $* != *test_workers* ]] || build_thread_sanitized || die "the build failed"
		run_pytest "$@"
		return
	fi

	scratch=$(mktemp -d)
	trap 'stop_c_tests; rm -rf "$scratch"' EXIT
	# Some tests run the installed programs as another user.
	chmod 755 "$scratch"
	# Two builds must not both find configure out of date.
	quietly autoreconf -i "$top" || die "configure could not be made"
	# Beside the other builds, since each has steps that leave a core idle.
	set -m
	run_c_tests </dev/null &
	c_tests=$!
	set +m
	build_through_cache
	check "Building ttpd with ThreadSanitizer" build_thread_sanitized || true
	if (($#)); then
		check "make distcheck" check_distribution || true
		if check "The Debian packages" "$top/dev" deb; then
			local debs=$build/deb
		fi
	fi
	local installed=true
	check "Installing from a copy of the sources, which is then removed" install_copy ||
		installed=false
	if check "C tests, under ASan and UBSan" wait "$c_tests"; then
		count_c_tests
		local sanitized=$build/sanitize
	fi
	c_tests=
	if $installed; then
		check "Building examples/ against the installed library" build_examples || true
		# Most of them wait more than they work.
		run_system_tests "System tests, on the installed programs" \
			"$((jobs < 4 ? 2 * jobs : 8))" "not foreign and not saturating" "$@"
		if (($#)); then
			run_system_tests "Tests on other systems" "$((jobs < 4 ? jobs : 4))" foreign "$@"
			run_system_tests "Tests that fill every core" 0 saturating "$@"
		fi
	fi

	local skips=
	((skipped == 0)) || skips=", $skipped skipped"
	echo "$passed passed, $failed failed$skips in $SECONDS s"
	((failed == 0))
}
