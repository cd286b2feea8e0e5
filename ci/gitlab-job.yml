# Fails a merge request that makes the kernel do more work, by the cases of qperf.toml.
# See to the three places marked EDIT, and use this as .gitlab-ci.yml. Or include it from a
# .gitlab-ci.yml that has a stage `test` and a rule of its own for merge request pipelines.

.qperf:
  variables:
    # EDIT: qperf's git URL. A fork's pipeline would not see a variable from the project's settings.
    QPERF_URL: URL
  image: debian:13
  inherit:
    default: [tags]
  interruptible: true
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"

qperf-install:
  extends: .qperf
  image: rust:1-trixie
  needs: []
  variables:
    GIT_STRATEGY: none
  script:
    - |
      if [ "${QPERF_URL:-URL}" = URL ]; then
        echo "error: set QPERF_URL, at the top of the file that defines this job, to qperf's git URL" >&2
        exit 1
      fi
    # Away from any rust-toolchain.toml that an earlier job left here.
    - cd /
    - cargo install --locked --root "$CI_PROJECT_DIR/target/qperf/tool" --git "$QPERF_URL" cargo-qperf
  artifacts:
    paths: [target/qperf/tool/bin/cargo-qperf]

qperf-shard:
  extends: .qperf
  needs: [qperf-install]
  # EDIT: the number of jobs that are to share the cases.
  parallel: 2
  timeout: 1h
  variables:
    GIT_SUBMODULE_STRATEGY: recursive
  before_script:
    - unset QPERF_NOTE_TOKEN
    - install target/qperf/tool/bin/cargo-qperf /usr/local/bin
    - apt-get update
    - apt-get install --yes --no-install-recommends ca-certificates git qemu-system
    - git config --global safe.directory '*'
    # EDIT: what builds your kernel. These suit xv6-riscv, and Rust for RISC-V.
    - apt-get install --yes --no-install-recommends bc build-essential gcc-riscv64-unknown-elf rustup
    - rustup default stable
    - rustup target add riscv64gc-unknown-none-elf
  script:
    # The first is set only where the checkout is already merged into the target.
    - base=${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}
    - git cat-file -e "$base" || git fetch --depth=1 --no-recurse-submodules "$CI_REPOSITORY_URL" "$base"
    - shard=${CI_NODE_INDEX:-1}
    - cargo-qperf check --base "$base" --shard "$shard/$CI_NODE_TOTAL" --out "target/qperf/shards/$shard"
  artifacts:
    when: always
    paths: [target/qperf/shards/]
    exclude: ["target/qperf/shards/*/*/symbols/**/*"]

# After retrying a shard, retry this too.
qperf:
  extends: .qperf
  needs: [qperf-install, qperf-shard]
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
      when: always
  script:
    - target/qperf/tool/bin/cargo-qperf check --merge target/qperf/shards
  artifacts:
    when: always
    expose_as: qperf summary
    paths: [target/qperf/check/summary.md]
    reports:
      junit: target/qperf/check/junit.xml
  # Optional: keeps the summary in one note, which the job's own token may not write. Set the masked
  # variable QPERF_NOTE_TOKEN to a project access token with the role Reporter and the scope api.
  # Any pipeline that runs in this project can read it, also one that a member starts for a fork.
  after_script:
    - |
      if [ -z "${QPERF_NOTE_TOKEN:-}" ] || [ "$CI_JOB_STATUS" = canceled ]; then exit 0; fi
      apt-get update
      apt-get install --yes --no-install-recommends ca-certificates curl jq
      api() { curl --fail --silent --show-error --header "PRIVATE-TOKEN: $QPERF_NOTE_TOKEN" "$@"; }
      request=$CI_API_V4_URL/projects/$CI_MERGE_REQUEST_PROJECT_ID/merge_requests/$CI_MERGE_REQUEST_IID
      commit=${CI_MERGE_REQUEST_SOURCE_BRANCH_SHA:-$CI_COMMIT_SHA}
      latest=$(api "$request" | jq --raw-output .sha)
      if [ "$latest" != "$commit" ]; then exit 0; fi
      me=$(api "$CI_API_V4_URL/user" | jq .id)
      id='' page=1
      while [ -z "$id" ]; do
        notes=$(api "$request/notes?sort=asc&per_page=100&page=$page")
        if [ "$notes" = '[]' ]; then break; fi
        id=$(jq --argjson me "$me" 'first(.[] | select(.author.id == $me and (.body | startswith("<!-- qperf -->"))) | .id)' <<<"$notes")
        page=$((page + 1))
      done
      if [ -n "$id" ]; then method=PUT; else method=POST; fi
      # GitLab would obey a line that starts with a slash, as a quick action.
      {
        cat target/qperf/check/summary.md || printf '<!-- qperf -->\nqperf gave no results.\n'
        printf '\n[Job](%s) of %s: %s.\n' "$CI_JOB_URL" "$commit" "$CI_JOB_STATUS"
      } | tr -d '\r' | sed 's|^/|\\/|' | api --request "$method" --data-urlencode body@- --output /dev/null "$request/notes${id:+/$id}"
