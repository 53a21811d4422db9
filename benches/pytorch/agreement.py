"""Checks our metrics against ranx, and our paired tests against SciPy, on the rankings that runs store."""

from argparse import Namespace
from pathlib import Path

import polars as pl
import ranx
from scipy import stats

from sides import ask

MODELS = ["sasrec", "gru4rec", "fpmc"]
# ranx's names for the metrics that a list of ten settles.
METRICS = {"hr@5": "hit_rate@5", "hr@10": "hit_rate@10", "ndcg@5": "ndcg@5", "ndcg@10": "ndcg@10"}
TOLERANCE = 1e-9


def with_ranx(folder: Path, ranking: str) -> tuple[dict[str, float], list[float]]:
    """Each metric, and each user's NDCG@10. The full ranking is judged from its lists, not from our ranks."""
    rows = pl.read_parquet(folder / "ranks.parquet").to_dicts()
    lists = {}
    for row in rows:
        if ranking == "full":
            items = [row[f"top_{place}"] for place in range(1, 11)]
        else:
            items = [f"sampled item {place}" for place in range(1, row["sampled_rank"])] + [row["target"]]
        lists[row["user"]] = {item: float(-place) for place, item in enumerate(items)}
    qrels, run = ranx.Qrels({row["user"]: {row["target"]: 1} for row in rows}), ranx.Run(lists)
    names = METRICS | ({"mrr": "mrr"} if ranking == "sampled" else {})
    means = ranx.evaluate(qrels, run, list(names.values()))
    return {ours: means[theirs] for ours, theirs in names.items()}, [run.scores["ndcg@10"][user] for user in lists]


def check(options: Namespace) -> None:
    folders = [Path(options.scratch) / model for model in MODELS]
    for model, folder in zip(MODELS, folders, strict=True):
        train = [options.program, "train", "beauty", f"--model={model}", f"--data-dir={options.data_dir}"]
        ask([*train, "--set=train.epochs=3", f"--out={folder}", "--json"])

    gaps = {"metrics": [], "p-values": [], "intervals": []}
    for ranking in ("sampled", "full"):
        ours = ask([options.program, "compare", *folders, f"--ranking={ranking}", "--json"])
        per_user = {}
        for row, folder in zip(ours["rows"], folders, strict=True):
            means, per_user[row["label"]] = with_ranx(folder, ranking)
            gaps["metrics"] += [abs(row[ranking][metric]["mean"] - mean) for metric, mean in means.items()]
        for difference in ours["differences"]:
            test = stats.ttest_rel(per_user[difference["first"]], per_user[difference["second"]])
            interval = test.confidence_interval(1 - 0.05 / len(ours["differences"]))
            gaps["p-values"].append(abs(difference["p_value"] - test.pvalue))
            gaps["intervals"] += [abs(a - b) for a, b in zip(difference["interval"], interval, strict=True)]
    for name, values in gaps.items():
        print(f"The largest difference among {len(values)} {name}: {max(values):.1e}")
    if not all(value <= TOLERANCE for values in gaps.values() for value in values):
        raise SystemExit(f"a difference is over {TOLERANCE}")
