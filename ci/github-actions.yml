# Copy this to .github/workflows/. It needs a GPU runner with crashrate installed, and your cases in cases/.
# Say how your project is built with the key `build` in each case, or for all with BUILD below.
name: crashrate nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

# Two nights at once would each start from the same store, and one would be lost.
concurrency: crashrate-nightly

jobs:
  nightly:
    runs-on: [self-hosted, linux]
    timeout-minutes: 180
    env:
      # Such as "pip install ." or "cmake -B build && cmake --build build". Empty leaves it to each case.
      BUILD: ""
      # A night with too few trials stays a warning. One with none, or with a trial that may have hung, fails.
      CRASHRATE_INCONCLUSIVE: 0
    steps:
      # A red night is searched between two commits, so it needs the history. Files are fetched only as needed.
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          filter: blob:none
          submodules: recursive

      # A cache entry cannot be replaced, so each night saves a new one and restores the latest.
      - uses: actions/cache/restore@v4
        with:
          path: .crashrate
          key: crashrate-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: crashrate-

      # Without exec, cancelling the job would signal only the step's shell, and the run would go on.
      - name: Build the project and run the gates
        run: exec crashrate-nightly cases --max-rate 1% --time-budget 2h ${BUILD:+--build "$BUILD"}

      # Races between streams and reads of unwritten memory hardly ever show by themselves.
      - name: Run the cases with late streams
        if: ${{ !cancelled() }}
        run: exec crashrate-nightly cases -n 12 --provoke late-stream --time-budget 25m ${BUILD:+--build "$BUILD"}
        env:
          CRASHRATE_OUTPUT: nightly/late-stream

      - name: Run the cases with NaNs in fresh GPU memory
        if: ${{ !cancelled() }}
        run: exec crashrate-nightly cases -n 3 --provoke gpu-poison --time-budget 15m ${BUILD:+--build "$BUILD"}
        env:
          CRASHRATE_OUTPUT: nightly/gpu-poison

      - uses: actions/cache/save@v4
        if: always()
        with:
          path: .crashrate
          key: crashrate-${{ github.run_id }}-${{ github.run_attempt }}

      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: crashrate-nightly-${{ github.run_attempt }}
          path: nightly
