#!/usr/bin/env bash
# Build what a cluster needs shipped, into FOLDER (default: dist).
#
#     scripts/build_cluster_bundle.sh [--with-dependencies] [FOLDER]
#
# gbdtlr_spark.zip     This package, for `spark-submit --py-files`. A wheel given there imports on the driver only.
# dependencies.tar.gz  With --with-dependencies: its libraries, for nodes that lack them. Compiled code cannot ride in
#                      a zip. Build it on the nodes' operating system and Python version. It is built again only when
#                      the installed versions change.
#
# PYTHON names an interpreter that has gbdtlr-spark (default: python3). scripts/submit.sh builds and ships both files.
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
    # Arrays travel as pickles, so every node needs the versions that this interpreter has.
    "$python" -m pip list --disable-pip-version-check --format freeze --exclude gbdtlr-spark > "$scratch/versions.txt"
    { "$python" --version; sed -n '/^dependencies = /,/^]/p' "$root/pyproject.toml"; } > "$scratch/dependencies.txt"
    # dependencies.txt says what the archive was built from. It stands while every line of that still holds.
    if [[ ! -f $folder/dependencies.tar.gz || ! -f $folder/dependencies.txt ]] \
        || grep -qvxFf "$scratch/dependencies.txt" -f "$scratch/versions.txt" "$folder/dependencies.txt" \
        || grep -qvxFf "$folder/dependencies.txt" "$scratch/dependencies.txt"; then
        "$root/scripts/pip_without_spark.sh" install --quiet --disable-pip-version-check --no-compile \
            --target "$scratch/deps" --constraint "$scratch/versions.txt" >&2
        rm -rf "$scratch"/deps/{gbdtlr_spark*,bin,share} "$scratch"/deps/{numpy,scipy,pandas,pyarrow,numba,llvmlite}/{,*/}tests
        "$python" -m pip list --disable-pip-version-check --format freeze --path "$scratch/deps" >> "$scratch/dependencies.txt"
        # Nodes unpack it read-only, so every worker would compile it anew.
        "$python" -m compileall -qq -j 0 --invalidation-mode unchecked-hash "$scratch/deps" || true
        tar -cf - -C "$scratch/deps" . | gzip -1 > "$scratch/dependencies.tar.gz"
        mv "$scratch"/dependencies.{tar.gz,txt} "$folder/"
    fi
    echo "$folder/dependencies.tar.gz"
fi
