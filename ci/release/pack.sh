#!/usr/bin/env bash
# pack.sh PROGRAM TARGET FOLDER: writes a release's archive and its checksum into FOLDER, under the names
# that `cargo binstall` and the CI jobs look for.
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
version=$(sed -n 's/^version = "\(.*\)"$/\1/p' "$root/Cargo.toml")
name=cargo-qperf-$2-v$version

mkdir -p "$3/$name/jobs"
cp "$1" "$3/$name/cargo-qperf"
cp "$root"/{README.md,LICENSE-APACHE,LICENSE-MIT} "$3/$name"
cp -R "$root/docs" "$root/guest-hooks/include" "$3/$name"
cp "$root"/ci/jobs/{comment,gate}.sh "$3/$name/jobs"
cd "$3"
tar -czf "$name.tgz" "$name"
rm -r "$name"
if command -v sha256sum >/dev/null; then sha256sum "$name.tgz"; else shasum -a 256 "$name.tgz"; fi >"$name.tgz.sha256"
echo "$3/$name.tgz"
