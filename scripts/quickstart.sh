#!/usr/bin/env bash
# Sets up .venv, and trains on real flights. Further arguments go to `gbdtlr train`.
set -euo pipefail
source "$(dirname "$0")/environment.sh"
ensure ""
gbdtlr train --input examples/flights.parquet --label late --output out/flights --overwrite "$@"
