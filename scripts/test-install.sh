#!/usr/bin/env bash
# Installs calibrate from the last commit and from its packaged crates, and runs each outside the checkout.
set -euo pipefail
cd "$(dirname "$0")/.."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# In the checkout's own folder, cargo would take old builds of the same crates for current.
export CARGO_TARGET_DIR=$work/target

cargo install --quiet --locked --git "file://$PWD" --root "$work/git" calibrate

cargo package --quiet --no-verify --allow-dirty -p cost-models -p bench-harness -p calibrate
patches=()
for crate in cost-models bench-harness calibrate; do
  mkdir "$work/$crate"
  tar -xzf "$CARGO_TARGET_DIR/package/$crate"-*.crate -C "$work/$crate" --strip-components 1
  [ $crate = calibrate ] || patches+=(--config "patch.crates-io.$crate.path='$work/$crate'")
done
cargo install --quiet --path "$work/calibrate" --root "$work/package" "${patches[@]}"

for source in git package; do
  cd "$work/$source"
  env -u SPARK_HOME -u SPARK_CONF_DIR -u HADOOP_CONF_DIR bin/calibrate init >cluster.toml
  bin/calibrate --profile cluster.toml --budget 1s | tail -n 1
done
echo "install: 2 passed, 0 failed"
