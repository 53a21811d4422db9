"""Times a training step of seqrec and of the PyTorch reference, in turn, and prints the ratios.

Both sides use length 50, width 50, 32-bit floats, and seqrec's preset for dropout, L2 and negatives. SeTsRec runs
without pseudo items. Warming up and compiling are not timed. Building batches is, except for PyTorch on a GPU. The
ratio is against the fastest of PyTorch's variants. Run this on an idle machine.
"""

import argparse
import contextlib
import csv
import importlib.metadata
import itertools
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

MODELS = ["sasrec", "setsrec", "tlstsrec"]
# seqrec's timed epochs at batch 128: a second or more of work.
DATASETS = {"ml-1m": 3, "beauty": 5}
VARIANTS = {
    "packed": ["--layout=packed"],
    "padded": ["--layout=padded"],
    "packed-compiled": ["--layout=packed", "--compile"],
    "padded-compiled": ["--layout=padded", "--compile"],
}


@dataclass
class Timing:
    ms_per_step: float
    megabytes: float
    is_software: bool = False


@dataclass
class Case:
    dataset: str
    model: str
    batch: int


class Peer:
    """A PyTorch process that warms up once, and then waits to be timed."""

    def __init__(self, command: list[str], warm_up_limit: float) -> None:
        self.process = psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.deadline = threading.Timer(warm_up_limit, self.process.kill)
        self.deadline.daemon = True
        self.first_line = ""
        self.reader = threading.Thread(target=self.wait_for_warm_up, daemon=True)
        self.deadline.start()
        self.reader.start()

    def wait_for_warm_up(self) -> None:
        self.first_line = self.process.stdout.readline()
        self.deadline.cancel()

    def is_ready(self) -> bool:
        self.reader.join()
        return self.first_line.strip() == "ready"

    def time(self, seconds: float) -> Timing:
        print(seconds, file=self.process.stdin, flush=True)
        return Timing(float(self.process.stdout.readline()), self.process.memory_info().rss / 1e6)


def ask(command: list[str]) -> dict:
    """The JSON that a command prints."""
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    return json.loads(result.stdout)


def build(devices: list[str]) -> str:
    """Builds the program as `cargo install` would, with the devices' backends, and returns its path."""
    features = ",".join({device.split(":")[0] for device in devices})
    command = ["cargo", "build", "--release", "--locked", f"--features={features}"]
    command += ["--message-format=json-render-diagnostics"]
    messages = subprocess.run(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, text=True, check=True)
    return next(filter(None, (json.loads(line).get("executable") for line in messages.stdout.splitlines())))


def time_seqrec(case: Case, device: str, options: argparse.Namespace) -> Timing:
    """Runs `seqrec train`, and samples its resident memory. Its first epoch is the warm-up."""
    epochs = 1 + (options.epochs or math.ceil(DATASETS[case.dataset] * case.batch / 128))
    settings = ["model.dim=50", "model.max_len=50", f"train.batch_size={case.batch}", f"train.epochs={epochs}"]
    settings += [f"train.validate_every={epochs}"] + (["model.pseudo_items=0"] if case.model == "setsrec" else [])
    command = [options.program, "train", case.dataset, f"--model={case.model}", f"--data-dir={options.data_dir}"]
    command += [f"--device={device}", f"--threads={options.threads}", "--no-test"]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        command += [f"--out={folder}", *(f"--set={setting}" for setting in settings)]
        process, peak = psutil.Popen(command, stdout=log, stderr=log), 0
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
        if process.returncode:
            log.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{log.read()}")
        report = json.loads(Path(folder, "metrics.json").read_text())
        history = list(csv.DictReader(Path(folder, "history.csv").read_text().splitlines()))
    seconds = statistics.mean(float(epoch["seconds"]) for epoch in history[1:])
    steps = math.ceil(report["data"]["users"] / case.batch)
    return Timing(1e3 * seconds / steps, peak / 1e6, report["hardware"][0]["is_software"])


def start_peers(case: Case, options: argparse.Namespace) -> dict[str, Peer]:
    file = ask([options.program, "fetch", case.dataset, f"--data-dir={options.data_dir}", "--json"])["file"]
    preset = ask([options.program, "models", case.model, f"--dataset={case.dataset}", "--json"])
    command = [sys.executable, str(Path(__file__).with_name("train.py")), file, f"--model={case.model}", "--timer"]
    command += [f"--dropout={preset['model']['dropout']}", f"--l2={preset['train']['l2']}", f"--batch={case.batch}"]
    command += [f"--popularity={preset['train']['popularity']}", f"--threads={options.threads}"]
    command += [f"--device={options.torch_device}"]
    return {name: Peer(command + VARIANTS[name], options.warm_up_limit) for name in options.variants}


def compare(case: Case, peers: dict[str, Peer], options: argparse.Namespace) -> list[float]:
    """Prints a row for each of seqrec's devices, and returns the ratios. A software adapter has none."""
    runs = {side: [] for side in [*options.device, *peers]}
    for _ in range(options.rounds):
        for device in options.device:
            runs[device].append(time_seqrec(case, device, options))
        for name, peer in peers.items():
            runs[name].append(peer.time(options.seconds))
    median = {side: sorted(times, key=lambda t: t.ms_per_step)[len(times) // 2] for side, times in runs.items()}
    best = min((median[name] for name in peers), key=lambda timing: timing.ms_per_step)
    theirs = [f"{median[name].ms_per_step:.1f}" if name in peers else "failed" for name in options.variants]
    ratios = []
    for device in options.device:
        ours, verdict = median[device], "software"
        if not ours.is_software:
            ratios.append(best.ms_per_step / ours.ms_per_step)
            # The variant that failed might have been the fastest.
            verdict = ("" if len(peers) == len(options.variants) else "at most ") + f"{ratios[-1]:.1f}x"
        cells = [case.dataset, f"`{case.model}`", case.batch, device, f"{ours.ms_per_step:.2f}", *theirs, verdict]
        print("|", " | ".join(map(str, cells)), f"| {ours.megabytes:.0f} | {best.megabytes:.0f} |", flush=True)
    return ratios


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", default=os.environ.get("SEQREC_DATA_DIR", "datasets"))
    parser.add_argument("--datasets", nargs="+", choices=DATASETS, default=list(DATASETS))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--batch-sizes", nargs="+", type=int, default=[128])
    parser.add_argument("--device", nargs="+", default=["cpu"], help="seqrec's names for one piece of hardware")
    parser.add_argument("--torch-device", help="PyTorch's name for it; needed only if wgpu is not on CUDA or a Mac")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2, help="how long PyTorch is timed in each round")
    parser.add_argument("--epochs", type=int, help="how many epochs of seqrec are timed in each round")
    parser.add_argument("--together", type=int, default=1, help="cases whose PyTorch processes warm up at once")
    parser.add_argument("--warm-up-limit", type=float, default=1800, help="seconds; a slower variant counts as failed")
    parser.add_argument("--program", help="a seqrec that is already built")
    options = parser.parse_args()
    if len({device == "cpu" for device in options.device}) > 1:
        parser.error("PyTorch runs on one device, so time the CPU and a GPU separately")
    usual_gpu = "mps" if sys.platform == "darwin" else "cuda"
    options.torch_device = options.torch_device or next((d for d in options.device if "wgpu" not in d), usual_gpu)
    options.program = options.program or build(options.device)
    return options


def main() -> None:
    options, ratios = parse_options(), []
    cases = [Case(*case) for case in itertools.product(options.datasets, options.models, options.batch_sizes)]
    print(f"PyTorch {importlib.metadata.version('torch')} on {options.torch_device}; milliseconds per step\n")
    columns = ["seqrec", *options.variants, "Ratio", "seqrec MB", "PyTorch MB"]
    print(f"| Data | Model | Batch | Device | {' | '.join(columns)} |\n|---|---|--:|---|{'--:|' * len(columns)}")
    for first in range(0, len(cases), options.together):
        started = [(case, start_peers(case, options)) for case in cases[first : first + options.together]]
        # Nothing is timed until all have warmed up.
        ready = [(case, {name: peer for name, peer in peers.items() if peer.is_ready()}) for case, peers in started]
        for case, peers in ready:
            if not peers:
                sys.exit(f"PyTorch could not run {case}")
            ratios += compare(case, peers, options)
        for peer in (peer for _, peers in started for peer in peers.values()):
            peer.process.communicate()
    if ratios:
        print(f"\nGeometric mean {statistics.geometric_mean(ratios):.1f}x, smallest {min(ratios):.1f}x")


if __name__ == "__main__":
    main()
