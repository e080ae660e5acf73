name: Emulator

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: emulator-${{ github.ref }}
  cancel-in-progress: true

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 45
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
          python -m pytest fuzz/ -n auto --warpcheck-device emulator --warpcheck-profile pre-merge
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

  # warpcheck's own tests. Leave this job out when you copy the file.
  tests:
    runs-on: ubuntu-latest
    timeout-minutes: 45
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
      - run: make test lint
