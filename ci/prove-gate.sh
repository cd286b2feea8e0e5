#!/bin/sh
# Usage: XTASK=/path/to/xtask prove-gate.sh
#
# Shows that `check --base` gives both verdicts with this repository's qperf.toml. The demo kernel
# must pass as it is, and fail once a function is a little slower. All of that happens in a scratch
# repository, so the work tree stays as it is.
set -eu

checkout=$(cd "$(dirname "$0")/.." && pwd)
: "${XTASK:?must be the absolute path of the built xtask}"
slowed_file=examples/demo-kernel/src/workload/search.rs
slowed_function=demo_kernel::workload::search::score_matches
# This loop adds about 0.2% to the workload, whose limit is 0.1%.
slowdown='for round in 0..950_u64 { core::hint::black_box(round); }'

# The planted failure must not show in the job's summary. A git hook sets git's variables, and they
# would point git at the checkout.
# shellcheck disable=SC2046 # Each word is the name of a variable.
unset GITHUB_STEP_SUMMARY $(git rev-parse --local-env-vars)

fail() {
    echo "error: $1" >&2
    exit 1
}

expect_status() {
    status=0
    "$XTASK" perf check --base HEAD >verdict.log 2>&1 || status=$?
    if [ "$status" -ne "$1" ]; then
        cat verdict.log >&2
        fail "the gate exited with $status and not $1 on $2"
    fi
}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'exit 1' INT TERM
cd "$scratch"
tar -C "$checkout" -c --exclude target qperf.toml examples/demo-kernel | tar -x
git init --quiet
git add --all
git -c user.name=qperf -c user.email=qperf@example.invalid \
    commit --quiet --no-gpg-sign --no-verify --message "The demo kernel"
diff=target/qperf/check/demo/diff.md

expect_status 0 "the unchanged demo kernel"
grep -q "workload instructions: no change" "$diff" || fail "the unchanged kernel differs: $(cat "$diff")"
echo "the gate passes the unchanged demo kernel"

sed "s/^fn ${slowed_function##*::}(.*{\$/& $slowdown/" "$checkout/$slowed_file" >"$slowed_file"
git diff --quiet && fail "$slowed_file has no function to plant the slowdown in"
expect_status 3 "a planted slowdown"
# The first name in backquotes is the largest cause.
blamed=$(awk -F '`' 'NF > 2 { print $2; exit }' "$diff")
[ "$blamed" = "$slowed_function" ] || fail "the gate blames $blamed, and not $slowed_function"
echo "the gate fails a planted slowdown with status 3, and blames $blamed"
