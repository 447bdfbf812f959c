name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # tests/test_released.py runs the released commit
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install Slurm and the sandbox
        run: |
          sudo apt-get update
          sudo apt-get install --yes --no-install-recommends bubblewrap munge slurm-wlm
      - name: Install torch's CPU build, which is several GB smaller
        run: |
          python3 -m venv .venv
          .venv/bin/pip install --constraint requirements.txt torch --index-url https://download.pytorch.org/whl/cpu --no-deps
      - run: make install check-install
      - run: .venv/bin/rft check
      - name: Test as root, which the tests' own Slurm cluster needs
        run: sudo --preserve-env env "PATH=$PATH" make test
