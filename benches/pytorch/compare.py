"""Times a training step of seqrec and of the PyTorch reference, in turn, and prints the ratios.

Both sides use batch 128, length 50, width 50 and seqrec's preset for dropout, L2 and negatives. SeTsRec runs without
pseudo items. A step includes building its batch. Run this on an idle machine.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

MODELS = ["sasrec", "setsrec", "tlstsrec"]
# seqrec's epochs and the reference's steps: some seconds of work for each.
DATASETS = {"beauty": (4, 100), "ml-1m": (3, 40)}
LAYOUTS = ["packed", "padded"]


@dataclass
class Timing:
    ms_per_step: float
    peak_mb: float


def measure(command: list[str]) -> Timing:
    """Runs a command that prints JSON with `ms_per_step`, and samples its resident memory."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        process, peak = psutil.Popen(command, stdout=output, stderr=errors), 0
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
        output.seek(0), errors.seek(0)
        if process.returncode:
            sys.exit(f"{' '.join(command)} failed:\n{errors.read()}")
        return Timing(json.load(output)["ms_per_step"], peak / 1e6)


def ask(command: list[str]) -> dict:
    """The JSON that a command prints. Its notes and errors go to the terminal."""
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if result.returncode:
        sys.exit(result.returncode)
    return json.loads(result.stdout)


def build() -> str:
    """Builds the program as `cargo install` would, and returns its path."""
    command = ["cargo", "build", "--release", "--locked", "--message-format=json-render-diagnostics"]
    messages = subprocess.run(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, text=True, check=True)
    return next(filter(None, (json.loads(line).get("executable") for line in messages.stdout.splitlines())))


def compare(program: str, dataset: str, model: str, options: argparse.Namespace) -> dict[str, Timing]:
    """The median of each side and layout."""
    epochs, steps = DATASETS[dataset]
    file = ask([program, "fetch", dataset, "--data-dir", options.data_dir, "--json"])["file"]
    preset = ask([program, "models", model, "--dataset", dataset, "--json"])
    settings = ["model.dim=50", "model.max_len=50", "train.batch_size=128", f"train.epochs={epochs}"]
    settings += ["model.pseudo_items=0"] if model == "setsrec" else []
    ours = [program, "train", dataset, "--model", model, "--data-dir", options.data_dir, "--no-test", "--json"]
    ours += [f"--threads={options.threads}", *(f"--set={setting}" for setting in settings)]
    peer = [sys.executable, str(Path(__file__).with_name("train.py")), file, f"--model={model}"]
    peer += [f"--dropout={preset['model']['dropout']}", f"--l2={preset['train']['l2']}"]
    peer += [f"--popularity={preset['train']['popularity']}", f"--threads={options.threads}", f"--time-steps={steps}"]

    timings = {side: [] for side in ["seqrec", *LAYOUTS]}
    for _ in range(options.rounds):
        with tempfile.TemporaryDirectory() as folder:
            timings["seqrec"].append(measure([*ours, "--out", folder]))
        for layout in LAYOUTS:
            timings[layout].append(measure([*peer, f"--layout={layout}"]))
    return {
        side: Timing(statistics.median(t.ms_per_step for t in runs), statistics.median(t.peak_mb for t in runs))
        for side, runs in timings.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", default=os.environ.get("SEQREC_DATA_DIR", "datasets"))
    parser.add_argument("--datasets", nargs="+", choices=DATASETS, default=list(DATASETS))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    options, program, ratios = parser.parse_args(), build(), []

    print("| Data | Model | seqrec ms | Packed ms | Padded ms | Ratio | seqrec MB | PyTorch MB |")
    print("|---|---|--:|--:|--:|--:|--:|--:|", flush=True)
    for dataset in options.datasets:
        for model in options.models:
            timings = compare(program, dataset, model, options)
            ours, peer = timings["seqrec"], min((timings[name] for name in LAYOUTS), key=lambda t: t.ms_per_step)
            ratios.append(peer.ms_per_step / ours.ms_per_step)
            times = " | ".join(f"{timing.ms_per_step:.1f}" for timing in timings.values())
            memory = f"{ours.peak_mb:.0f} | {peer.peak_mb:.0f}"
            print(f"| {dataset} | `{model}` | {times} | {ratios[-1]:.1f}x | {memory} |", flush=True)
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.1f}x, smallest {min(ratios):.1f}x")


if __name__ == "__main__":
    main()
