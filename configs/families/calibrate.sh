#!/usr/bin/env bash
# Makes a *-fitted.yaml file, starting from the constants that it holds now.
# Usage: configs/families/calibrate.sh FOLDER_OF_MEASUREMENTS a2|a3|950 [OPTION]...
set -euo pipefail
data="$1" family="$2" here="$(dirname "$0")"
shift 2
examples=("$data"/reference/hardware/{add_fp16_8192x8192,dma_all_cores}.csv)
by_shape=("$data"/silicon/by-shape/*.csv)
# Every fifth row of the sweeps is enough, and leaves the others to check the fit with.
sample="$(mktemp -d)"
trap 'rm -r "$sample"' EXIT
awk 'NR == 1 || NR % 5 == 2' "$data/silicon/a3-sweeps.csv" > "$sample/a3-sweeps.csv"
grep -E '^(set|a3-sweep),' "$data/silicon/collectives.csv" > "$sample/collectives.csv"

case "$family" in
a2) inputs=(
    "$data/silicon/bench.csv"
    "$data/silicon/bench.csv=910b3"
    "$sample/a3-sweeps.csv=a3"
    "${by_shape[@]/%/=a3}"
    "$data/profiles/alexnet-train-910b2.csv"
    "$data/profiles/qwen3-train-last-stage-910b4.csv=910b4"
    "$data/profiles/longcat-decode-a3.csv.gz=a3"
    "${examples[@]/%/=910b1}"
    # The copies show these alone. Library rows would move them to make up for other errors.
    --hold transfers.burst_overhead --hold transfers.burst_cycles
) ;;
a3) inputs=("$sample/collectives.csv") ;;
950) inputs=("$data/silicon/bench.csv" "${examples[@]}") ;;
esac
npusim calibrate "${inputs[@]}" --product "$family" \
    --extends "$family.yaml" -o "$here/$family-fitted.yaml" "$@"
