# A GitLab component that fails a merge request which makes a kernel or firmware do more work, by the
# cases of qperf.toml.
spec:
  inputs:
    repository:
      description: The URL of the repository on GitHub that has qperf's releases.
    setup:
      description: A command that installs what builds your kernel.
      default: "true"
    image:
      description: The job's image, which must have apt, or else curl, git, jq and QEMU.
      default: debian:13
    arguments:
      description: More flags for `cargo qperf check`, such as `--case files` or `--shard 1/2`.
      default: ""
    name:
      description: The job's name, which also tells its comment from those of other qperf jobs.
      default: qperf
    stage:
      default: test
---
"$[[ inputs.name ]]":
  stage: $[[ inputs.stage ]]
  image: $[[ inputs.image ]]
  interruptible: true
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_SUBMODULE_STRATEGY: recursive
    QPERF_ARGUMENTS: $[[ inputs.arguments ]]
    QPERF_NAME: $[[ inputs.name ]]
    QPERF_REPOSITORY: $[[ inputs.repository ]]
    QPERF_VERSION: 0.1.0
  cache:
    key: qperf-$[[ inputs.name ]]
    paths: [target/qperf/release, target/qperf/_history]
    when: always
  script:
    - unset QPERF_NOTE_TOKEN
    - |
      if ! type curl git jq >/dev/null 2>&1; then
        apt-get update -qq
        apt-get install -qq --no-install-recommends ca-certificates curl git jq
      fi
    # Any branch can write the cache, so the checksum is always downloaded.
    - |
      release=cargo-qperf-$(uname -m)-unknown-linux-gnu-v$QPERF_VERSION
      download() { curl --fail --silent --show-error --location --retry 3 --remote-name "$QPERF_REPOSITORY/releases/download/v$QPERF_VERSION/$1"; }
      mkdir -p target/qperf/release target/qperf/tool
      cd target/qperf/release
      download "$release.tgz.sha256"
      sha256sum --status -c "$release.tgz.sha256" 2>/dev/null || download "$release.tgz"
      sha256sum -c "$release.tgz.sha256"
      tar -xzf "$release.tgz" -C ../tool --strip-components=1
      cd "$CI_PROJECT_DIR"
    - $[[ inputs.setup ]]
    - PATH=$CI_PROJECT_DIR/target/qperf/tool:$PATH "$CI_PROJECT_DIR/target/qperf/tool/jobs/gate.sh"
  after_script:
    - if [ "$CI_JOB_STATUS" = canceled ]; then exit 0; fi
    - QPERF_TOKEN=${QPERF_NOTE_TOKEN:-} QPERF_SUMMARY=target/qperf/check/summary.md target/qperf/tool/jobs/comment.sh
  artifacts:
    when: always
    paths: [target/qperf/check/]
    exclude: ["target/qperf/check/*/symbols/**/*"]
    reports:
      junit: target/qperf/check/junit.xml
