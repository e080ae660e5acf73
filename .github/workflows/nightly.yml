name: Nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  emulator:
    runs-on: ubuntu-latest
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
          cache: pip
      - uses: actions/cache@v4
        with:
          path: ~/.cache/warpcheck
          key: warpcheck-${{ github.job }}-${{ github.sha }}
          restore-keys: warpcheck-${{ github.job }}-
      - run: pip install .
      - name: Run the gate
        run: >-
          python -m pytest fuzz/ -n auto --warpcheck-device emulator --warpcheck-profile nightly
          --junitxml reports/junit.xml
      - name: Export the failures as scripts
        if: failure()
        continue-on-error: true
        run: warpcheck export reports --save --device emulator
      - name: Write the report
        if: ${{ !cancelled() }}
        run: warpcheck report reports
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: reports-emulator
          path: reports/
          # What each target covered is in reports/.runs.
          include-hidden-files: true

  gpu:
    runs-on: [self-hosted, "${{ vars.WARPCHECK_GPU_LABEL || 'gpu' }}"]
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install, on top of the runner's own torch
        run: |
          python3 -m venv --system-site-packages "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/python" -m pip install .
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
      - run: warpcheck doctor --device cuda
      - name: Run the gate
        run: >-
          python -m pytest fuzz/ -n auto --warpcheck-device cuda --warpcheck-profile nightly
          --junitxml reports/junit.xml
      - name: Export the failures as scripts
        if: failure()
        continue-on-error: true
        run: warpcheck export reports --save --device cuda
      - name: Write the report
        if: ${{ !cancelled() }}
        run: warpcheck report reports
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: reports-cuda
          path: reports/
          # What each target covered is in reports/.runs.
          include-hidden-files: true
