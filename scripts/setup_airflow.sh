#!/usr/bin/env bash
# Install Airflow and its Spark provider into a virtual environment of their own.
#
#     scripts/setup_airflow.sh [FOLDER]      (default: .venv-airflow; PYTHON picks the interpreter)
#
# It must not be gbdtlr's environment: the provider installs pyspark-client, which overwrites pyspark's files.
set -euo pipefail

venv=${1:-.venv-airflow}
packages=(apache-airflow==3.3.2 apache-airflow-providers-apache-spark==6.3.4)

if [[ -e $venv/bin/gbdtlr ]]; then
    echo "$venv is gbdtlr's own environment. Give Airflow a folder of its own." >&2
    exit 2
fi
[[ -x $venv/bin/pip ]] || "${PYTHON:-python3}" -m venv "$venv"
"$venv/bin/pip" install --quiet --disable-pip-version-check "${packages[@]}"
echo "Airflow is ready: $venv/bin/airflow"
