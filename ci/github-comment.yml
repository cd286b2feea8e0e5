# Optional: posts qperf's summary on pull requests from forks, whose own runs may not comment.
# Copy this to .github/workflows/qperf-comment.yml. It takes effect once it is on the default branch.
#
# This job can write, and the fork decides what the artifact holds. So it checks nothing out, runs
# nothing from the artifact, and takes the pull request and the outcome from GitHub alone.
name: qperf comment

on:
  workflow_run:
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
      - uses: actions/download-artifact@v8
        # A run that left no summary must still replace the comment of the one before.
        continue-on-error: true
        with:
          name: qperf-summary-attempt-${{ github.event.workflow_run.run_attempt }}
          path: ${{ runner.temp }}/untrusted
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}
      - name: Comment
        shell: bash
        env:
          GH_TOKEN: ${{ github.token }}
          FORK: ${{ github.event.workflow_run.head_repository.full_name }}
          BRANCH: ${{ github.event.workflow_run.head_branch }}
          COMMIT: ${{ github.event.workflow_run.head_sha }}
          RUN: ${{ github.event.workflow_run.html_url }}
          STATUS: ${{ github.event.workflow_run.conclusion }}
        run: |
          api=repos/$GITHUB_REPOSITORY
          # The event lists no pull requests for a fork.
          pull=$(gh api --paginate --method GET "$api/pulls" --raw-field state=open --raw-field "head=${FORK%/*}:$BRANCH" \
            --jq '.[] | select(.head.repo.full_name == env.FORK and .head.sha == env.COMMIT) | .number')
          if ! [[ $pull =~ ^[0-9]+$ ]]; then
            echo "No comment: $COMMIT is not the head of exactly one open pull request."
            exit 0
          fi
          summary=$RUNNER_TEMP/untrusted/summary.md
          {
            printf '<!-- qperf -->\n[Run](%s) of %s: %s. ' "$RUN" "$COMMIT" "$STATUS"
            if [ -f "$summary" ] && [ ! -L "$summary" ]; then
              printf 'What follows was written by code from the fork.\n\n'
              head -c 60000 "$summary"
            else
              echo 'qperf gave no results.'
            fi
          } >"$RUNNER_TEMP/comment.md"
          id=$(gh api --paginate "$api/issues/$pull/comments" \
            --jq '.[] | select(.user.login == "github-actions[bot]" and (.body | startswith("<!-- qperf -->"))) | .id' | tail -n 1)
          if [ -n "$id" ]; then
            gh api --silent --method PATCH "$api/issues/comments/$id" --field "body=@$RUNNER_TEMP/comment.md"
          else
            gh api --silent "$api/issues/$pull/comments" --field "body=@$RUNNER_TEMP/comment.md"
          fi
