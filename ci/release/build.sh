#!/usr/bin/env bash
# Builds qperf for a Rust target, by default the host's, and packs it into target/release-archives.
set -euo pipefail
cd "$(dirname "$0")/../.."

# This is the oldest glibc that Rust supports, and that of CentOS 7.
OLDEST_GLIBC=2.17
target=${1:-$(rustc -vV | sed -n 's/^host: //p')}
out=${CARGO_TARGET_DIR:-target}
program=$out/$target/release/cargo-qperf
export CARGO_PROFILE_RELEASE_STRIP=true

if [[ $target == *-linux-gnu ]]; then
    # Zig links against the symbols of any glibc, whichever the host has.
    zig=$PWD/target/tools/zigbuild
    if [ ! -x "$zig/bin/cargo-zigbuild" ]; then
        python3 -m venv "$zig"
        "$zig/bin/pip" install --quiet cargo-zigbuild==0.24.1 ziglang==0.15.2
    fi
    PATH=$zig/bin:$PATH cargo zigbuild --locked --release --package cargo-qperf --target "$target.$OLDEST_GLIBC"
    # The search of all bytes also covers the two libraries that are embedded in the program.
    needed=$(grep --text --only-matching 'GLIBC_[0-9.]*[0-9]' "$program" | sort --version-sort | tail -n 1)
    if [ "$(printf '%s\n' "$needed" "GLIBC_$OLDEST_GLIBC" | sort --version-sort | tail -n 1)" != "GLIBC_$OLDEST_GLIBC" ]; then
        echo "error: $program needs $needed, which is newer than $OLDEST_GLIBC" >&2
        exit 1
    fi
else
    cargo build --locked --release --package cargo-qperf --target "$target"
fi
ci/release/pack.sh "$program" "$target" "$out/release-archives"
