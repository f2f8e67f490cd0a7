# tilebuild's own release: an sdist, and for each host CPU an abi3 and a free-threaded wheel.
# A tag publishes them. The index must trust this workflow and its environment, `pypi`.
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
          # The later abi3 Pythons install and test the wheel that the first built.
          CIBW_BUILD: cp31[1-4]-manylinux_* cp314t-manylinux_*
          CIBW_TEST_COMMAND: tilebuild --version
      - run: pipx run abi3audit --strict dist/*-abi3-*.whl
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.runner }}
          path: dist/*.whl

  sdist:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - run: pipx run build --sdist
      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: test -f "dist/tilebuild-${GITHUB_REF_NAME#v}.tar.gz"
      - uses: actions/upload-artifact@v4
        with:
          name: dist-source
          path: dist/*.tar.gz

  publish:
    if: github.ref_type == 'tag'
    needs: [wheel, sdist]
    runs-on: ubuntu-latest
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1
