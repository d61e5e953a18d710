# Copy this into .gitlab-ci.yml, and add a pipeline schedule. It needs a runner tagged gpu with crashrate
# installed, and your cases in cases/. Say how your project is built with the key `build` in each case, or for all
# with BUILD below.
crashrate-nightly:
  tags: [gpu]
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" || $CI_PIPELINE_SOURCE == "web"
  # Two nights at once would each start from the same store, and one would be lost.
  resource_group: crashrate-nightly
  timeout: 3h
  variables:
    # A red night is searched between two commits, so it needs the history.
    GIT_DEPTH: "0"
    GIT_SUBMODULE_STRATEGY: recursive
    # Such as "pip install ." or "cmake -B build && cmake --build build". Empty leaves it to each case.
    BUILD: ""
  cache:
    key: crashrate-store
    paths: [.crashrate]
    when: always
  script:
    - crashrate-nightly cases --max-rate 1% --time-budget 2h ${BUILD:+--build "$BUILD"}
    # Races between streams and reads of unwritten memory hardly ever show by themselves.
    - CRASHRATE_OUTPUT=nightly/late-stream crashrate-nightly cases -n 12 --provoke late-stream --time-budget 25m ${BUILD:+--build "$BUILD"}
    - CRASHRATE_OUTPUT=nightly/gpu-poison crashrate-nightly cases -n 3 --provoke gpu-poison --time-budget 15m ${BUILD:+--build "$BUILD"}
  # Exit 3 is a night with too few trials, which stays a warning. One with none, or with a trial that may have hung, fails.
  allow_failure:
    exit_codes: 3
  artifacts:
    when: always
    paths: [nightly]
    reports:
      junit: [nightly/junit.xml, nightly/*/junit.xml]
