"""Times seqrec against PyTorch and Polars, with the sides in turn, and prints the tables of docs/benchmarks.md.

Run it on an idle machine. On a GPU, only the parts `steps` and `cosine` run.
"""

import argparse
import importlib
import importlib.metadata
import os
import sys
import tempfile
from pathlib import Path

from sides import DATASETS, MODELS, VARIANTS, build

# Each part's module and function. A module is imported only if it is needed, and so are its packages.
PARTS = {
    "steps": "steps.presets",
    "cosine": "steps.cosine",
    "sizes": "steps.sizes",
    "long": "steps.long_windows",
    "catalogue": "steps.catalogue",
    "machine": "steps.machine",
    "library": "steps.embedded",
    "evaluation": "serving.evaluation",
    "runs": "serving.whole_runs",
    "requests": "serving.requests",
    "loading": "logs.loading",
    "published": "logs.published",
    "full-size": "logs.full_size",
    "growth": "logs.growth",
    "clock": "races.clock",
    "agreement": "agreement.check",
}
# These take hours together, and run only when they are named.
LONG_PARTS = {
    "records": "quality.records",
    "ablations": "quality.ablations",
    "defaults": "quality.defaults",
    "rectools": "races.rectools",
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS | LONG_PARTS)
    parser.add_argument("--data-dir", default=os.environ.get("SEQREC_DATA_DIR", "datasets"))
    parser.add_argument("--folder", type=Path, default=Path("datasets/generated"), help="for 10 GB of generated logs")
    parser.add_argument("--datasets", nargs="+", choices=DATASETS, default=DATASETS)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--batch-sizes", nargs="+", type=int, default=[128])
    parser.add_argument("--device", nargs="+", default=["cpu"], help="seqrec's names for one piece of hardware")
    parser.add_argument("--torch-device", help="PyTorch's name for it; needed only if wgpu is not on CUDA or a Mac")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1, help="how long PyTorch is timed in each round")
    parser.add_argument("--epochs", type=int, help="how many epochs of seqrec are timed in each round")
    parser.add_argument("--together", type=int, default=2, help="cases whose PyTorch processes warm up at once")
    parser.add_argument("--warm-up-limit", type=float, default=1800, help="seconds; a slower variant counts as failed")
    parser.add_argument("--program", help="a seqrec that is already built")
    parser.add_argument("--library", help="the same for benches/library")
    parser.add_argument("--rectools-python", help="a Python with rectools[torch], which needs an older NumPy")
    options = parser.parse_args()
    if "rectools" in (options.parts or []) and not options.rectools_python:
        parser.error("the part `rectools` needs --rectools-python")
    if len({device == "cpu" for device in options.device}) > 1:
        parser.error("PyTorch runs on one device, so time the CPU and a GPU separately")
    options.parts = options.parts or (list(PARTS) if options.device == ["cpu"] else ["steps", "cosine"])
    usual_gpu = "mps" if sys.platform == "darwin" else "cuda"
    options.torch_device = options.torch_device or next((d for d in options.device if "wgpu" not in d), usual_gpu)
    features = ",".join({device.split(":")[0] for device in options.device})
    options.program = options.program or build(f"--features={features}")
    return options


def main() -> None:
    options = parse_options()
    print(f"PyTorch {importlib.metadata.version('torch')} on {options.torch_device}, {options.threads} threads")
    with tempfile.TemporaryDirectory() as options.scratch:
        for part in options.parts:
            module, function = (PARTS | LONG_PARTS)[part].split(".")
            getattr(importlib.import_module(module), function)(options)


if __name__ == "__main__":
    main()
