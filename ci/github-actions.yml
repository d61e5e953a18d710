# Copy this to .github/workflows/. It needs a GPU runner with crashrate installed, and your cases in cases/.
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
    steps:
      - uses: actions/checkout@v4

      # A cache entry cannot be replaced, so each night saves a new one and restores the latest.
      - uses: actions/cache/restore@v4
        with:
          path: .crashrate
          key: crashrate-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: crashrate-

      # Without exec, cancelling the job would signal only the step's shell, and the run would go on.
      - name: Run the gates
        run: exec crashrate-nightly cases --max-rate 1% --time-budget 2h
        env:
          # An inconclusive night is no evidence of a fault, so it stays a warning.
          CRASHRATE_INCONCLUSIVE: 0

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
