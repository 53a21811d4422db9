#!/usr/bin/env bash
# Packs all that a Linux machine with a GPU, PyTorch and no network needs for `run.sh`, into
# gpu-bundle/seqrec-gpu.tar.xz. The data is ML-1M and Beauty, from SEQREC_DATA_DIR.
set -euo pipefail
cd "$(dirname "$0")/../.."
data="${SEQREC_DATA_DIR:-datasets}"
export CARGO_TARGET_DIR="${SEQREC_BUNDLE_TARGET:-${XDG_CACHE_HOME:-$HOME/.cache}/seqrec-target-bundle}"
stage="$CARGO_TARGET_DIR/stage/seqrec-gpu"
rm -rf "$stage"
mkdir -p "$stage/data/beauty" "$stage/data/ml-1m" "$stage/lib" gpu-bundle

# CubeCL's default CUDA compiler is LLVM, which its build downloads and which would not fit the
# bundle. So NVRTC compiles the kernels, DOCS_RS skips the download, and each function that LLVM
# would supply becomes one that aborts.
export DOCS_RS=1 CUDARC_CUDA_VERSION="${CUDARC_CUDA_VERSION:-13000}"
features=wgpu,cuda-cpp
sources=$(cargo metadata --locked --format-version 1 --features $features |
  grep -oE '"manifest_path":"[^"]*/(llvm-sys|pliron-llvm|cubecl-llvm)-[0-9][^/"]*' | cut -d'"' -f4)
stubs="$CARGO_TARGET_DIR/no-llvm"
{
  echo '#include <stdlib.h>'
  while read -r crate; do
    grep -rhoP 'fn \KLLVM\w+' "$crate/src" || true
    grep -rhoP --include='*.cpp' '\bcubecl_\w+(?=\()' "$crate/src" || true
  done <<<"$sources" | sort -u | awk '{ print "void " $1 "(void) { abort(); }" }'
} >"$stubs.c"
cc -c -fPIC -fvisibility=hidden -o "$stubs.o" "$stubs.c"
cargo rustc --release --locked --bin seqrec --features $features -- -C link-arg="$stubs.o" -C strip=symbols
seqrec="$CARGO_TARGET_DIR/release/seqrec"

file_of() { "$seqrec" fetch "$1" --data-dir "$data" --json | sed -E 's/.*"file":"([^"]*)".*/\1/'; }
for dataset in beauty ml-1m; do
  cp "$(file_of $dataset)" "$stage/data/$dataset/"
done
# The review texts would not fit, and neither side reads them.
reviews=$(echo "$stage"/data/beauty/*)
gzip -cdf "$reviews" |
  sed -E 's/.*("reviewerID": "[^"]*").*("asin": "[^"]*").*("unixReviewTime": [0-9]+).*/{\1, \2, \3}/' >"$stage/slim"
rm -f "$reviews"
mv "$stage/slim" "$stage/data/beauty/reviews_Beauty_5.json"
counts() { "$seqrec" inspect beauty --data-dir "$1" --json; }
[ "$(counts "$data")" = "$(counts "$stage/data")" ] || { echo "Beauty changed when it was cut down" >&2; exit 1; }

# Servers often have NVIDIA's Vulkan driver, but not the loaders that it needs.
PATH="$PATH:/sbin" ldconfig -p | awk '$1 ~ /^lib(vulkan|EGL|GL|GLX|GLESv2|GLdispatch|OpenGL)\.so\.[0-9]$/ { print $NF }' |
  xargs -r cp -L -t "$stage/lib"
cp "$seqrec" benches/gpu/run.sh benches/pytorch/*.py "$stage/"
tar -C "$stage/.." -cJf gpu-bundle/seqrec-gpu.tar.xz seqrec-gpu
ls -l gpu-bundle/seqrec-gpu.tar.xz
