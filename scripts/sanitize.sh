#!/usr/bin/env bash
# Run the kernel's property tests, or a script, under GCC's sanitizers, in a copy of the tree.
#
#   scripts/sanitize.sh address,undefined [PYTEST ARGUMENT ...]
#   scripts/sanitize.sh address,undefined scripts/differential.py --wide
#   scripts/sanitize.sh thread
#
# The active environment needs the test extra, and: pip install nanobind cmake ninja
set -euo pipefail
cd "$(dirname "$0")/.."
kind=$1
shift
place=$PWD/build/sanitize-${kind%%,*}

cmake -S . -B "$place/cmake" -G Ninja -DCMAKE_BUILD_TYPE=Sanitize \
  -DPython_EXECUTABLE="$(command -v python)" -Dnanobind_DIR="$(python -m nanobind --cmake_dir)" \
  -DCMAKE_CXX_FLAGS="-O1 -g1 -D_GLIBCXX_ASSERTIONS -fsanitize=$kind -fno-sanitize-recover=all"
cmake --build "$place/cmake"
rm -rf "$place"/{planner,scripts,tests}
cp -rL planner scripts tests docs README.md pyproject.toml "$place"
cp "$place"/cmake/_kernel*.so "$place/planner"
cd "$place"

runtime=$([ "$kind" = thread ] && echo libtsan.so || echo libasan.so)
if [ $# = 0 ]; then
  set -- tests/{diagrams,compiler,mdp,inference} tests/pomdp/test_random_pomdps.py
fi
[[ $1 = scripts/* ]] || set -- -m pytest --capture=sys "$@"
# Python frees little at its exit. The thread sanitizer needs fixed addresses, and cannot follow HiGHS.
ASAN_OPTIONS=detect_leaks=0 TSAN_OPTIONS=halt_on_error=1:ignore_noninstrumented_modules=1 setarch -R \
  env PYTHONPATH="$place" LD_PRELOAD="$(c++ -print-file-name=$runtime) $(c++ -print-file-name=libstdc++.so)" \
  "$(python -c 'import sys; print(sys.executable)')" "$@"
