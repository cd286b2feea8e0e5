# Fails a merge request that makes the kernel do more work. Include this from .gitlab-ci.yml, copy
# regression.sh to ci/, then set the cases, the toolchain and the CI/CD variable QPERF_URL.
qperf:
  image: debian:13
  timeout: 1h
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0"
  parallel:
    matrix:
      - CASE: [demo]
  before_script:
    - apt-get update
    - apt-get install --yes --no-install-recommends build-essential ca-certificates git qemu-system rustup
    - rustup default stable
    - rustup target add riscv64gc-unknown-none-elf
    - cargo install --locked --root /usr/local --git "$QPERF_URL" cargo-qperf
  script:
    - ci/regression.sh "$CI_MERGE_REQUEST_DIFF_BASE_SHA" --case "$CASE"
  artifacts:
    when: always
    paths: [target/qperf/check]
    exclude: ["target/qperf/check/*/symbols/*"]
    reports:
      junit: target/qperf/check/junit.xml
