# For a kernel library: records, builds, caches and gates its wheels on runners with no GPU.
# Copy it to .github/workflows/, and set the repository variable TILEBUILD_URL to tilebuild's
# git URL, such as git+https://example.com/tilebuild.git@v0.3.0. It expects a sweep.py to
# record, and a traffic.py that makes other requests.
name: kernel wheel

on:
  push:
  pull_request:

permissions:
  contents: read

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
        env:
          TILEBUILD_URL: ${{ vars.TILEBUILD_URL }}
        # Add whatever else build-system.requires and the two scripts need. A CPU torch will do.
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
        run: tilebuild coverage --pretend A100 --pretend H100 --fail-on slow -- python traffic.py
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.host }}
          path: dist/*.whl
