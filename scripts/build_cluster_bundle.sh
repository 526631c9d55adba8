#!/usr/bin/env bash
# Build what a cluster needs shipped, into FOLDER (default: dist).
#
#     scripts/build_cluster_bundle.sh [--with-dependencies] [FOLDER]
#
# gbdtlr_spark.zip     This package, for `spark-submit --py-files`. A wheel given there imports on the driver only.
# dependencies.tar.gz  With --with-dependencies: the executors' libraries, for nodes that lack them. Compiled code
#                      cannot ride in a zip, so ship it with
#                          --archives dist/dependencies.tar.gz#deps --conf spark.executorEnv.PYTHONPATH=deps
#                      It reaches executors only. Build it on the nodes' operating system and Python version.
#
# PYTHON names the driver's interpreter (default: python3). The archive gets the versions that it has installed.
set -euo pipefail

python=${PYTHON:-python3}
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
with_dependencies=false
folder=$root/dist
for argument in "$@"; do
    case $argument in
        --with-dependencies) with_dependencies=true ;;
        -h | --help) sed -n '2,/^set /s/^# \{0,1\}//p' "${BASH_SOURCE[0]}"; exit 0 ;;
        -*) echo "Unknown option $argument. See --help." >&2; exit 2 ;;
        *) folder=$argument ;;
    esac
done
mkdir -p "$folder"
folder=$(cd "$folder" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cp -R "$root/gbdtlr_spark" "$scratch/"
find "$scratch" -name __pycache__ -prune -exec rm -rf {} +
"$python" -m zipfile -c "$scratch/gbdtlr_spark.zip" "$scratch/gbdtlr_spark"
mv "$scratch/gbdtlr_spark.zip" "$folder/"
echo "$folder/gbdtlr_spark.zip"

if $with_dependencies; then
    # Arrays travel as pickles, so executors need the driver's own versions.
    "$python" - > "$scratch/requirements.txt" <<'PYTHON'
import sys
from importlib.metadata import distributions

installed = {each.name.lower(): each.version for each in distributions()}
needed = ["numpy", "scipy", "pyarrow", "pandas"]
if missing := [name for name in needed if name not in installed]:
    sys.exit(f"{sys.executable} lacks {', '.join(missing)}. Set PYTHON to the interpreter that has gbdtlr-spark.")
boosters = [name for name in ("xgboost-cpu", "xgboost") if name in installed]
for name in needed + (boosters + ["scikit-learn"] if boosters and "scikit-learn" in installed else []):
    print(f"{name}=={installed[name]}")
PYTHON
    "$python" -m pip install --quiet --disable-pip-version-check --target "$scratch/deps" -r "$scratch/requirements.txt"
    tar -czf "$scratch/dependencies.tar.gz" -C "$scratch/deps" .
    mv "$scratch/dependencies.tar.gz" "$folder/"
    echo "$folder/dependencies.tar.gz"
fi
