#!/usr/bin/env bash
# Installs, for the GitHub action, the release of qperf that has the action's own version.
# With the argument `name`, it only gives the release's name, which is the key of its cache.
set -euo pipefail

version=$(sed -n 's/^version = "\(.*\)"$/\1/p' "$(dirname "$0")/../../Cargo.toml")
case "$(uname -s) $(uname -m)" in
    "Linux x86_64" | "Linux aarch64") target=$(uname -m)-unknown-linux-gnu ;;
    "Darwin arm64") target=aarch64-apple-darwin ;;
    "Darwin x86_64") target=x86_64-apple-darwin ;;
    *)
        echo "error: qperf has no release for $(uname -sm); use a Linux runner" >&2
        exit 1
        ;;
esac
name=cargo-qperf-$target-v$version
if [ "${1:-}" = name ]; then
    echo "name=$name" >>"$GITHUB_OUTPUT"
    exit
fi

mkdir -p "$RUNNER_TEMP/qperf-release"
cd "$RUNNER_TEMP/qperf-release"
for file in "$name.tgz" "$name.tgz.sha256"; do
    url=$GITHUB_SERVER_URL/${QPERF_REPOSITORY:-$GITHUB_REPOSITORY}/releases/download/v$version/$file
    if [ ! -f "$file" ] && ! curl --fail --silent --show-error --location --retry 3 --output "$file" "$url"; then
        echo "error: cannot download $url; name a released version after the @ of \`uses\`" >&2
        exit 1
    fi
done
if command -v sha256sum >/dev/null; then checker=(sha256sum); else checker=(shasum -a 256); fi
if ! "${checker[@]}" -c "$name.tgz.sha256"; then
    echo "error: $name.tgz does not have its published checksum; delete the cache $name, and run again" >&2
    exit 1
fi
tar -xzf "$name.tgz" -C "$RUNNER_TEMP"
echo "$RUNNER_TEMP/$name" >>"$GITHUB_PATH"
