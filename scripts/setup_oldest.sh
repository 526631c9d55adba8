#!/usr/bin/env bash
# Make an environment with the oldest versions that are supported, as the platforms ship them, and install this
# package beside them. Fails if that replaces any of them.
#
#     scripts/setup_oldest.sh [FOLDER]      (default: .venv-oldest; needs python3.10 on PATH, or in pyenv)
set -euo pipefail
cd "$(dirname "$0")/.."

venv=${1:-.venv-oldest}
shipped=("pyspark==3.5.*" numpy==1.26.4 pandas==1.5.3 pyarrow==15.0.2 click==8.1.7 scipy==1.13.1 pydantic==2.8.2
    jinja2==3.1.2 threadpoolctl==2.2.0 numba==0.59.1)
pip=("$venv/bin/pip" --disable-pip-version-check)

if [[ ! -x $venv/bin/pip ]]; then
    python=$(find "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.10*/bin -name python3.10 2> /dev/null | tail -n 1 || true)
    "${python:-python3.10}" -m venv "$venv"
fi
"${pip[@]}" install --quiet "${shipped[@]}"
before=$("${pip[@]}" freeze --exclude-editable)
"${pip[@]}" install --quiet --editable .
if replaced=$(grep -vxFf <("${pip[@]}" freeze) <<< "$before"); then
    echo "Installing the package replaced: $replaced" >&2
    exit 1
fi
# Only the tests need scikit-learn, which asks for a newer threadpoolctl.
"${pip[@]}" install --quiet --constraint <(grep -v threadpoolctl <<< "$before") --editable ".[test]"
