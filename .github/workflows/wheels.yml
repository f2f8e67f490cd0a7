# tilebuild's own wheels: one manylinux abi3 wheel for each host CPU.
name: wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - run: pipx run cibuildwheel --output-dir dist
        env:
          # The first is built; the others install and test that same wheel.
          CIBW_BUILD: cp311-manylinux_* cp312-manylinux_* cp313-manylinux_*
          CIBW_TEST_COMMAND: tilebuild --version
      - run: pipx run abi3audit --strict dist/*.whl
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.runner }}
          path: dist/*.whl
