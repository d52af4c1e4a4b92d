name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # `make test-promises` compares with the release's commit.
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"

      # Some tests run the operator in user namespaces, which Ubuntu restricts by default.
      - name: Allow user namespaces
        run: sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0

      # The end-to-end test's own node needs cgroups of version 1, which hosted runners lack.
      - name: Start a cluster for the end-to-end test
        run: .github/start-kind.sh "$RUNNER_TEMP/kind-kubeconfig" 5001

      - name: Run every check
        run: .ci/run
        env:
          E2E_KUBECONFIG: ${{ runner.temp }}/kind-kubeconfig
          E2E_REGISTRY: localhost:5001
          E2E_BUILDER: docker
