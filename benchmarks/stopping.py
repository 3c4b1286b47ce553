"""Whether the labelling page's interval holds, and what is lost by stopping when it says so.

    python benchmarks/stopping.py [SET ...]

A simulated user starts from one label a class, and labels each batch of the Suggested tab with the set's own
labels. The true accuracy is that on all the images that have no label yet.
"""

import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
from common import encoder_of, joined, load, print_table, remembered

from rotrbm.labelling.accuracy import assess
from rotrbm.labelling.identity import Identity
from rotrbm.labelling.learning import Learning
from rotrbm.labelling.store import LabelStore

SETS = ("hep2", "pbc", "jurkat", "kather", "galaxies", "wafers")
RUNS = range(3)
BATCHES = 25
RANDOM = 8
SUGGESTED = 16


def session(encoder, features, truth, seed):
    """After each batch: the number of labels, the true accuracy, and what the page says of it."""
    rng = np.random.default_rng(seed)
    given = np.full(len(truth), "", truth.dtype)
    first = [rng.choice(np.flatnonzero(truth == name)) for name in np.unique(truth)]
    given[first] = truth[first]
    images = [Identity(str(row), str(row)) for row in range(len(truth))]
    trace = []
    with tempfile.TemporaryDirectory() as folder:
        store = LabelStore(Path(folder, "labels.csv"), images, given.tolist())
        learning = Learning(encoder, features, store, seed)
        for _ in range(BATCHES):
            rows = [*learning.draw(RANDOM), *learning.suggest(SUGGESTED, [])]
            store.label([(str(truth[row]), [row]) for row in rows], guesses=learning.guesses())
            answer = learning.predictions()
            right = np.array(answer["classes"])[answer["predicted"]] == truth
            accuracy = float(right[store.snapshot.codes < 0].mean())
            trace.append((store.n_labels, accuracy, assess(store.snapshot.checks)))
    return trace


@cache
def features_of(name):
    train, _, test = load(name)
    return encoder_of(name).transform(joined(train, test))


def measure(name, seed):
    train, _, test = load(name)
    return session(encoder_of(name), features_of(name), np.concatenate([train.labels, test.labels]), seed)


def summary(traces):
    """How often the interval held, the mean error, and the accuracy at the stop and at the end."""
    shown = [(true, said) for trace in traces for _, true, said in trace if said["verdict"] != "unknown"]
    held = np.mean([said["low"] <= true <= said["high"] for true, said in shown])
    flattered = np.mean([true < said["low"] for true, said in shown])
    bias = np.mean([said["accuracy"] - true for true, said in shown])
    stops = [next((s for s in trace if s[2]["verdict"] in ("good", "flat")), trace[-1]) for trace in traces]
    return [
        f"{held:.0%}",
        f"{flattered:.0%}",
        f"{100 * bias:+.1f}",
        round(np.mean([stop[0] for stop in stops])),
        f"{np.mean([stop[1] for stop in stops]):.1%}",
        f"{np.mean([trace[-1][1] for trace in traces]):.1%}",
    ]


if __name__ == "__main__":
    table = []
    for name in sys.argv[1:] or SETS:
        traces = [remembered(f"stopping-{name}-{seed}", partial(measure, name, seed)) for seed in RUNS]
        table.append([name, *summary(traces)])
    header = [
        "Set",
        "Interval held",
        "Truth below it",
        "Shown − true",
        "Labels at the stop",
        "Right then",
        "Right at the end",
    ]
    print_table(header, table)
