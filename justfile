# Shortcuts. Each is one cargo or Python command, so `just` itself is optional.

# Arguments reach `sh` whole, spaces and all. PowerShell appends them to the command instead, so
# there they are spelt out, and each line ends in a comment that swallows the appended ones.
set positional-arguments
set windows-shell := ["powershell.exe", "-NoLogo", "-Command"]

export SEQREC_DATA_DIR := env("SEQREC_DATA_DIR", justfile_directory() / "datasets")

on_windows := if os_family() == "windows" { "yes" } else { "no" }
venv := "benches/pytorch/.venv"
system_python := if on_windows == "yes" { "python" } else { "python3" }
venv_python := venv / if on_windows == "yes" { "Scripts/python.exe" } else { "bin/python" }

# A Python with benches/pytorch/requirements.txt installed. By default, `just bench` makes one.
python := env("SEQREC_PYTHON", venv_python)

# A backend that is named as a device is built in.
device := " --device " + env("SEQREC_DEVICE", "auto")
names := '(?i)--device[= ](\S*,)?'

# List the recipes
default:
    @just --list #

# Train a model: `just train steam`, `just train beauty --model sasrec --device cuda`
train *args:
    cargo run --release --locked --features "cpu{{ if args + device =~ names + 'wgpu' { ',wgpu' } else { '' } }}{{ if args + device =~ names + 'cuda' { ',cuda' } else { '' } }}{{ if args + device =~ names + 'remote' { ',remote' } else { '' } }}" -- train {{ if on_windows == "yes" { args } else { '"$@"' } }} #

# Rerun a paper's study: `just reproduce tlstsrec`, `just reproduce setsrec --quick`
reproduce +args:
    cargo run --release --locked --features "cpu{{ if args + device =~ names + 'wgpu' { ',wgpu' } else { '' } }}{{ if args + device =~ names + 'cuda' { ',cuda' } else { '' } }}{{ if args + device =~ names + 'remote' { ',remote' } else { '' } }}" -- study {{ if on_windows == "yes" { args } else { '"$@"' } }} #

# Download a dataset: `just fetch ml-1m`
fetch *args:
    cargo run --release --locked -- fetch {{ if on_windows == "yes" { args } else { '"$@"' } }} #

# Run the tests
test *args:
    cargo test --release --workspace --locked {{ args }} #

# Check formatting and lints
lint:
    cargo fmt --all --check #
    cargo clippy --release --workspace --all-targets --locked -- -D warnings #

# Time everything against PyTorch: `just bench`, `just bench --parts steps`, `just bench --device cuda`
bench *args:
    {{ if python == venv_python { system_python + " -m venv " + venv } else { "" } }} #
    {{ if python == venv_python { python + " -m pip install --quiet -r benches/pytorch/requirements.txt" } else { "" } }} #
    {{ python }} benches/pytorch/compare.py {{ if on_windows == "yes" { args } else { '"$@"' } }} #

# Pack the program, its checks and its benchmarks for a Linux machine with a GPU
[linux]
bundle:
    benches/gpu/bundle.sh

# Fuzz model_file, steam_lines, tables or times. Needs cargo-fuzz
[unix]
fuzz target seconds="600":
    mkdir -p .fuzz/corpus/{{ target }}
    cp Cargo.lock .fuzz/
    cargo fuzz run --target-dir "${CARGO_TARGET_DIR:-.fuzz/target}/fuzz" --fuzz-dir .fuzz --sanitizer none {{ target }} .fuzz/corpus/{{ target }} {{ if target == "model_file" { "tests/stored" } else { ".fuzz/seeds" / target } }} -- -max_total_time={{ seconds }} -timeout=20 -rss_limit_mb=1024

# Install from a git URL and from packaged crates, and use the library from a new crate
[unix]
check-install:
    tests/install.sh
