# For a kernel library: records, builds, caches and gates its wheels on runners with no GPU.
# Copy it to .github/workflows/, and put tilebuild's git URL below. It expects a sweep.py.
# It reads no `vars` and no secrets, since a pull request from a fork gets neither.
name: kernel wheel

on:
  push:
  pull_request:

permissions:
  contents: read

env:
  TILEBUILD_URL: git+https://example.com/tilebuild.git@v0.4.0

jobs:
  wheel:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        host: [x86_64, aarch64] # both are built on x86-64
    env:
      TILEBUILD_HOST: ${{ matrix.host }}
      TILEBUILD_CACHE_DIR: ~/tilebuild-cache
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install tilebuild and the compiler
        # Add whatever else build-system.requires and the sweep need. A CPU torch will do.
        run: pip install "tilebuild[build] @ $TILEBUILD_URL"
      - name: Record
        run: tilebuild record --pretend A100 --pretend H100 -- python sweep.py

      # Entries are found by their content, so the newest cache is always safe to start from.
      - uses: actions/cache/restore@v4
        id: cache
        with:
          path: ~/tilebuild-cache
          key: tilebuild-${{ matrix.host }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: tilebuild-${{ matrix.host }}-
      - name: Build
        run: |
          SOURCE_DATE_EPOCH=$(git log -1 --format=%ct) \
            pip wheel -v --no-deps --no-build-isolation -w dist .
      - name: Prune the cache
        if: always()
        run: tilebuild cache prune --max-size 2GB --max-age 30
      - uses: actions/cache/save@v4
        if: always() # a failed build's finished work is worth keeping
        with:
          path: ~/tilebuild-cache
          key: ${{ steps.cache.outputs.cache-primary-key }}

      - name: Verify
        run: |
          tilebuild inspect dist/*.whl
          tilebuild verify dist/*.whl
      - name: Gate
        if: matrix.host == 'x86_64' # the runtime opens only a bundle for its own CPU
        run: tilebuild coverage --pretend A100 --pretend H100 --fail-on slow -- python sweep.py
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.host }}
          path: dist/*.whl

  # Remove this job if you have no runner with a GPU. A fork's code does not get to run on it.
  compare:
    needs: wheel
    if: ${{ !github.event.pull_request.head.repo.fork }}
    runs-on: [self-hosted, linux, x64] # add the label of your A100 or H100 runner
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v4
        with:
          name: wheel-x86_64
          path: dist
      - name: Install the wheel and the compiler
        run: pip install "tilebuild[build] @ $TILEBUILD_URL" dist/*.whl
      - name: Compare with the JIT
        run: tilebuild compare --package dist/*.whl -- python sweep.py
