"""python -m benchmarks.reviewing [NIGHT] prints the figures of docs/similar.md.

NIGHT is a folder with night.py's truth.csv, and its stream scored as scores.jsonl. Without it, one is made.
"""

import csv
import json
import re
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from coniferest.label import Label
from coniferest.pineforest import PineForest

from broker.records.alert import Alert
from broker.review.findings import parse
from broker.review.similar import nearest
from broker.review.taste import interest
from broker.review.traits import traits
from tests.parts import SHARED, run

MARKS, NEXT, NEAREST = 30, 20, 10
STARTS = 3
MILLION = 1_000_000


def make_night(folder):
    subprocess.run([sys.executable, SHARED / "tools/night.py", "make", folder, "--seed", "3"], check=True)
    run("train", folder / "train", "--registry", folder / "models")
    run("score", folder / "stream", "--registry", folder / "models", "--output", folder / "scores.jsonl")


def read_night(folder):
    """The scored records and their true kinds. Supernovae of any brightness are one kind."""
    with (folder / "truth.csv").open() as file:
        truth = {row["file"]: row for row in csv.DictReader(file)}
    records, kinds = [], []
    for line in (folder / "scores.jsonl").read_bytes().splitlines():
        if (record := parse(line)).embedding:
            row = truth[Path(json.loads(line)["source"]).name]
            records.append(record)
            kinds.append(re.sub(r"_\d+$", "", row["kind"]) if row["role"] in ("named", "novel") else "ordinary")
    return records, np.array(kinds)


def ours(rows, marked, wanted):
    return interest(rows, rows[marked], wanted[marked])


def pine_forest():
    """One forest for a session, refitted after each mark, as coniferest's own sessions do."""
    forest = PineForest(random_seed=0, n_jobs=1)

    def rank(rows, marked, wanted):
        data = rows.astype(np.float32)
        forest.fit_known(data, data[marked], np.where(wanted[marked], Label.ANOMALY, Label.REGULAR))
        return -forest.score_samples(data)

    return rank


def session(rank, rows, wanted, first):
    """Mark the first alerts, and then always the best unmarked one. How many of the next are wanted?"""
    marked = list(first)
    while True:
        order = np.argsort(-rank(rows, marked, wanted), kind="stable")
        order = order[~np.isin(order, marked)]
        if len(marked) == MARKS:
            return wanted[order[:NEXT]].sum()
        marked.append(order[0])


def judge(records, kinds):
    rows, alerted = traits(records), np.array([isinstance(record, Alert) for record in records])
    print(f"{'':24}{'alerts':>7}{'nearest':>9}{'led':>7}{'peer':>6}{'random':>8}{'peer':>6}")
    table = []
    for kind in sorted(set(kinds) - {"ordinary"}):
        asked, wanted = np.flatnonzero(alerted & (kinds == kind)), kinds[alerted] == kind
        near = [[each for each in nearest(rows, rows[one], NEAREST + 1) if each != one][:NEAREST] for one in asked]
        figures = [np.mean(kinds[near] == kind), *[np.nan] * 4]
        if len(asked) >= MARKS + NEXT:  # With fewer, a good session has used them up.
            draws = [np.random.default_rng(seed).choice(len(wanted), MARKS, replace=False) for seed in range(STARTS)]
            figures[1:] = [
                np.mean([session(ranker(), rows[alerted], wanted, draw[:given]) for draw in draws])
                for given in (1, MARKS)
                for ranker in (lambda: ours, pine_forest)
            ]
        table.append(figures)
        print("{:24}{:7}{:9.2f}{:7.1f}{:6.1f}{:8.1f}{:6.1f}".format(kind, len(asked), *figures), flush=True)
    print("{:31}{:9.2f}{:7.1f}{:6.1f}{:8.1f}{:6.1f}".format("mean of the kinds", *np.nanmean(table, axis=0)))


def time_similar(records, folder):
    lines = [record.model_dump_json() for record in records if not isinstance(record, Alert)]
    with (path := folder / "million.jsonl").open("w") as file:
        for serial, line in enumerate(islice(cycle(lines), MILLION)):
            print(line.replace('"spectrum_id":"', f'"spectrum_id":"{serial}-', 1), file=file)
    name = f"0-{json.loads(lines[0])['spectrum_id']}"
    for which in ("first", "second", "third"):
        start = time.perf_counter()
        run("similar", name, path)
        print(f"`similar` among a million, the {which} time: {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        night = Path(sys.argv[1] if sys.argv[1:] else scratch)
        if not sys.argv[1:]:
            make_night(night)
        records, kinds = read_night(night)
        print("With names")
        judge(records, kinds)
        print("With every name withheld, as for kinds that nobody listed")
        judge([record.model_copy(update={"looks_like": None}) for record in records], kinds)
        time_similar(records, Path(scratch))
