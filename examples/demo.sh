#!/usr/bin/env bash
# Builds tilebuild and the sample wheel, and installs that where there is no compiler.
set -euo pipefail
cd "$(dirname "$0")/.."
out=$PWD/build/demo
step() { printf '\n== %s\n' "$*"; }

gpus=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | paste -sd,) || gpus=
# Half of the archs in the sample's tile.toml, to halve the wait, and this machine's own.
export TILEBUILD_ARCHS=${TILEBUILD_ARCHS:-sm_80,sm_90,sm_100,$gpus}

rm -rf "$out"
"${PYTHON:-python3}" -m venv "$out/author"
"${PYTHON:-python3}" -m venv "$out/user"

step "Building tilebuild"
"$out/author/bin/pip" install -q build 'pip>=25.1'  # an older pip drops the constraint below
PYTHONWARNINGS=ignore "$out/author/bin/pip" wheel -q --no-deps -w "$out/wheels" .
tilebuild_wheel=$(echo "$out"/wheels/tilebuild-*.whl)

step "Building the sample wheel in an isolated environment, which downloads the compiler"
# The constraint pins the name tilebuild to the wheel above, whatever an index may offer.
"$out/author/bin/python" -c 'import pathlib, sys; print("tilebuild @", pathlib.Path(sys.argv[1]).as_uri())' \
  "$tilebuild_wheel" >"$out/constraints.txt"
(cd "$out" && PIP_CONSTRAINT=$out/constraints.txt author/bin/python -m build --outdir wheels ../../sample_pkg 2>&1) |
  tee "$out/build.log" | { grep --line-buffered -E '^(tilebuild:|Successfully|ERROR)' || true; } ||
  { echo "The build failed; see $out/build.log"; exit 1; }
sample_wheel=$(echo "$out"/wheels/sample_pkg-*.whl)

step "Installing it in a clean environment"
"$out/user/bin/pip" install -q "$tilebuild_wheel" "$sample_wheel"
"$out/user/bin/pip" list --format=freeze --exclude pip --exclude setuptools

step "What is inside"
"$out/user/bin/tilebuild" inspect "$sample_wheel"
"$out/user/bin/tilebuild" verify "$sample_wheel"

if [ -z "$gpus" ]; then
  step "This machine has no GPU, so examples/combine.py was not run. The wheels are in build/demo/wheels."
  exit
fi
step "Running examples/combine.py"
"$out/user/bin/pip" install -q 'cupy-cuda13x[ctk]'
"$out/user/bin/python" examples/combine.py
