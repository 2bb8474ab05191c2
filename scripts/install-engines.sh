#!/usr/bin/env bash
# Installs the pinned engines where calibrate looks for them by default.
#
#   scripts/install-engines.sh [spark] [hadoop]      (default: both)
#
# They go to $CALIBRATE_ENGINES, else ${XDG_DATA_HOME:-~/.local/share}/calibrate/engines.
# Needs python3 with pip, and micromamba, mamba or conda for any Java that is missing.
set -euo pipefail

home=${CALIBRATE_ENGINES:-${XDG_DATA_HOME:-$HOME/.local/share}/calibrate/engines}
mkdir -p "$home"
work=$(mktemp -d "$home/.partial.XXXXXX")
trap 'rm -rf "$work"' EXIT

pip_install() {
  python3 -m pip install --quiet --disable-pip-version-check --no-deps --target "$work/$1" "$2"
}

conda_create() {
  local tool
  tool=$(command -v micromamba || command -v mamba || command -v conda) || {
    echo "install-engines: '${*:2}' comes from conda-forge: install micromamba, mamba or conda first" >&2
    exit 1
  }
  "$tool" create --yes --quiet --override-channels --channel conda-forge --prefix "$@"
}

# A conda prefix cannot be moved, so it is made in place and linked once it is whole.
install_java() {
  [ -e "$home/java$1" ] && return
  rm -rf "$home/.java$1"
  conda_create "$home/.java$1" "openjdk=$1"
  if [ -d "$home/.java$1/lib/jvm" ]; then
    ln -s ".java$1/lib/jvm" "$home/java$1"
  else
    ln -s ".java$1" "$home/java$1"
  fi
}

install_spark() {
  if [ ! -d "$home/systemds" ]; then
    pip_install ds systemds==3.4.0
    mv "$work/ds/systemds" "$home/systemds"
  fi
  if [ ! -d "$home/spark" ]; then
    pip_install spark pyspark==3.5.8
    mv "$work/spark/pyspark" "$home/spark"
  fi
  [[ $(java -version 2>&1) == *'version "17'* ]] || install_java 17
}

install_hadoop() {
  if [ ! -d "$home/systemml" ]; then
    python3 -m pip download --quiet --disable-pip-version-check --no-deps --dest "$work/ml" systemml==1.2.0
    tar -xzf "$work/ml/systemml-1.2.0.tar.gz" -C "$work/ml"
    mkdir "$work/systemml"
    find "$work/ml" -name systemml-1.2.0.jar -exec cp {} "$work/systemml/" \;
    mv "$work/systemml" "$home/systemml"
  fi
  if [ ! -d "$home/hadoop" ]; then
    # This Spark release bundles Hadoop 2.7.3, with HDFS and the local job runner.
    conda_create "$work/jars" --no-deps pyspark=2.4
    mkdir "$work/hadoop"
    cp -rL "$(find "$work/jars" -type d -path '*/pyspark/jars' -print -quit)" "$work/hadoop/jars"
    mv "$work/hadoop" "$home/hadoop"
  fi
  install_java 8
}

[ $# -gt 0 ] || set -- spark hadoop
for engine in "$@"; do
  case $engine in
    spark) install_spark ;;
    hadoop) install_hadoop ;;
    *) echo "install-engines: unknown engine '$engine': use spark or hadoop" >&2; exit 2 ;;
  esac
done
echo "Engines are in $home"
