"""InvariantClassifier with a few labels, with suggested ones and with all, and the time of a refit.

    python benchmarks/classifier.py [SET ... | refit]

Labels are drawn from the training half and the test half is scored, as the mean of five draws. Unless a
column says "unseen", the encoder and the classifier are given all images.
"""

import sys
import time
from functools import partial

import numpy as np
from common import FOLDERS, encoder_of, joined, load, print_table, remembered, svm_accuracy, take

import rotrbm
from rotrbm.estimators import Learner

DRAWS = range(5)
BATCH = 10


def drawn(labels, each, draw):
    rng = np.random.default_rng(draw)
    return np.concatenate([rng.permutation(np.flatnonzero(labels == c))[:each] for c in np.unique(labels)])


def suggested(learner, labels, draw):
    """From one label a class to as many as ten a class. Suggestions in the test half are passed over."""
    rows, count = drawn(labels, 1, draw), len(set(labels))
    while (left := 10 * count - len(rows)) > 0:
        batch = max(BATCH, count)
        wanted = learner.fit_rows(rows, labels[rows]).suggest(4 * batch)
        rows = np.append(rows, wanted[wanted < len(labels)][: min(batch, left)])
    return rows


def measure(name):
    train, _, test = load(name)
    everything = joined(train, test)
    encoder = rotrbm.InvariantEncoder(reflections=True, random_state=0).fit(everything)
    features, labels = encoder.transform(everything), train.labels
    seen, unseen = (
        Learner(features, encoder, 0),
        Learner(encoder_of(name).transform(train), encoder_of(name), 0),
    )
    new = encoder_of(name).transform(test)

    def scored(rows, learner=seen):
        learned = learner.fit_rows(rows, labels[rows])
        predictor = learned.predictor
        chances = (
            learned.probabilities[len(train) :]
            if learner is seen
            else predictor.probabilities(predictor.points(new))
        )
        return 100 * np.mean(learned.classes[chances.argmax(axis=1)] == test.labels), 100 * float(
            chances.max(axis=1).mean()
        )

    def mean(choose, learner=seen):
        return float(np.mean([scored(choose(draw), learner)[0] for draw in DRAWS]))

    accuracy, confidence = scored(np.arange(len(train)))
    return {
        "3 a class": mean(partial(drawn, labels, 3)),
        "3, unseen": mean(partial(drawn, labels, 3), unseen),
        "10 a class": mean(partial(drawn, labels, 10)),
        "10, unseen": mean(partial(drawn, labels, 10), unseen),
        "As many, suggested": mean(partial(suggested, seen, labels)),
        "All labels": accuracy,
        "Their mean confidence": confidence,
        "SVM, all labels": svm_accuracy(features[: len(train)], labels, features[len(train) :], test.labels),
    }


def refit():
    """What the labelling page does after each change: fit, classify all images, suggest and doubt."""
    data, encoder = take(load("mnist-rot").train, slice(10_000)), encoder_of("mnist-rot")
    learner, seconds = Learner(encoder.transform(data), encoder, 0), []
    for draw in DRAWS:
        rows = drawn(data.labels, 50, draw)
        start = time.perf_counter()
        learned = learner.fit_rows(rows, data.labels[rows])
        learned.probabilities, learned.suggest(24), learned.doubted(24)
        seconds.append(time.perf_counter() - start)
    print(f"A refit with 10,000 images and 500 labels: {np.median(seconds):.2f} s")


def main(names):
    results = {
        name: remembered(f"classifier-{name}", partial(measure, name)) for name in names if name != "refit"
    }
    if results:
        rows = [[name, *(f"{value:.1f}" for value in result.values())] for name, result in results.items()]
        print_table(["", *next(iter(results.values()))], rows)
    if "refit" in names:
        refit()


if __name__ == "__main__":
    main(sys.argv[1:] or [*FOLDERS[:-1], "refit"])
