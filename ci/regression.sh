#!/bin/sh
# Usage: regression.sh BASE [FLAGS FOR qperf check]
#
# Builds and runs the cases of qperf.toml at the commit BASE, then judges the work tree against
# that. Both sides use one compiler and one QEMU, so updating either never fails the gate.
# QPERF is the command to run, by default `cargo qperf`. The exit status is that of `qperf check`.
set -eu

if [ $# -eq 0 ]; then
    echo "usage: $0 BASE [FLAGS FOR qperf check]" >&2
    exit 2
fi
base=$1
shift
if ! git rev-parse --quiet --verify "$base^{commit}" >/dev/null; then
    echo "error: there is no commit $base here; fetch it, or clone with full history" >&2
    exit 1
fi

qperf() {
    # shellcheck disable=SC2086 # QPERF may be several words.
    ${QPERF:-cargo qperf} "$@"
}

head=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"; git worktree prune' EXIT
trap 'exit 1' INT TERM
git worktree add --quiet --detach "$scratch/base" "$base"
prefix=$(git rev-parse --show-prefix)

# The base runs the head's cases, so that a new case needs nothing from the base.
(
    cd "$scratch/base/$prefix"
    git submodule --quiet update --init --recursive
    qperf check --config "$head/qperf.toml" --baselines "$scratch/baselines" --save-baseline "$@"
)
qperf check --baselines "$scratch/baselines" "$@"
