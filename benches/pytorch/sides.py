"""Running the two sides: seqrec's program and library, and the peer."""

import contextlib
import csv
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from argparse import Namespace
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil

MODELS = ["sasrec", "setsrec", "tlstsrec"]
COSINE_MODELS = ["tempo", "hstu"]
DATASETS = ["ml-1m", "beauty"]
VARIANTS = {
    "packed": ["--layout=packed"],
    "padded": ["--layout=padded"],
    "packed-compiled": ["--layout=packed", "--compile"],
    "padded-compiled": ["--layout=padded", "--compile"],
}
HERE = Path(__file__).parent
# So that glibc keeps freed tensors, and the peer does not pay for their page faults again.
KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(1 << 32), "MALLOC_MMAP_THRESHOLD_": str(1 << 30)}


@dataclass(frozen=True)
class Case:
    """A model with its preset's dropout, L2 and negatives. A generated log takes ML-1M's presets."""

    dataset: str | Path
    model: str
    batch: int = 128
    dim: int = 50
    length: int = 50

    def cells(self) -> list[object]:
        return [self.dataset, f"`{self.model}`"]

    def preset(self, options: Namespace) -> dict:
        dataset = self.dataset if self.dataset in DATASETS else "ml-1m"
        return ask([options.program, "models", self.model, f"--dataset={dataset}", "--json"])

    def ours(self, options: Namespace, folder: str | Path, *settings: str) -> list[str | Path]:
        """The command that trains it."""
        preset = self.preset(options)
        settings += (f"model.dim={self.dim}", f"model.max_len={self.length}", f"train.batch_size={self.batch}")
        settings += ("model.pseudo_items=0",) if self.model == "setsrec" else ()
        settings += ("train.all_windows=false", "train.averaging=0")
        if self.dataset not in DATASETS:
            settings += (f"model.dropout={preset['model']['dropout']}", "data.min_events=1", "eval.choose_by=sampled")
            settings += tuple(f"train.{key}={preset['train'][key]}" for key in ("l2", "popularity"))
            settings += ("train.seen_negatives=false",)
        command = [options.program, "train", self.dataset, f"--model={self.model}", f"--data-dir={options.data_dir}"]
        return [*command, f"--out={folder}", *(f"--set={setting}" for setting in settings)]

    def peers(self, options: Namespace, script: str = "timer.py") -> list[str | Path]:
        """The same for the peer."""
        fetch = [options.program, "fetch", self.dataset, f"--data-dir={options.data_dir}", "--json"]
        file, preset = ask(fetch)["file"] if self.dataset in DATASETS else self.dataset, self.preset(options)
        command = [sys.executable, HERE / script, file, f"--model={self.model}", f"--batch={self.batch}"]
        command += [f"--dim={self.dim}", f"--max-len={self.length}", f"--dropout={preset['model']['dropout']}"]
        command += [f"--l2={preset['train']['l2']}", f"--popularity={preset['train']['popularity']}"]
        if self.model in COSINE_MODELS:
            keys = [key for key in ("blocks", "heads", "block_dropout", "temperature") if key in preset["model"]]
            command += [f"--{key.replace('_', '-')}={preset['model'][key]}" for key in keys]
            command += ["--loss=softmax", f"--samples={preset['train']['negatives']}"]
        return [*command, f"--threads={options.threads}", f"--device={options.torch_device}"]


class Peer:
    """A PyTorch process that warms up once, and then waits to be timed."""

    def __init__(
        self, command: list[str | Path], options: Namespace, environment: dict[str, str] | None = None
    ) -> None:
        environment = os.environ | KEEP_MEMORY | (environment or {})
        self.process = psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment)
        self.deadline = threading.Timer(options.warm_up_limit, self.process.kill)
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

    def time(self, work: str, seconds: float) -> float:
        if not self.is_ready():
            sys.exit(f"PyTorch could not run {self.process.args}")
        print(work, seconds, file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline())

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()


def in_turn(sides: dict[str, Callable[[], float]], peers: Iterable[Peer], options: Namespace) -> dict[str, float]:
    """Each side's median over the rounds. Nothing is timed until all `peers` have warmed up, and then they end."""
    peers = list(peers)
    for peer in peers:
        peer.is_ready()
    rounds = [[side() for side in sides.values()] for _ in range(options.rounds)]
    for peer in peers:
        peer.close()
    return dict(zip(sides, map(statistics.median, zip(*rounds))))


class Latest:
    """A measurement with several figures, of which `in_turn` takes one at a time."""

    def __init__(self, measurement: partial) -> None:
        self.measurement, self.figures = measurement, {}

    def sides(self, *keys: object) -> dict[str, partial]:
        return {f"{id(self)} {key}": partial(self.figure, key, key == keys[0]) for key in keys}

    def figure(self, key: object, is_first: bool) -> float:
        self.figures = self.measurement() if is_first else self.figures
        return self.figures[key]


def ask(command: list[str | Path], environment: dict[str, str] | None = None) -> dict:
    """The JSON on a command's last lines."""
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | (environment or {}))
    if result.returncode:
        sys.exit(f"{command} failed:\n{result.stderr}")
    return json.loads(result.stdout[result.stdout.rfind("\n{") + 1 :])


def measure(command: list[str | Path], environment: dict[str, str] | None = None) -> tuple[float, float]:
    """The seconds and the peak megabytes of a process."""
    with tempfile.TemporaryFile("w+") as log:
        started, peak, ended = time.perf_counter(), 0, threading.Event()
        process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=log, env=os.environ | (environment or {}))

        def sample() -> None:
            nonlocal peak
            with contextlib.suppress(psutil.Error):
                while not ended.wait(min(0.02, (time.perf_counter() - started) / 10)):
                    peak = max(peak, process.memory_info().rss)

        threading.Thread(target=sample, daemon=True).start()
        process.communicate()
        seconds = time.perf_counter() - started
        ended.set()
        if process.returncode:
            log.seek(0)
            sys.exit(f"{command} failed:\n{log.read()}")
    return seconds, peak / 1e6


def build(*arguments: str) -> str:
    """Builds the program or a benchmark, as `cargo install` would, and returns its path."""
    command = ["cargo", "build", "--release", "--locked", "--message-format=json-render-diagnostics", *arguments]
    lines = subprocess.run(command, cwd=HERE.parents[1], stdout=subprocess.PIPE, text=True, check=True).stdout
    kind = "bench" if "--bench" in arguments else "bin"
    messages = map(json.loads, lines.splitlines())
    return next(each["executable"] for each in messages if each.get("executable") and kind in each["target"]["kind"])


def library(options: Namespace, *arguments: str | Path) -> dict:
    """Figures from benches/library."""
    options.library = options.library or build("--bench", "library")
    command = [options.library, *arguments, f"--data-dir={options.data_dir}"]
    return ask(command, {"RAYON_NUM_THREADS": str(options.threads)})


def trained(case: Case, options: Namespace) -> Path:
    """A model file after one epoch."""
    folder = Path(tempfile.mkdtemp(dir=options.scratch))
    measure([*case.ours(options, folder, "train.epochs=1"), "--no-test", "--device=cpu"])
    return folder / "model.seqrec"


def our_step(case: Case, options: Namespace, *arguments: str) -> tuple[float, dict]:
    """The milliseconds of a full batch in `seqrec train`, after an epoch of warming up, and its report."""
    is_small = case.dataset in DATASETS and case.dim * case.length < 4000
    epochs = 1 + (options.epochs or math.ceil(case.batch / 128 * (3 if case.model != "tlstsrec" and is_small else 1)))
    with tempfile.TemporaryDirectory() as folder:
        command = case.ours(options, folder, f"train.epochs={epochs}", f"train.validate_every={epochs}")
        defaults = {"--device": "cpu", "--threads": options.threads}
        command += [f"{key}={value}" for key, value in defaults.items() if key not in "".join(arguments)]
        report = ask([*command, *arguments, "--no-test", "--json"])
        history = list(csv.DictReader(Path(folder, "history.csv").read_text().splitlines()))
    seconds = statistics.mean(float(epoch["seconds"]) for epoch in history[1:])
    return 1e3 * seconds * case.batch / report["data"]["users"], report


def table(title: str, *columns: str) -> None:
    print(f"\n{title}\n\n| {' | '.join(columns)} |\n|{'--:|' * len(columns)}")


def row(*cells: object) -> None:
    """Prints fractions to about three figures."""
    shown = (f"{x:,.{(x < 100) + (x < 10) + (x < 1)}f}" if isinstance(x, float) else str(x) for x in cells)
    print("|", " | ".join(shown), "|", flush=True)


def ratio(value: float) -> str:
    return f"{value:.1f}x" if value >= 2 else f"{value:.2f}x"
