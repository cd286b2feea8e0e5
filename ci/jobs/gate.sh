#!/usr/bin/env bash
# Runs `cargo qperf check` against the base of a pull request, in a job of GitHub or GitLab. It installs
# QEMU if there is none, and fetches what a shallow checkout lacks. QPERF_ARGUMENTS has more flags.
set -euo pipefail
set -o noglob

fail() {
    echo "error: $1" >&2
    exit 1
}

install_packages() {
    local as_root=()
    if [ "$(id -u)" != 0 ]; then as_root=(sudo); fi
    command -v apt-get >/dev/null || fail "$1 is missing; install it in an earlier step"
    ${as_root[@]+"${as_root[@]}"} apt-get update -qq
    ${as_root[@]+"${as_root[@]}"} env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@"
}

fetch() {
    git fetch --quiet --no-tags --no-recurse-submodules "$@"
}

is_shallow() {
    [ "$(git rev-parse --is-shallow-repository)" = true ]
}

# Says whether a shallow checkout ends among the commits that came after the base.
lacks_commits() {
    is_shallow && grep -qFf "$(git rev-parse --git-path shallow)" <<<"$(git rev-list "$base..HEAD")"
}

# A pull request is checked out merged into its base, which is thus the first parent.
github_base() {
    local head
    head=$(git rev-parse HEAD)
    if is_shallow && ! git cat-file -e HEAD^1 2>/dev/null; then fetch --depth=2 origin "$head"; fi
    case $GITHUB_EVENT_NAME in
        merge_group) jq --raw-output .merge_group.base_sha "$GITHUB_EVENT_PATH" ;;
        push) jq --raw-output '.before | select(test("[^0]"))' "$GITHUB_EVENT_PATH" | grep . || git rev-parse HEAD^1 ;;
        pull_request | pull_request_target)
            if [ "$head" = "$(jq --raw-output .pull_request.head.sha "$GITHUB_EVENT_PATH")" ]; then
                jq --raw-output .pull_request.base.sha "$GITHUB_EVENT_PATH"
            elif [ "$GITHUB_EVENT_NAME $head" = "pull_request $GITHUB_SHA" ]; then
                git rev-parse HEAD^1
            else
                fail "the checkout is not the pull request's; run on pull_request, and give actions/checkout no ref"
            fi
            ;;
        *) git rev-parse HEAD^1 ;;
    esac
}

# The target's commit is set only where the checkout is already merged into it.
gitlab_base() {
    echo "${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-${CI_MERGE_REQUEST_DIFF_BASE_SHA:-$(git rev-parse HEAD^1)}}"
}

# In a container, the checkout belongs to the runner's own user, and git refuses to read it.
if [ "$(id -u)" = 0 ] && [[ $(LC_ALL=C git rev-parse HEAD 2>&1) == *"dubious ownership"* ]]; then
    git config --global --add safe.directory '*'
fi
git rev-parse --verify HEAD >/dev/null || fail "there is no git checkout here; install git, and check the repository out before this step"
if [ -n "${GITLAB_CI:-}" ]; then base=$(gitlab_base); else base=$(github_base); fi
if ! git cat-file -e "$base^{commit}" 2>/dev/null; then
    if is_shallow; then fetch --depth=1 origin "$base"; else fetch origin "$base"; fi
fi
# Any commit since the base may accept a change, and qperf needs them all to find a fork point.
for depth in 16 256 4096 1000000; do
    if lacks_commits; then fetch --deepen="$depth" origin "$(git rev-parse HEAD)" "$base"; fi
done

# Without Git LFS, both sides would be built from the files that only point to the large ones.
if git grep --quiet filter=lfs HEAD "$base" -- ':(top,glob)**/.gitattributes'; then
    git lfs version >/dev/null 2>&1 || install_packages git-lfs
    git lfs install --local --skip-repo
    git lfs fetch origin HEAD "$base"
    git lfs checkout
fi

if [ -z "$(compgen -c qemu-system- || true)" ]; then
    if [ "$(uname -s)" = Darwin ]; then brew install qemu; else install_packages qemu-system; fi
fi

# shellcheck disable=SC2086 # The flags are split at spaces on purpose.
exec cargo-qperf check --base "$base" --out target/qperf/check ${QPERF_ARGUMENTS:-}
