#!/usr/bin/env bash
# Uses the last commit as an outsider would: installed from a git URL and from packaged crates, and
# as the library of a new crate. It builds three times, so CI checks only the dependency tree.
set -euo pipefail
checkout="$(cd "$(dirname "$0")/.." && pwd)"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$work/target}"
cd "$work"

try_program() {
  "$1/bin/seqrec" train demo --out "$1/demo"
  "$1/bin/seqrec" train ml-1m --set data.file=ratings.dat --set train.epochs=2 --out "$1/preset"
  grep -q 'name = "setsrec"' "$1/preset/config.toml"
}
for n in $(seq 0 999); do echo "$((n / 10))::$((n * 7 % 30))::5::$((1000000000 + n))"; done > ratings.dat

cargo install --quiet --locked --git "file://$checkout" --root from-git
try_program from-git

git clone --quiet "$checkout" clone
(cd clone && cargo package --quiet --workspace --no-verify --target-dir "$work/packed")
mkdir crates
for crate in packed/package/*.crate; do tar -xzf "$crate" -C crates; done
rm -rf clone
# The unpacked crates stand in for a registry that has them.
patches=()
for folder in crates/*; do
  name="$(basename "${folder%-*}")"
  [ "$name" = seqrec-cli ] || patches+=(--config "patch.crates-io.$name.path='$work/$folder'")
done
(cd crates/seqrec-cli-* && cargo build --quiet --release "${patches[@]}")
install -D "$CARGO_TARGET_DIR/release/seqrec" from-crates/bin/seqrec
try_program from-crates

cargo new --quiet --vcs none service
cp "$checkout/examples/service.rs" service/src/main.rs
cp "$checkout/Cargo.lock" service/
echo 'seqrec = { version = "0.1", default-features = false, features = ["cpu"] }' >> service/Cargo.toml
from-git/bin/seqrec train "$checkout/examples/shop/export.csv" --user-col Shopper --keep Action=view,purchase --out runs/shop
service=(--quiet --manifest-path service/Cargo.toml "${patches[@]}")
echo 0111@2024-06-01 0121@2024-06-02T09:30 | cargo run --release "${service[@]}" | grep 0131
cargo tree --prefix none "${service[@]}" > tree
if grep -E '^(polars|clap|ureq|reqwest|hyper)' tree; then exit 1; fi
echo "All three work."
