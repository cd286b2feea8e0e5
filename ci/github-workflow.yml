# Fails a pull request that makes the kernel do more work, by the cases of qperf.toml.
# Copy this to .github/workflows/qperf.yml, see to the three places marked EDIT, and make the job
# `qperf` a required check.
name: qperf

env:
  # EDIT: qperf's git URL. A repository variable would be empty in pull requests from forks.
  QPERF_URL: URL

on:
  pull_request:
  merge_group:

permissions:
  contents: read

concurrency:
  group: qperf-${{ github.ref }}
  cancel-in-progress: true

# Artifacts are named by attempt. Of two with one name, a rerun may be handed the older.
jobs:
  install:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    outputs:
      binary: ${{ steps.upload.outputs.artifact-id }}
    steps:
      - name: Build qperf
        run: |
          if [ "${QPERF_URL:-URL}" = URL ]; then
            echo "::error::Set QPERF_URL, at the top of this workflow's file, to qperf's git URL."
            exit 1
          fi
          cargo install --locked --root . --git "$QPERF_URL" cargo-qperf
      - id: upload
        uses: actions/upload-artifact@v7
        with:
          name: cargo-qperf-attempt-${{ github.run_attempt }}
          path: bin/cargo-qperf

  shard:
    needs: install
    strategy:
      fail-fast: false
      matrix:
        # EDIT: count from 1 to the number of jobs that are to share the cases.
        shard: [1, 2]
    runs-on: ubuntu-24.04
    # Ubuntu 24.04's own QEMU is too old for call stacks.
    container: debian:13
    timeout-minutes: 60
    steps:
      # EDIT: what builds your kernel. These suit xv6-riscv, and Rust for RISC-V.
      - name: Install the kernel's toolchain
        run: |
          apt-get update
          apt-get install --yes --no-install-recommends bc build-essential ca-certificates gcc-riscv64-unknown-elf rustup
          rustup default stable
          rustup target add riscv64gc-unknown-none-elf
      # Without git, the checkout would be an archive with no commits.
      - name: Install git and QEMU
        run: |
          apt-get update
          apt-get install --yes --no-install-recommends ca-certificates git qemu-system
          git config --global safe.directory '*'
          git config --global url.https://github.com/.insteadOf git@github.com:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 2
          submodules: recursive
      - uses: actions/download-artifact@v8
        with:
          artifact-ids: ${{ needs.install.outputs.binary }}
          path: /usr/local/bin
      - name: Compare with the base
        env:
          # A pull request is checked out merged into its base, which is thus the first parent.
          # A merge queue may rebase instead, which puts the base further back.
          BASE: ${{ github.event.merge_group.base_sha || 'HEAD^1' }}
          SHARD: ${{ matrix.shard }}
          SHARDS: ${{ strategy.job-total }}
        run: |
          git cat-file -e "$BASE" || git fetch --depth=1 --no-recurse-submodules origin "$BASE"
          chmod +x /usr/local/bin/cargo-qperf
          unset GITHUB_STEP_SUMMARY
          cargo-qperf check --base "$BASE" --shard "$SHARD/$SHARDS" --out "target/qperf/shards/$GITHUB_RUN_ATTEMPT/$SHARD"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: qperf-shard-${{ matrix.shard }}-attempt-${{ github.run_attempt }}
          path: |
            target/qperf/shards
            !target/qperf/shards/*/*/*/symbols

  qperf:
    needs: [install, shard]
    # GitHub takes a skipped job for a passed one.
    if: always()
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: read
      pull-requests: write
    steps:
      - name: Require qperf to be built
        if: needs.install.result != 'success'
        run: exit 1
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v8
        with:
          artifact-ids: ${{ needs.install.outputs.binary }}
          path: ${{ runner.temp }}/bin
      - uses: actions/download-artifact@v8
        with:
          pattern: qperf-shard-*
          merge-multiple: true
          path: ${{ runner.temp }}/attempts
      - name: Judge the last attempt of each shard
        run: |
          mkdir "$RUNNER_TEMP/shards"
          for attempt in $(seq "$GITHUB_RUN_ATTEMPT"); do
            from=$RUNNER_TEMP/attempts/$attempt
            if [ -d "$from" ]; then cp -R "$from/." "$RUNNER_TEMP/shards"; fi
          done
          chmod +x "$RUNNER_TEMP/bin/cargo-qperf"
          "$RUNNER_TEMP/bin/cargo-qperf" check --merge "$RUNNER_TEMP/shards"
      - name: Require every shard to pass
        if: always() && needs.shard.result != 'success'
        run: exit 1
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        continue-on-error: true
        with:
          name: qperf-summary-attempt-${{ github.run_attempt }}
          path: target/qperf/check
      # A fork's token cannot write; Dependabot's can, by the permissions above.
      - name: Comment
        if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
        continue-on-error: true
        timeout-minutes: 2
        shell: bash
        env:
          GH_TOKEN: ${{ github.token }}
          PULL: ${{ github.event.pull_request.number }}
          COMMIT: ${{ github.event.pull_request.head.sha }}
          STATUS: ${{ job.status }}
        run: |
          api=repos/$GITHUB_REPOSITORY
          latest=$(gh api "$api/pulls/$PULL" --jq .head.sha)
          if [ "$latest" != "$COMMIT" ]; then exit 0; fi
          {
            cat target/qperf/check/summary.md || printf '<!-- qperf -->\nqperf gave no results.\n'
            printf '\n[Run](%s) of %s: %s.\n' "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID" "$COMMIT" "$STATUS"
          } >"$RUNNER_TEMP/comment.md"
          id=$(gh api --paginate "$api/issues/$PULL/comments" \
            --jq '.[] | select(.user.login == "github-actions[bot]" and (.body | startswith("<!-- qperf -->"))) | .id' | tail -n 1)
          if [ -n "$id" ]; then
            gh api --silent --method PATCH "$api/issues/comments/$id" --field "body=@$RUNNER_TEMP/comment.md"
          else
            gh api --silent "$api/issues/$PULL/comments" --field "body=@$RUNNER_TEMP/comment.md"
          fi
