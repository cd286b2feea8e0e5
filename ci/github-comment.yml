# Posts qperf's summary on pull requests from forks, whose own runs may not comment. Copy this to
# .github/workflows/qperf-comment.yml. It takes effect once it is on the default branch.
name: qperf comment

on:
  workflow_run:
    # This is the name of the workflow that has the qperf step.
    workflows: [qperf]
    types: [completed]

permissions:
  actions: read
  pull-requests: write

concurrency: qperf-comment-${{ github.event.workflow_run.head_repository.id }}-${{ github.event.workflow_run.head_sha }}

jobs:
  comment:
    if: github.event.workflow_run.event == 'pull_request' && github.event.workflow_run.head_repository.full_name != github.repository
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: OWNER/qperf/ci/jobs/fork-comment@v0.1.0
