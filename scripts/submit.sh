#!/usr/bin/env bash
# Build what the nodes need, and submit a command with it. They need only Java, Spark and this version of Python.
#
#     scripts/submit.sh [SPARK-SUBMIT OPTIONS] -- COMMAND [ARGUMENTS]
#     scripts/submit.sh --master yarn --deploy-mode cluster -- train --input /logs --label clicked --output /model
#
# In cluster mode, a TOML file among the arguments travels too, and a failed job's cause is fetched from YARN.
# PYTHON       an interpreter here that has gbdtlr-spark (default: python3)
# NODE_PYTHON  the interpreter on the nodes (default: python3)
# BUNDLE       where the built files are kept (default: dist)
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
python=$("${PYTHON:-python3}" -c 'import sys; print(sys.executable)')
options=() files=() archives=() arguments=() mode=client
while [[ $# -gt 0 && $1 != -- ]]; do
    case "$1=${2:-}" in
        --files=* | --archives=* | --deploy-mode=* | --conf=spark.submit.deployMode=*)
            if [[ $1 == --*=* ]]; then name=${1%%=*} value=${1#*=}; else name=$1 value=$2; shift; fi
            case $name in
                --files) files+=("$value") ;;
                --archives) archives+=("$value") ;;
                *) mode=${value##*=} ;;
            esac ;;
        *) options+=("$1") ;;
    esac
    shift
done
if [[ $# -lt 2 || ! -f $root/jobs/$2.py ]]; then
    sed -n '2,/^set /s/^# \{0,1\}//p' "${BASH_SOURCE[0]}" >&2
    exit 2
fi
job=$root/jobs/$2.py
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
for argument in "${@:3}"; do
    if [[ $mode == cluster && $argument == *.toml && -f $argument ]]; then
        # Spark takes a name in --files for a list, a URI and a glob, so a copy travels under a plain one.
        name=gbdtlr-config-${#files[@]}.toml
        cp -- "$argument" "$scratch/$name"
        files+=("$scratch/$name")
        argument=$name
    fi
    arguments+=("$argument")
done

bundle=${BUNDLE:-$root/dist}
if [[ $bundle == *[,#*?[{]* ]]; then
    echo "Error: Spark would misread the path $bundle. Set BUNDLE to a folder without , # * ? [ or { in its path." >&2
    exit 2
fi
PYTHON=$python "$root/scripts/build_cluster_bundle.sh" --with-dependencies "$bundle" > /dev/null
archives+=("$bundle/gbdtlr_spark.zip#gbdtlr" "$bundle/dependencies.tar.gz#deps")
joined() { local IFS=,; echo "$*"; }
shipping=(--deploy-mode "$mode" --archives "$(joined "${archives[@]}")" --conf spark.executorEnv.PYTHONPATH=gbdtlr:deps)
shipping+=(--conf "spark.pyspark.python=${NODE_PYTHON:-python3}")
[[ ${#files[@]} == 0 ]] || shipping+=(--files "$(joined "${files[@]}")")
if [[ $mode == cluster ]]; then  # the driver's Python lives in its container, beside the JVM's heap
    shipping+=(--conf spark.yarn.appMasterEnv.PYTHONPATH=gbdtlr:deps --conf spark.driver.memoryOverhead=2g)
else
    shipping+=(--conf "spark.pyspark.driver.python=$python")
    export PYTHONPATH=$root${PYTHONPATH:+:$PYTHONPATH}  # the code that is shipped, whichever is installed
fi
# The user's options come last, so they win. The `+` keeps empty lists from failing in macOS's bash.
submit=(spark-submit "${shipping[@]}" ${options[@]+"${options[@]}"} "$job" ${arguments[@]+"${arguments[@]}"})
if [[ $mode != cluster ]]; then
    rmdir "$scratch"
    exec "${submit[@]}"
fi

log=$scratch/log
"${submit[@]}" 2>&1 | tee "$log" >&2 && exit 0
application=$(grep -Eom1 'application_[0-9]+_[0-9]+' "$log" | head -n 1) || exit 1
echo "The driver's output: yarn logs -applicationId $application -log_files stdout" >&2
command -v yarn > /dev/null || exit 1
for _ in 1 2 3 4 5; do  # YARN gathers the logs a moment after the job ends
    yarn logs -applicationId "$application" -log_files stdout 2> /dev/null | grep '^Error: ' | tail -n 1 >&2 && break
    sleep 2
done
exit 1
