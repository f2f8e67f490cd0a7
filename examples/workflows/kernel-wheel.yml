# For a kernel library: builds each arch in its own job, gates the wheel, and publishes its parts.
# Copy it to .github/workflows/, and put tilebuild's git URL and the archs of tile.toml below. It
# expects sweep.py and tile.recorded.toml to be committed, and no runner needs a GPU.
# It reads no `vars` and no secrets, since a pull request from a fork gets neither.
name: kernel wheel

on:
  push:
  pull_request:

permissions:
  contents: read

env:
  TILEBUILD_URL: git+https://example.com/tilebuild.git@v0.4.0
  TILEBUILD_CACHE_DIR: ~/tilebuild-cache

jobs:
  compile:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        arch: [sm_80, sm_90, sm_100, sm_103, sm_120]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install tilebuild and the compiler
        # Here and below, add what build-system.requires and the sweep need. A CPU torch will do.
        run: pip install "tilebuild[build] @ $TILEBUILD_URL"
      # Entries are found by their content, so the newest cache is always safe to start from.
      - uses: actions/cache/restore@v4
        id: cache
        with:
          path: ~/tilebuild-cache
          key: tilebuild-${{ matrix.arch }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: tilebuild-${{ matrix.arch }}-
      - name: Compile
        run: tilebuild build --archs ${{ matrix.arch }}
      - name: Prune the cache
        if: always()
        run: tilebuild cache prune --max-size 1GB --max-age 30
      - uses: actions/cache/save@v4
        if: always() # a failed build's finished work is worth keeping
        with:
          path: ~/tilebuild-cache
          key: ${{ steps.cache.outputs.cache-primary-key }}
      - name: Gate
        run: tilebuild coverage --pretend ${{ matrix.arch }} --jobs 4 -- python sweep.py
      - uses: actions/upload-artifact@v4
        with:
          name: cache-${{ matrix.arch }}
          path: ~/tilebuild-cache
          retention-days: 1

  # The parts must come from one build. This one finds every variant in the merged caches.
  wheel:
    needs: compile
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install tilebuild and the compiler
        run: pip install "tilebuild[build] @ $TILEBUILD_URL"
      - uses: actions/download-artifact@v4
        with:
          pattern: cache-*
          merge-multiple: true
          path: ~/tilebuild-cache
      - name: Build
        run: |
          SOURCE_DATE_EPOCH=$(git log -1 --format=%ct) \
            pip wheel -v --no-deps --no-build-isolation -w dist .
      - name: Gate
        # With no `budget`, add --fail-on slow.
        run: tilebuild coverage --pretend all --points 100 --fail-on left-out -- python sweep.py
      - name: Split and verify
        run: |
          tilebuild split dist/*.whl
          tilebuild verify dist/*.whl
      - uses: actions/upload-artifact@v4
        with:
          name: wheels
          path: dist/*.whl

  # With no such runner, remove this job here and under `needs`. A fork's code does not run on it.
  compare:
    needs: wheel
    if: ${{ !github.event.pull_request.head.repo.fork }}
    runs-on: [self-hosted, linux, x64] # add the label of your H100 runner
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v4
        with:
          name: wheels
          path: dist
      - name: Install the wheel and the compiler
        run: pip install "tilebuild[build] @ $TILEBUILD_URL" dist/*_sm90-*.whl
      - name: Compare with the JIT
        run: tilebuild compare --package dist/*_sm90-*.whl -- python sweep.py

  # Each wheel is a project of its own on PyPI, and each must name this workflow as its publisher.
  publish:
    needs: [wheel, compare]
    if: startsWith(github.ref, 'refs/tags/v')
    runs-on: ubuntu-latest
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: wheels
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1
        with:
          attestations: true
