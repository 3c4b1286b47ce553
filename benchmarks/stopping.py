"""Whether the labelling page's accuracy is true, and what is lost by stopping when it says so.

    python benchmarks/stopping.py [SET ...]

Each run draws a folder from a set, and a simulated user labels it with the set's own labels, through the
objects that serve the page. The true accuracy is the classifier's on images of the set that are not in the
folder. The encoder is fitted once, without labels, on half of the set.
"""

import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
from common import encoder_of, joined, load, print_table, remembered, remembered_array

from rotrbm.estimators import Learner, classifier_from
from rotrbm.images.identity import Identity
from rotrbm.labelling.learning import Learning
from rotrbm.labelling.store import LabelStore

#: The sets that have 2,000 images and some to spare.
SETS = ("pbc", "hep2", "galaxies", "plankton")
RANDOM = 8
BATCH = 24
MOST_UNSEEN = 800
STOPS = ("good", "flat", "complete")


@cache
def encoded(name):
    train, _, test = load(name)
    encoder = encoder_of(name)
    features = remembered_array(f"stopping-{name}-features", lambda: encoder.transform(joined(train, test)))
    return encoder, features, np.concatenate([train.labels, test.labels])


def suggested(learning, _):
    """A batch of the Suggested tab."""
    rows = learning.draw(RANDOM)
    return rows + learning.suggest(BATCH - len(rows), [])


def surest(learning, codes):
    """The random images, and twice as many from the top of the Review tab."""
    rows = learning.draw(RANDOM)
    by_confidence = np.argsort(learning.predictions()["confidence"])[::-1]
    free = [row for row in by_confidence.tolist() if codes[row] < 0 and row not in rows]
    return rows + free[: BATCH - len(rows)]


def one_of_each(truth, rng):
    return np.array([rng.choice(np.flatnonzero(truth == name)) for name in np.unique(truth)])


def hard_ones(learner, truth, rng):
    """The fit to some 100 labels, all of which were suggested."""
    rows = one_of_each(truth, rng)
    for _ in range(4):
        rows = np.append(rows, learner.fit_rows(rows, truth[rows]).suggest(BATCH))
    return learner.fit_rows(rows, truth[rows])


def run(name, size, user, seed, n_batches):
    """After each batch: the number of labels, the true accuracy, and what the page says of it."""
    encoder, all_features, all_labels = encoded(name)
    rng = np.random.default_rng([size, seed])
    folder, unseen = np.split(rng.permutation(len(all_labels))[: size + MOST_UNSEEN], [size])
    features = all_features[folder]
    truth = all_labels[folder]

    given = np.full(size, "", truth.dtype)
    earlier = None
    if user == "classifier":
        earlier = classifier_from(encoder, hard_ones(Learner(features, encoder, seed), truth, rng))
    elif user == "sheet":
        first = hard_ones(Learner(features, encoder, seed), truth, rng).rows
        given[first] = truth[first]
    else:
        first = one_of_each(truth, rng)
        given[first] = truth[first]
    next_batch = surest if user == "review" else suggested

    images = [Identity(str(row), f"{name}-{seed}-{row}") for row in folder]
    trace = []
    with tempfile.TemporaryDirectory() as place:
        store = LabelStore(Path(place, "labels.csv"), images, given.tolist())
        if earlier is not None:
            store.inherit(earlier.classes_.tolist(), "earlier")
        learning = Learning(encoder, features, store, seed, earlier)
        for _ in range(n_batches):
            store.label([(str(truth[row]), [row]) for row in next_batch(learning, store.snapshot.codes)])
            said = learning.accuracy()
            # The classifier that the page would save.
            _, learned = learning._fitted()
            chances = learned.predictor.assess(all_features[unseen]).chances
            true = np.mean(learned.classes[chances.argmax(axis=1)] == all_labels[unseen])
            trace.append((store.n_labels, float(true), said))
            if said["verdict"] == "complete":
                break
    return trace


def truthfulness(traces):
    """Over every figure that the page showed: how often its interval held, and its mean error."""
    shown = [(true, said) for trace in traces for _, true, said in trace if said["verdict"] != "unknown"]
    held = np.mean([said["low"] <= true <= said["high"] for true, said in shown])
    bias = np.mean([said["accuracy"] - true for true, said in shown])
    return [len(traces), f"{held:.0%}", f"{100 * bias:+.1f}"]


def stopping(traces):
    """When the page first said to stop, and how much more accurate the end of the run was."""
    stops = [next((step for step in trace if step[2]["verdict"] in STOPS), None) for trace in traces]
    stopped = [(stop, trace[-1]) for stop, trace in zip(stops, traces, strict=True) if stop]
    if not stopped:
        return [0, "-", "-"]
    labels = [stop[0] for stop, _ in stopped]
    costs = [100 * (end[1] - stop[1]) for stop, end in stopped]
    return [
        len(stopped),
        f"{np.median(labels):.0f} ({min(labels)} to {max(labels)})",
        f"{np.mean(costs):.1f} (at most {max(costs):.1f})",
    ]


def traces_of(name, size, user, n_runs, n_batches):
    key = f"stopping-{name}-{size}-{user}-{n_batches}"
    measure = partial(run, name, size, user, n_batches=n_batches)
    return [remembered(f"{key}-{seed}", partial(measure, seed)) for seed in range(n_runs)]


if __name__ == "__main__":
    names = sys.argv[1:] or SETS
    header = ["Set", "Runs", "Interval held", "Shown − true", "Told to stop", "At labels", "Points lost"]
    # The size of the folder, the way of labelling, the runs for each set, and the batches of a run.
    for size, user, n_runs, n_batches in [
        (300, "suggested", 25, 13),
        (300, "review", 3, 13),
        (300, "sheet", 3, 13),
        (300, "classifier", 3, 13),
        (2_000, "suggested", 25, 8),
    ]:
        print(f"{size:,} images, {user}\n")
        traces = {name: traces_of(name, size, user, n_runs, n_batches) for name in names}
        traces["all"] = [trace for name in names for trace in traces[name]]
        print_table(header, [[name, *truthfulness(some), *stopping(some)] for name, some in traces.items()])
