name: qperf
description: Fails a pull request that makes a kernel or firmware do more work, by the cases of qperf.toml.

inputs:
  arguments:
    description: More flags for `cargo qperf check`, such as `--case files` or `--shard 1/2`.
    default: ""
  directory:
    description: The folder that holds qperf.toml.
    default: "."
  name:
    description: Tells this step's comment, cache and artifact from those of other qperf steps in the workflow.
    default: summary
  token:
    description: The token that posts the comment. With an empty one, there is no comment.
    default: ${{ github.token }}

runs:
  using: composite
  steps:
    - id: release
      shell: bash
      run: '"$GITHUB_ACTION_PATH/ci/jobs/install.sh" name'
    - id: cached
      uses: actions/cache/restore@v5
      with:
        key: ${{ steps.release.outputs.name }}
        path: ${{ runner.temp }}/qperf-release
    - shell: bash
      env:
        QPERF_REPOSITORY: ${{ github.action_repository }}
      run: '"$GITHUB_ACTION_PATH/ci/jobs/install.sh"'
    # The release is saved before any of the pull request's own code has run.
    - uses: actions/cache/save@v5
      if: ${{ steps.cached.outputs.cache-hit != 'true' }}
      with:
        key: ${{ steps.release.outputs.name }}
        path: ${{ runner.temp }}/qperf-release

    - uses: actions/cache/restore@v5
      with:
        key: qperf-${{ inputs.name }}-bases-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: qperf-${{ inputs.name }}-bases-
        path: ${{ inputs.directory }}/target/qperf/_history
    - id: gate
      shell: bash
      working-directory: ${{ inputs.directory }}
      env:
        QPERF_ARGUMENTS: ${{ inputs.arguments }}
      run: '"$GITHUB_ACTION_PATH/ci/jobs/gate.sh"'
    - uses: actions/cache/save@v5
      if: ${{ !cancelled() }}
      with:
        key: qperf-${{ inputs.name }}-bases-${{ github.run_id }}-${{ github.run_attempt }}
        path: ${{ inputs.directory }}/target/qperf/_history

    # Artifacts are named by attempt, because a rerun may be handed the older of two with one name.
    - uses: actions/upload-artifact@v7
      if: ${{ !cancelled() }}
      continue-on-error: true
      with:
        name: qperf-${{ inputs.name }}-attempt-${{ github.run_attempt }}
        path: |
          ${{ inputs.directory }}/target/qperf/check
          !${{ inputs.directory }}/target/qperf/check/*/symbols
    - if: ${{ !cancelled() }}
      continue-on-error: true
      shell: bash
      env:
        QPERF_NAME: ${{ inputs.name }}
        QPERF_OUTCOME: ${{ steps.gate.outcome }}
        QPERF_SUMMARY: ${{ inputs.directory }}/target/qperf/check/summary.md
        QPERF_TOKEN: ${{ inputs.token }}
      run: '"$GITHUB_ACTION_PATH/ci/jobs/comment.sh"'
