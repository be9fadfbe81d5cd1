#!/usr/bin/env bash
# Install the last commit into new environments, and run the main job outside the checkout.
#
#   scripts/check_install.sh [wheel] [git]
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
commit=$(git -C "$checkout" rev-parse HEAD)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset PYTHONPATH

install_wheel() {
  git clone --quiet "$checkout" clone
  git -C clone checkout --quiet "$commit"
  venv/bin/pip wheel --quiet --no-deps --wheel-dir dist ./clone
  rm -rf clone
  venv/bin/pip install --quiet dist/planner-*.whl
}

install_git() {
  venv/bin/pip install --quiet "git+file://$checkout@$commit"
}

# Between them, these need the kernel and each kind of data file in the package.
run_the_main_job() {
  venv/bin/planner solve sysadmin --horizon 10 --approx 0.05
  venv/bin/planner query sysadmin.solution up=true
  venv/bin/planner solve machine --horizon 10
  venv/bin/planner report machine.solution
  venv/bin/planner bench
  venv/bin/python -c 'import planner; print(planner.solve(planner.load("inventory"), horizon=2))'
}

for way in ${*:-wheel git}; do
  mkdir "$work/$way"
  cd "$work/$way"
  python3 -m venv venv
  "install_$way"
  run_the_main_job
  echo "The install from $way works."
done
