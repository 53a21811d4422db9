"""Training steps. Warming up and compiling are not timed. Building batches is timed for seqrec alone."""

import itertools
import statistics
import sys
from argparse import Namespace
from functools import partial

import numpy as np

from batches import read_histories
from sides import COSINE_MODELS, VARIANTS, Case, Latest, Peer, in_turn, library, our_step, ratio, row, table, trained

# (width, length). No kernel was tuned on these.
OTHER_SIZES = [(32, 20), (44, 100), (76, 35), (128, 64)]
AVX2 = {"ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2", "ONEDNN_MAX_CPU_ISA": "AVX2"}


def cases(options: Namespace, **size: int) -> list[Case]:
    every = itertools.product(options.datasets, options.models, options.batch_sizes)
    return [Case(*case, **size) for case in every]


def compare(case: Case, peers: dict[str, Peer], columns: list[str], options: Namespace) -> list[float]:
    """Prints a row for each of seqrec's devices, and returns the ratios. A software adapter has none."""
    ready, software = {name: peer for name, peer in peers.items() if peer.is_ready()}, {}
    if not ready:
        sys.exit(f"PyTorch could not run {case}")

    def ours(device: str) -> float:
        milliseconds, report = our_step(case, options, f"--device={device}")
        software[device] = report["hardware"][0]["is_software"]
        return milliseconds

    sides = {device: partial(ours, device) for device in options.device}
    sides |= {name: partial(peer.time, "steps", options.seconds) for name, peer in ready.items()}
    times, ratios = in_turn(sides, peers.values(), options), []
    theirs = [times.get(name, "failed" if name in peers else "") for name in columns]
    for device in options.device:
        verdict = "software"
        if not software[device]:
            ratios.append(min(times[name] for name in ready) / times[device])
            # The variant that failed might have been the fastest.
            verdict = ("" if len(ready) == len(peers) else "at most ") + ratio(ratios[-1])
        row(*case.cells(), case.batch, case.dim, case.length, device, times[device], *theirs, verdict)
    return ratios


def compare_all(title: str, plan: list[tuple[Case, list[str]]], options: Namespace) -> None:
    """`plan` has each case's variants of the peer."""
    columns, ratios = [name for name in VARIANTS if any(name in names for _, names in plan)], []
    table(title, "Data", "Model", "Batch", "Width", "Length", "Device", "seqrec", *columns, "Ratio")
    for first in range(0, len(plan), options.together):
        started = [
            (case, {name: Peer(case.peers(options) + VARIANTS[name], options) for name in names})
            for case, names in plan[first : first + options.together]
        ]
        for peer in (peer for _, peers in started for peer in peers.values()):
            peer.is_ready()
        for case, peers in started:
            ratios += compare(case, peers, columns, options)
    if ratios:
        print(f"\nGeometric mean {statistics.geometric_mean(ratios):.1f}x, smallest {min(ratios):.1f}x")


def presets(options: Namespace) -> None:
    compare_all("A step, in ms", [(case, options.variants) for case in cases(options)], options)


def cosine(options: Namespace) -> None:
    """Tempo and HSTU, at their presets' sizes and at the size of the other models."""
    plan = []
    for dataset, model in itertools.product(options.datasets, COSINE_MODELS):
        usual = Case(dataset, model)
        preset = usual.preset(options)
        own = Case(dataset, model, preset["train"]["batch_size"], preset["model"]["dim"], preset["model"]["max_len"])
        plan += [(case, options.variants) for case in dict.fromkeys([own, usual])]
    compare_all("A step of tempo and hstu, in ms", plan, options)


def sizes(options: Namespace) -> None:
    every = (case for dim, length in OTHER_SIZES for case in cases(options, dim=dim, length=length))
    plan = [(case, ["packed"] if case.dataset == "beauty" else ["packed", "padded"]) for case in every]
    compare_all("A step at other sizes, in ms", plan, options)


def long_windows(options: Namespace) -> None:
    plan = [(case, [name for name in options.variants if "packed" in name]) for case in cases(options, length=200)]
    compare_all("A step at length 200, in ms", plan, options)


def catalogue(options: Namespace) -> None:
    from generate import catalogue_log  # It needs Polars, which a GPU's machine may lack.

    logs = [catalogue_log(options.folder, items) for items in (12_101, 677_456)]
    columns = [
        "12,101 items",
        "677,456 items",
        "Growth",
        "Dense peer",
        "Sparse peer",
        "Against dense",
        "Against sparse",
    ]
    table("A step with a large catalogue, in ms", "Model", *columns)
    for model in options.models:
        small, large = (Case(log, model) for log in logs)
        peers = {
            "dense": Peer(large.peers(options), options),
            "sparse": Peer([*large.peers(options), "--sparse"], options),
        }
        sides = {
            "small": lambda case=small: our_step(case, options)[0],
            "large": lambda case=large: our_step(case, options)[0],
        }
        sides |= {name: partial(peer.time, "steps", options.seconds) for name, peer in peers.items()}
        few, many, dense, sparse = in_turn(sides, peers.values(), options).values()
        row(f"`{model}`", few, many, ratio(many / few), dense, sparse, ratio(dense / many), ratio(sparse / many))


def step_gflop(case: Case, options: Namespace) -> float:
    """The multiplications and additions in a step's matrix products, with no padding and causal pairs alone."""
    lengths = np.array([min(len(h) - 3, case.length) for h in read_histories(str(case.peers(options)[2]))[0]])
    linears, attentions = {"sasrec": (12, 2), "setsrec": (10, 2), "tlstsrec": (50, 8)}[case.model]
    forward = linears * case.dim**2 * lengths + attentions * case.dim * lengths * (lengths + 1)
    return 3 * 2 * case.batch * forward.mean() / 1e9


def machine(options: Namespace) -> None:
    columns = ["seqrec", "Of peak", "One thread", "Speed-up", "Serial share", "AVX2", "Peer, AVX2", "Ratio", "Portable"]
    table("Threads and instructions, in ms", "Data", "Model", *columns)
    peak = library(options, "peak")["gflops"]
    for case in cases(options):
        peer = Peer(case.peers(options), options, AVX2)
        sides = {
            flag: lambda case=case, flag=flag: our_step(case, options, flag)[0]
            for flag in ("--instructions=widest", "--threads=1", "--instructions=avx2")
        }
        sides["peer"] = partial(peer.time, "steps", options.seconds)
        shared, alone, avx2, theirs = in_turn(sides, [peer], options).values()
        portable = our_step(case, options, "--instructions=portable")[0] if case.model == "sasrec" else ""
        # Karp and Flatt's estimate, in which all waiting and sharing of caches counts as serial.
        serial = (options.threads * shared / alone - 1) / (options.threads - 1)
        of_peak = 1e3 * step_gflop(case, options) / shared / peak
        cells = [f"{of_peak:.0%}", alone, ratio(alone / shared), f"{serial:.0%}", avx2, theirs, ratio(theirs / avx2)]
        row(*case.cells(), shared, *cells, portable)
    print(f"\nThe peak is {peak:.0f} GFLOP/s")


def embedded(options: Namespace) -> None:
    table("A step through the library, in ms", "Data", "Model", "Program", "`Trainer`", "`Learner`", "Peer")
    for case in cases(options):
        peer = Peer(case.peers(options), options)
        sides = {"program": lambda case=case: our_step(case, options)[0]}
        sides |= Latest(partial(library, options, "steps", "--model", trained(case, options))).sides(
            "trainer", "learner"
        )
        sides["peer"] = partial(peer.time, "steps", options.seconds)
        row(*case.cells(), *in_turn(sides, [peer], options).values())
