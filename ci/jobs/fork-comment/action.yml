name: qperf comment
description: Posts qperf's summary on a pull request from a fork, whose own run may not comment.

inputs:
  name:
    description: The name that the qperf step was given.
    default: summary
  token:
    description: The token that reads the artifact and posts the comment.
    default: ${{ github.token }}

# These steps can write, and the fork decides what the artifact holds. So they check nothing out, run
# nothing from the artifact, and take the pull request and the outcome from GitHub alone.
runs:
  using: composite
  steps:
    - uses: actions/download-artifact@v8
      # A run that left no summary must still replace the comment of the one before.
      continue-on-error: true
      with:
        name: qperf-${{ inputs.name }}-attempt-${{ github.event.workflow_run.run_attempt }}
        path: ${{ runner.temp }}/qperf-untrusted-${{ inputs.name }}
        run-id: ${{ github.event.workflow_run.id }}
        github-token: ${{ inputs.token }}
    - shell: bash
      env:
        QPERF_NAME: ${{ inputs.name }}
        QPERF_SUMMARY: ${{ runner.temp }}/qperf-untrusted-${{ inputs.name }}/summary.md
        QPERF_TOKEN: ${{ inputs.token }}
      run: '"$GITHUB_ACTION_PATH/../comment.sh"'
