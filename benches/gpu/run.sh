#!/usr/bin/env bash
# Runs from the unpacked bundle, with no network: the parity checks, then the benchmarks. It needs
# a `python3` with torch, numpy and psutil, and for CUDA the toolkit. Each stage has a time limit,
# and together they are under 10 minutes. Results go to the folder given, or to results/.
#
#   ./run.sh [--software] [FOLDER]
#
# --software tries the bundle on wgpu's software driver, with small sizes. Its timings mean nothing.
set -uo pipefail
devices=(cuda wgpu)
epoch=(--users 334730 --items 13047 --events 3700000)
backends=(--batch-size 128,1024 --users 4096)
peer=(--batch-sizes 128 1024 --together 6 --threads 8 --warm-up-limit 130)
if [ "${1-}" = --software ]; then
  shift
  devices=(wgpu)
  epoch=(--users 256 --items 100 --events 1500)
  backends=(--model sasrec --users 256 --length 10)
  peer=(--torch-device cpu --datasets ml-1m --models sasrec --variants packed --epochs 1 --parts steps)
fi
mkdir -p "${1:-results}" && results=$(cd "${1:-results}" && pwd) && cd "$(dirname "$0")" || exit
# PyTorch brings its own CUDA libraries, so only seqrec may see the toolkit's and the loaders.
cat >seqrec.sh <<EOF
#!/bin/sh
LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${CUDA_PATH:-/usr/local/cuda}/lib64:$PWD/lib" exec "$PWD/seqrec" "\$@"
EOF
chmod +x seqrec.sh
# In a container, NVIDIA's driver is often mounted where the loaders do not look.
mounted=/usr/local/nvidia/share
if [ -z "${VK_DRIVER_FILES-}${VK_ICD_FILENAMES-}" ] && [ -f $mounted/vulkan/icd.d/nvidia_icd.json ]; then
  export VK_DRIVER_FILES=$mounted/vulkan/icd.d/nvidia_icd.json
  export __EGL_VENDOR_LIBRARY_FILENAMES=$mounted/glvnd/egl_vendor.d/10_nvidia.json
fi
# A dozen PyTorch processes compile at once.
export PYTHONUNBUFFERED=1 TORCHINDUCTOR_COMPILE_THREADS=2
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
  stage "parity-$device" 60 ./seqrec.sh check --device "$device" && right+=("$device")
done
if [ ${#right[@]} -gt 0 ]; then
  stage epoch 35 ./seqrec.sh bench --device "${right[0]}" --model tlstsrec "${epoch[@]}" --epoch --time 1s
  stage backends 55 ./seqrec.sh bench "${right[@]/#/--device=}" "${backends[@]}" --time 0.3s
  stage pytorch $((585 - SECONDS)) python3 compare.py --program ./seqrec.sh --data-dir data --device "${right[@]}" \
    --rounds 1 --seconds 0.5 "${peer[@]}"
fi
echo "Finished in $SECONDS s${failed[*]:+; failed: ${failed[*]}}"
[ ${#failed[@]} = 0 ]
