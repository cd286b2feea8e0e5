#!/bin/sh
# Stands in for qemu-system-*: tells qperf how it was called, and acts on the answer.
# It is a script because qperf may be a library inside someone else's program.

# The preloaded library names the program, and must not replace the real one in its turn.
program=${QPERF_PROGRAM:-${0##*/}}
unset QPERF_PROGRAM QPERF_STAND_IN

call=${0%/*}/../calls/$$
mkdir "$call" && mkfifo "$call/answer" || exit 1
printf '%s\0' "$PWD" "$program" "$@" >"$call/arguments"
env -0 >"$call/environment"
: >"$call/ready"
{ read -r verb && read -r path; } <"$call/answer" || exit 1
rm -rf "$call"

[ "$verb" = run ] && exec "$path" "$@"
# A launcher that captures QEMU's output still gets it. A pipe may end in a CI job's log, so it gets
# a copy that holds no command to the CI service.
[ -f /dev/fd/1 ] || path=${0%/*}/../console
uncaptured=${0%/*}/../output
[ -e "$uncaptured" ] || uncaptured=/dev/fd/2
# shellcheck disable=SC3013 # Every shell has -ef, which POSIX took in only in 2024.
if [ -f "$path" ] && ! [ /dev/fd/1 -ef "$uncaptured" ]; then
    cat "$path"
fi
exit "$verb"
