# Fails a pull request that makes the kernel do more work. Copy this to .github/workflows/ and
# regression.sh to ci/, then set the cases, the toolchain and the repository variable QPERF_URL.
name: qperf

on: pull_request

permissions:
  contents: read

jobs:
  regression:
    runs-on: ubuntu-24.04
    # Ubuntu 24.04's own QEMU is too old for call stacks.
    container: debian:13
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        case: [demo]
    env:
      CASE: ${{ matrix.case }}
      BASE: ${{ github.event.pull_request.base.sha }}
      QPERF_URL: ${{ vars.QPERF_URL }}
    steps:
      - name: Install QEMU and Rust
        run: |
          apt-get update
          apt-get install --yes --no-install-recommends build-essential ca-certificates git qemu-system rustup
          rustup default stable
          rustup target add riscv64gc-unknown-none-elf
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - name: Install qperf
        run: cargo install --locked --root /usr/local --git "$QPERF_URL" cargo-qperf
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - name: Compare the head with its base
        run: ci/regression.sh "$BASE" --case "$CASE"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: qperf-${{ matrix.case }}
          path: |
            target/qperf/check
            !target/qperf/check/*/symbols
