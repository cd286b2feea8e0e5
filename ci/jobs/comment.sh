#!/usr/bin/env bash
# Keeps qperf's summary in one comment on a pull request of GitHub or GitLab. QPERF_SUMMARY is the
# summary's file, QPERF_TOKEN may write comments, and QPERF_NAME tells apart the comments of several jobs.
set -euo pipefail

skip() {
    echo "No comment is posted: $1."
    exit 0
}

# The token is passed through a pipe, because other processes can read a command line.
api() {
    curl --fail --silent --show-error --max-time 60 --header @<(echo "Authorization: Bearer $QPERF_TOKEN") "$@"
}

event() {
    jq --raw-output "$1 // empty" "$GITHUB_EVENT_PATH"
}

# Sets `request`, `commit`, `run` and `outcome`, for a run that may write to its own pull request.
find_own_request() {
    commit=$(event .pull_request.head.sha)
    [ -n "$commit" ] || skip "this run is not for a pull request"
    [ "$(event .pull_request.head.repo.full_name)" = "$GITHUB_REPOSITORY" ] || skip "a fork's token cannot write"
    request=$(event .pull_request.number)
    run=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID
    outcome=$QPERF_OUTCOME.
}

# Sets the same for the finished run of a fork, whose event lists no pull request.
find_forks_request() {
    local fork
    fork=$(event .workflow_run.head_repository.full_name)
    commit=$(event .workflow_run.head_sha)
    request=$(api --get "$repository/pulls" --data state=open --data-urlencode "head=${fork%/*}:$(event .workflow_run.head_branch)" |
        jq --arg fork "$fork" --arg commit "$commit" '.[] | select(.head.repo.full_name == $fork and .head.sha == $commit) | .number')
    [[ $request =~ ^[0-9]+$ ]] || skip "$commit is not the head of exactly one open pull request"
    run=$(event .workflow_run.html_url)
    outcome="$(event .workflow_run.conclusion). What follows was written by code from the fork."
}

[ -n "${QPERF_TOKEN:-}" ] || skip "there is no token"
if [ -n "${GITLAB_CI:-}" ]; then
    [ -n "${CI_MERGE_REQUEST_IID:-}" ] || skip "this pipeline is not for a merge request"
    commit=${CI_MERGE_REQUEST_SOURCE_BRANCH_SHA:-$CI_COMMIT_SHA} run=$CI_JOB_URL outcome=$CI_JOB_STATUS.
    merge_request=$CI_API_V4_URL/projects/$CI_MERGE_REQUEST_PROJECT_ID/merge_requests/$CI_MERGE_REQUEST_IID
    latest=$(api "$merge_request" | jq --raw-output .sha)
    comments=$merge_request/notes edited=$merge_request/notes edit=PUT
    author=$(api "$CI_API_V4_URL/user" | jq --raw-output .username)
else
    repository=$GITHUB_API_URL/repos/$GITHUB_REPOSITORY
    if [ "$GITHUB_EVENT_NAME" = workflow_run ]; then find_forks_request; else find_own_request; fi
    latest=$(api "$repository/pulls/$request" | jq --raw-output .head.sha)
    comments=$repository/issues/$request/comments edited=$repository/issues/comments edit=PATCH
    # A workflow's own token is no user's, and GitHub refuses the question.
    author=$(api "$GITHUB_API_URL/user" 2>/dev/null | jq --raw-output .login) || author='github-actions[bot]'
fi
[ "$latest" = "$commit" ] || skip "the pull request has a newer commit"

mark="<!-- qperf -->"
if [ "$QPERF_NAME" != summary ]; then mark="<!-- qperf $QPERF_NAME -->"; fi
id='' page=1
while [ -z "$id" ]; do
    listed=$(api "$comments?per_page=100&page=$page")
    if [ "$(jq length <<<"$listed")" = 0 ]; then break; fi
    id=$(jq --arg author "$author" --arg mark "$mark" \
        'first(.[] | select((.user.login // .author.username) == $author and (.body | startswith($mark))) | .id)' <<<"$listed")
    page=$((page + 1))
done
if [ -n "$id" ]; then method=$edit url=$edited/$id; else method=POST url=$comments; fi

# GitHub refuses a comment of over 65,536 characters. GitLab would obey a line that starts with a slash.
{
    printf '%s\n[Run](%s) of %s: %s\n\n' "$mark" "$run" "$commit" "$outcome"
    if [ -f "$QPERF_SUMMARY" ] && [ ! -L "$QPERF_SUMMARY" ]; then
        head -c 60000 "$QPERF_SUMMARY"
    else
        echo 'qperf gave no results.'
    fi
} | tr -d '\r' | sed 's|^/|\\/|' | jq --raw-input --slurp '{body: .}' |
    api --request "$method" --header 'Content-Type: application/json' --data-binary @- --output /dev/null "$url"
