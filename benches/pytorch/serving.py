"""Evaluation, whole runs and requests."""

import shutil
import statistics
import tempfile
from argparse import Namespace
from functools import partial
from pathlib import Path

from generate import catalogue_log
from sides import KEEP_MEMORY, VARIANTS, Case, Latest, Peer, in_turn, library, measure, ratio, row, table, trained
from steps import cases

RUN_EPOCHS = 10


def evaluation(options: Namespace) -> None:
    columns = ["Sampled", "Peer", "Ratio", "Sampled and full", "Peer", "Ratio"]
    table("Evaluating every user, in ms", "Data", "Model", *columns)
    for case in cases(options):
        command = [*case.peers(options), "--work=ranking"]
        # Only a padded row lets the last block take one query.
        command += VARIANTS["padded" if case.dataset == "ml-1m" else "packed"]
        peers = [Peer(command, options), Peer([*command, "--compile"], options)]
        sides = Latest(partial(library, options, "evaluation", "--model", trained(case, options))).sides(
            "sampled", "full"
        )
        for work in ("sampled", "full"):
            sides[work] = lambda work=work, peers=peers: min(peer.time(work, 0) for peer in peers)
        sampled, full, their_sampled, their_full = in_turn(sides, peers, options).values()
        cells = [sampled, their_sampled, ratio(their_sampled / sampled), full, their_full, ratio(their_full / full)]
        row(*case.cells(), *cells)


def whole_runs(options: Namespace) -> None:
    table(f"A run of {RUN_EPOCHS} epochs, once", "Data", "Model", "seqrec s", "Peer s", "Ratio", "seqrec MB", "Peer MB")
    for case in cases(options):
        peer = [*case.peers(options, "train.py"), f"--epochs={RUN_EPOCHS}"]
        with tempfile.TemporaryDirectory() as folder:
            # A data folder of its own, so that we start from the raw file too, and not from a cache.
            Path(folder, case.dataset).mkdir()
            shutil.copy(peer[2], Path(folder, case.dataset))
            own = Namespace(**vars(options) | {"data_dir": folder})
            command = case.ours(own, Path(folder, "run"), f"train.epochs={RUN_EPOCHS}", "train.validate_every=5")
            ours, our_mb = measure([*command, "--device=cpu", f"--threads={options.threads}"])
        theirs, their_mb = measure(peer, KEEP_MEMORY)
        row(*case.cells(), ours, theirs, ratio(theirs / ours), our_mb, their_mb)


def requests(options: Namespace) -> None:
    columns = [
        "Median",
        "p99",
        "Peer p99",
        "Compiled",
        "Ratio",
        f"Throughput on {options.threads} threads",
        "As a process",
    ]
    table("A request on Beauty's catalogue, in ms", "Model", *columns)
    for case in (Case("beauty", model) for model in options.models):
        model, command = trained(case, options), [*case.peers(options), "--work=request", "--threads=1"]
        peers = {"eager": Peer(command, options), "compiled": Peer([*command, "--compile"], options)}
        sides = Latest(partial(library, options, "requests", "--model", model)).sides("p50", "p99", "scaling")
        sides |= {name: partial(peer.time, "request", 1) for name, peer in peers.items()}
        median, p99, scaling, *theirs = in_turn(sides, peers.values(), options).values()
        process = [options.program, "recommend", model, "--history=B004OHQR1Q@2014-01-01,B0043OYFKU@2014-01-02"]
        process_ms = 1e3 * statistics.median(measure(process)[0] for _ in range(11))
        row(f"`{case.model}`", median, p99, *theirs, ratio(min(theirs) / p99), ratio(scaling), process_ms)

    columns = ["Median", "p99", "Reading the table", "Ratio", "Each of a batch", "Batch, share of peak"]
    table("A request on a million items, in ms", "Model", *columns)
    model = trained(Case(catalogue_log(options.folder, 1_000_000), "sasrec"), options)
    sides = Latest(partial(library, options, "requests", "--model", model)).sides(
        "p50", "p99", "read", "batched", "batched_gflops"
    )
    median, p99, read, batched, gflops = in_turn(sides, [], options).values()
    peak = library(options, "peak")["gflops"]
    row("`sasrec`", median, p99, read, ratio(median / read), batched, f"{gflops / peak:.0%}")
