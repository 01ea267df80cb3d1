#!/bin/bash
# What `./dev demo` runs as root once the programs are built: demo.sh TTPCLI FABRIC-FILE [--keep]
set -euo pipefail

ttpcli=$1
fabric=$2
keep=${3:-}

heading() {
	if [[ -t 1 && -z ${NO_COLOR:-} ]]; then
		printf '\n\033[1m%s\033[0m\n' "$*"
	else
		printf '\n%s\n' "$*"
	fi
}

fail() {
	echo "demo: $*" >&2
	exit 1
}

# on NODE WORD...: runs ttpcli there.
on() {
	"$ttpcli" lab exec "$1" -- "$ttpcli" "${@:2}"
}

# The same in the background, where $! must be the program and not a shell around it.
start_on() {
	"$ttpcli" lab exec "$1" -- "$ttpcli" "${@:2}" 2>"$scratch/$2.log" &
	helper=$!
}

stop_helper() {
	[[ -z $helper ]] || { kill "$helper" && wait "$helper"; } 2>/dev/null || true
	helper=
}

clean_up() {
	stop_helper
	rm -rf "$scratch"
	if [[ -n $lab_is_ours ]]; then
		"$ttpcli" lab down
		printf '\nThe lab is gone again. "./dev demo --keep" leaves it up for you to try.\n'
	fi
}

show_transfer() {
	local sent received
	heading "Sending 256 MiB from gpu1 to gpu2, while the cable l1 loses 1% of its frames"
	head -c 256M /dev/urandom >"$scratch/sent"
	"$ttpcli" lab fault l1 loss 1%
	start_on gpu2 recv "$scratch/received"
	on gpu1 send gpu2 "$scratch/sent" || fail "the transfer failed: $(cat "$scratch/recv.log")"
	wait "$helper"
	helper=
	"$ttpcli" lab fault l1 clear
	on gpu1 stats --all | grep -E '^frames-(sent|replayed) '

	sent=$(sha256sum <"$scratch/sent")
	received=$(sha256sum <"$scratch/received")
	printf 'SHA-256 sent      %s\nSHA-256 received  %s\n' "${sent%% *}" "${received%% *}"
	[[ $sent == "$received" ]] || fail "the checksums differ"
	echo "The checksums match."
}

show_isolation() {
	heading "Trying gpu3, which is on the same switches but in the other pod"
	on gpu4 ping 3 --count 1 >/dev/null || fail "gpu3 does not answer its own pod"
	echo "gpu4, of its own pod, reaches it. gpu1 is told:"
	if { on gpu1 ping 3 --count 1 >/dev/null; } 2>&1; then
		fail "gpu1 reached the other pod"
	fi
	echo "The other pod cannot be reached."
}

show_speed() {
	start_on gpu2 perf serve
	heading "Throughput from gpu1 to gpu2, with the whole fabric on this machine's $(nproc) cores"
	on gpu1 perf bw gpu2 --time 2
	heading "Round-trip time of 64 bytes, from application to application"
	on gpu1 perf lat gpu2 --time 1
	stop_helper
}

show_next_steps() {
	local cli
	printf -v cli '%s%s%q' "${SUDO_USER:+sudo }" "${TTP_RUNDIR:+TTP_RUNDIR=${TTP_RUNDIR@Q} }" \
		"$ttpcli"
	heading "The lab stays up. Try:"
	cat <<-EOF
		  $cli status
		  $cli lab exec gpu1 -- ttpcli ping gpu2
		  $cli lab exec gpu1 -- ttpcli stats
		  $cli lab fault l1 cut
		  $cli link list
		  $cli pod move train gpu3
		  $cli lab down
	EOF
}

helper=
lab_is_ours=
scratch=$(mktemp -d)
trap clean_up EXIT

heading "Starting a lab: four endpoints in two pods, on two planes of switches"
"$ttpcli" lab up "$fabric"
lab_is_ours=yes
"$ttpcli" status
show_transfer
show_isolation
show_speed
if [[ $keep == --keep ]]; then
	lab_is_ours=
	show_next_steps
fi
