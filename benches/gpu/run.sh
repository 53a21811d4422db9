#!/usr/bin/env bash
# Runs from the unpacked bundle, with no network: the parity checks, then the benchmarks. It needs
# a `python3` with torch, numpy and psutil, and for CUDA the toolkit. Each stage has a time limit,
# and together they are under 8 minutes. Results go to the folder given, or to results/.
#
#   ./run.sh [--software] [FOLDER]
#
# --software tries the bundle on wgpu's software driver, with small sizes. Its timings mean nothing.
set -uo pipefail
devices=(cuda wgpu)
epoch=(--users 334730 --items 13047 --events 3700000)
backends=(--batch-size 128,1024)
peer=(--batch-sizes 128 1024 --together 6 --threads 8)
if [ "${1-}" = --software ]; then
  shift
  devices=(wgpu)
  epoch=(--users 256 --items 100 --events 1500)
  backends=(--model sasrec --users 256 --length 10)
  peer=(--torch-device cpu --datasets ml-1m --models sasrec --variants packed --epochs 1)
fi
mkdir -p "${1:-results}" && results=$(cd "${1:-results}" && pwd) && cd "$(dirname "$0")" || exit
export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$PWD/lib" PYTHONUNBUFFERED=1
failed=()

# stage NAME SECONDS COMMAND...
stage() {
  local name=$1 limit=$2 started=$SECONDS
  shift 2
  echo "== $name"
  timeout --kill-after=2 "$limit" "$@" 2>&1 | tee "$results/$name.txt"
  local status=$?
  echo "== $name: status $status after $((SECONDS - started)) s"
  [ $status = 0 ] || failed+=("$name")
  return $status
}

# A device whose results are wrong is not timed.
right=()
for device in "${devices[@]}"; do
  stage "parity-$device" 40 ./seqrec check --device "$device" && right+=("$device")
done
if [ ${#right[@]} -gt 0 ]; then
  stage epoch 35 ./seqrec bench --device "${right[0]}" --model tlstsrec "${epoch[@]}" --epoch --time 1s
  stage backends 55 ./seqrec bench "${right[@]/#/--device=}" "${backends[@]}" --time 0.3s
  stage pytorch $((470 - SECONDS)) python3 compare.py --program ./seqrec --data-dir data --device "${right[@]}" \
    --rounds 1 --seconds 0.5 "${peer[@]}"
fi
echo "Finished in $SECONDS s${failed[*]:+; failed: ${failed[*]}}"
[ ${#failed[@]} = 0 ]
