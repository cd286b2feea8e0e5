#!/bin/sh
# Usage: regression.sh BASE [FLAGS FOR qperf check]
#
# The same as `cargo qperf check --base BASE`. QPERF is the command to run in place of `cargo qperf`.
set -eu

if [ $# -eq 0 ]; then
    echo "usage: $0 BASE [FLAGS FOR qperf check]" >&2
    exit 2
fi
# shellcheck disable=SC2086 # QPERF may be several words.
exec ${QPERF:-cargo qperf} check --base "$@"
