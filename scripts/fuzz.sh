# `./dev fuzz`. Sourced by dev, with which it shares variables.
# shellcheck shell=bash disable=SC2034,SC2154

fuzz_build=$build/fuzz
fuzz_seconds=600
fuzz_targets=()

# The targets that read text get a dictionary: the short strings of these sources.
declare -A fuzz_words=(
	[daemon]='ttpd/*.c ttpd/health/*.c ttpd/crypto/*.c common/keyring.c'
	[files]='fabricmgr/settings.c fabricmgr/store/etcd/*.c model/*.yang'
	[manager]='fabricmgr/*.c fabricmgr/health/*.c fabricmgr/secrets/*.c model/*.yang'
	[restconf]='fabricmgr/restconf/*.c'
)

known_fuzz_targets() {
	printf '%s\n' "$top"/tests/fuzz/fuzz_*.c | sed -E 's|.*/fuzz_(.*)\.c$|\1|'
}

fuzz_usage() {
	cat <<-EOF
		Usage: ./dev fuzz [--seconds N | --brief] [TARGET...]

		Runs libFuzzer on each target, or on all, one on each core. It goes on from the
		inputs that earlier runs have left in build/fuzz/corpus/.

		  --seconds N   Run each for N seconds, and not for 600
		  --brief       Run each for 10 seconds, as CI does

		Targets: $(known_fuzz_targets | xargs)
	EOF
}

read_fuzz_arguments() {
	while (($#)); do
		case $1 in
		--help | -h)
			fuzz_usage
			exit
			;;
		--brief) fuzz_seconds=10 ;;
		--seconds=*) fuzz_seconds=${1#*=} ;;
		--seconds)
			fuzz_seconds=${2:-}
			(($# == 1)) || shift
			;;
		*)
			known_fuzz_targets | grep -qxF -e "$1" || {
				printf 'dev: there is no target or option "%s"\n' "$1" >&2
				fuzz_usage >&2
				exit 2
			}
			[[ " ${fuzz_targets[*]} " == *" $1 "* ]] || fuzz_targets+=("$1")
			;;
		esac
		shift
	done
	[[ $fuzz_seconds =~ ^[1-9][0-9]{0,7}$ ]] || {
		echo "dev: --seconds takes a whole number from 1" >&2
		exit 2
	}
	((${#fuzz_targets[@]})) || mapfile -t fuzz_targets < <(known_fuzz_targets)
}

# libFuzzer has a main(), so it stays out of configure's trial programs: hence the two steps.
build_fuzzers() {
	local flags='-O1 -g1 -fno-omit-frame-pointer -fsanitize=address,undefined,fuzzer-no-link'
	local make_targets=(Makefile)
	step "Building in ${fuzz_build#"$PWD"/}"
	build_in "$fuzz_build" --enable-werror CC=clang CFLAGS="$flags -fno-sanitize-recover=all" &&
		quietly make -C "$fuzz_build" -j "$jobs" LDFLAGS=-fsanitize=fuzzer \
			"${fuzz_targets[@]/#/tests/fuzz/fuzz_}"
}

write_dictionary() {
	# shellcheck disable=SC2086 # they are patterns
	(cd "$top" && grep -ohP '"[!#-[\]-~]{2,40}"|^ *(leaf|leaf-list|list|container|rpc) \K[a-z0-9-]+' \
		${fuzz_words[$1]}) | sed 's/^[^"].*/"&"/' | sort -u >"$2"
}

# The daemons' log is shut off. A sanitizer's report still comes through.
fuzz_one() {
	local target=$1 corpus=$fuzz_build/corpus/$1 options=()
	mkdir -p "$corpus" "$fuzz_build/found"
	if [[ -v fuzz_words[$target] ]]; then
		write_dictionary "$target" "$fuzz_build/$target.dict"
		options=(-dict="$fuzz_build/$target.dict")
	fi
	srcdir=$top TMPDIR=$scratch FUZZ_SEEDS=$corpus UBSAN_OPTIONS=print_stacktrace=1 \
		ASAN_OPTIONS=quarantine_size_mb=16:allocator_release_to_os_interval_ms=-1 \
		exec "$fuzz_build/tests/fuzz/fuzz_$target" -max_total_time="$fuzz_seconds" -timeout=60 \
		-max_len=4096 -entropic_scale_per_exec_time=1 -close_fd_mask=2 \
		-print_final_stats=1 "${options[@]}" \
		-artifact_prefix="$fuzz_build/found/$target-" "$corpus" >"$fuzz_build/$target.log" 2>&1
}

report_fuzzing() {
	local target=$1 status=$2 log=$fuzz_build/$1.log input
	if ((status == 0)); then
		printf '%-12s passed: %s inputs, %s edges\n' "$target" \
			"$(grep -aoP 'executed_units: *\K\d+' "$log")" \
			"$(grep -aoP 'cov: \K\d+' "$log" | tail -n 1)"
		return
	fi
	grep -av '^#[0-9]\|^stat::\|^INFO' "$log" | tail -n 80 | cut -c 1-200
	printf '%-12s FAILED; the whole log is %s\n' "$target" "${log#"$PWD"/}"
	input=$(grep -aoP 'Test unit written to \K.*' "$log" | grep -v slow-unit | tail -n 1) || return 1
	echo "  To replay it: ${fuzz_build#"$PWD"/}/tests/fuzz/fuzz_$target ${input#"$PWD"/}"
	echo "  To keep it as a test, copy that file into tests/fuzz/inputs/$target/"
	return 1
}

run_fuzzers() {
	local -A running=()
	local waiting=("${fuzz_targets[@]}") failures=() pid status
	build_fuzzers || die "the build failed"
	# The daemons sync what they store, which in memory takes no time.
	scratch=$(mktemp -d -p /dev/shm 2>/dev/null || mktemp -d)
	trap 'kill -KILL $(jobs -p) 2>/dev/null || true; rm -rf "$scratch"' EXIT
	step "Fuzzing for $fuzz_seconds s each, $jobs at a time: ${fuzz_targets[*]}"
	while ((${#waiting[@]} + ${#running[@]})); do
		if ((${#waiting[@]} && ${#running[@]} < jobs)); then
			fuzz_one "${waiting[0]}" &
			running[$!]=${waiting[0]}
			waiting=("${waiting[@]:1}")
			continue
		fi
		status=0
		wait -n -p pid "${!running[@]}" || status=$?
		report_fuzzing "${running[$pid]}" "$status" || failures+=("${running[$pid]}")
		unset "running[$pid]"
	done
	((${#failures[@]} == 0)) || die "fuzzing found faults in: ${failures[*]}"
}
