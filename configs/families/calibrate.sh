#!/usr/bin/env bash
# Makes the two *-fitted.yaml files, starting from the constants that they hold now.
# Usage: configs/families/calibrate.sh FOLDER_OF_MEASUREMENTS a2|950 [OPTION]...
set -euo pipefail
data="$1" family="$2" here="$(dirname "$0")"
shift 2
examples=("$data"/reference/hardware/{add_fp16_8192x8192,dma_all_cores}.csv)
by_shape=("$data"/silicon/by-shape/*.csv)

case "$family" in
a2) files=(
    "$data/silicon/bench.csv=910b3"
    "$data/silicon/a3-sweeps.csv=a3"
    "${by_shape[@]/%/=a3}"
    "$data/profiles/alexnet-train-910b2.csv"
    "$data/profiles/qwen3-train-last-stage-910b4.csv=910b4"
    "$data/profiles/longcat-decode-a3.csv.gz=a3"
    "${examples[@]/%/=910b1}"
) ;;
950) files=("${examples[@]}") ;;
esac
npusim calibrate "$data/silicon/bench.csv" "${files[@]}" --product "$family" \
    --extends "$family.yaml" -o "$here/$family-fitted.yaml" "$@"
