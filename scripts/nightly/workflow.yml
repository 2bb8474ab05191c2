# For .github/workflows/. It needs a runner of your own that can reach the cluster, with calibrate on its path
# and with cluster.toml and nightly.sh in ~/calibrate, where the history stays between runs.
name: calibrate
on:
  schedule:
    - cron: "0 2 * * *"
  workflow_dispatch:
concurrency: calibrate
jobs:
  nightly:
    runs-on: self-hosted
    timeout-minutes: 45
    steps:
      - name: Calibrate and check
        shell: bash
        run: ~/calibrate/nightly.sh ~/calibrate | tee -a "$GITHUB_STEP_SUMMARY"
      - name: Keep the page
        if: always()
        uses: actions/upload-artifact@v4
        with:
          name: history
          path: ~/calibrate/results/history.html
