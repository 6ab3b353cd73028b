name: CI
on:
  push: {branches: [main]}
  pull_request:
permissions: {contents: read}
jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0, persist-credentials: false}
      # Spark 3.5 does not support newer Pythons.
      - uses: actions/setup-python@v5
        with: {python-version: "3.11"}
      - run: rustup default 1.95.0
      - name: Let the tests make user namespaces, and trust Debian's archive for the builder image
        run: |
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          sudo apt-get update -qq
          sudo apt-get install -y -qq debian-archive-keyring
      - run: sudo env "PATH=$PATH" "HOME=$HOME" .ci/run
