"""InvariantClassifier: with few labels and with all, on other slides and laboratories, audited, and timed.

    python benchmarks/classifier.py [SET ... | slides | laboratories | strangers | audits | refit]
    python benchmarks/classifier.py train OTHER_SRC

The last times `rotrbm train` on hep2 beside the package in another source folder.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from common import FOLDERS, encoder_of, folder, load, print_table, remembered, svm_accuracy

import rotrbm
from rotrbm import analysis
from rotrbm.datasets._splits import alternate
from rotrbm.estimators import Learner, classifier_from

LABORATORIES = ("bccd", "cellavision")
DRAWS = range(5)
AUDITS = range(200)


def drawn(labels, each, draw):
    rng = np.random.default_rng(draw)
    return np.concatenate([rng.permutation(np.flatnonzero(labels == c))[:each] for c in np.unique(labels)])


def added(learner, labels, draw, suggested):
    """From one label a class to as many as ten a class, or half of the images: suggested, or random."""
    rows = drawn(labels, 1, draw)
    batch = max(10, len(rows))
    total = min(10 * len(rows), len(labels) // 2)
    if not suggested:
        others = np.random.default_rng(draw).permutation(np.setdiff1d(np.arange(len(labels)), rows))
        return np.append(rows, others)[:total]
    while len(rows) < total:
        rows = np.append(rows, learner.fit_rows(rows, labels[rows]).suggest(batch))
    return rows[:total]


def judged(classifier, images):
    """What is kept of a set's predictions."""
    drift = analysis.Drift()
    table = analysis.classify(classifier, images, drift=drift)
    kept = {name: table[name].tolist() for name in ("predicted", "confidence", "unfamiliar")}
    is_matched = images.has_files and images.reader.matching is not None
    return kept | {"truth": images.labels.tolist(), "drifted": drift.found, "matched": is_matched}


def columns(*results):
    return {name: np.hstack([result[name] for result in results]) for name in results[0]}


def summary(result):
    """The accuracy, the mean confidence and the share of unfamiliar images, in percent."""
    table = columns(result)
    shares = (table["predicted"] == table["truth"], table["confidence"], table["unfamiliar"])
    return [100 * float(np.mean(share)) for share in shares]


def measure(name):
    train, _, test = load(name)
    encoder = encoder_of(name)
    features = encoder.transform(train)
    new = encoder.transform(test)
    labels = train.labels
    learner = Learner(features, encoder, 0, images=train)
    page = Learner(features, encoder, 0)  # the labelling page makes no disturbed copies

    def accuracy(source, rows):
        learned = source.fit_rows(rows, labels[rows])
        guesses = learned.classes[learned.predictor.assess(new).chances.argmax(axis=1)]
        return 100 * np.mean(guesses == test.labels)

    def svm(rows):
        return svm_accuracy(features[rows], labels[rows], new, test.labels)

    tens = [drawn(labels, 10, draw) for draw in DRAWS]
    whole = judged(classifier_from(encoder, learner.fit(labels)), test)
    figures = {
        "10 a class": np.mean([accuracy(learner, rows) for rows in tens]),
        "SVM, 10 a class": np.mean([svm(rows) for rows in tens]),
        "Suggested": np.mean([accuracy(page, added(page, labels, draw, True)) for draw in DRAWS]),
        "Random": np.mean([accuracy(page, added(page, labels, draw, False)) for draw in DRAWS]),
        "SVM, all labels": svm(slice(None)),
    }
    figures |= dict(zip(("All labels", "Confidence", "Unfamiliar"), summary(whole), strict=True))
    return {"figures": {key: float(value) for key, value in figures.items()}, "whole": whole}


def measured(name):
    return remembered(f"classifier-{name}", partial(measure, name))


def opened_alone(images, classifier, **options):
    """The files of ``images`` as a batch of their own, as if they were a folder."""
    paths = np.array(images.paths)[images.catalog_rows(slice(None))].tolist()
    with warnings.catch_warnings(action="ignore"):  # that colours were matched
        batch = rotrbm.read_images(paths, like=classifier, labels="none", **options)
    truth = {Path(path).name: label for path, label in zip(paths, images.labels, strict=True)}
    batch.obs["label"] = [truth[Path(name).name] for name in batch.ids]
    return batch


def held_out_slides():
    """Each slide of kather, judged by an encoder and a classifier that saw only the other nine."""

    def without(slide):
        images = rotrbm.read_images(folder("kather"))
        is_held_out = images.obs["file"].str.contains(slide).to_numpy()
        classifier = rotrbm.InvariantClassifier(random_state=0).fit(images[~is_held_out])
        return judged(classifier, opened_alone(images[is_held_out], classifier))

    slides = [f"HE-{number:02}" for number in range(1, 11)]
    return {slide: remembered(f"classifier-{slide}", partial(without, slide)) for slide in slides}


def other_laboratories(seed, network=False):
    """Each laboratory of blood-labs, judged by a classifier of all eight classes of pbc."""

    def compute():
        classifier = rotrbm.InvariantClassifier(network=network, random_state=seed)
        classifier.fit(rotrbm.read_images(folder("pbc")))
        others = rotrbm.open_images(folder("blood-labs"))
        results = {"both in one folder": judged(classifier, opened_alone(others, classifier))}
        for name in LABORATORIES:
            is_own = others.obs["file"].str.contains(name).to_numpy()
            own = others[is_own]
            results[name] = judged(classifier, opened_alone(own, classifier))
            unmatched = opened_alone(own, classifier, match_colours=False)
            results[f"{name}, never matched"] = judged(classifier, unmatched)
            unseen = others[is_own & ~alternate(others.labels)]
            results[f"{name}, the half that chose nothing"] = judged(
                classifier, opened_alone(unseen, classifier)
            )
        return results

    return remembered(f"classifier-laboratories-{seed}-{network}", compute)


def laboratories():
    for network in (False, True):
        print("With the network:" if network else "By default:")
        runs = [other_laboratories(seed, network) for seed in range(3)]
        new_material({name: columns(*(run[name] for run in runs)) for name in runs[0]})


def slides():
    results = held_out_slides()
    new_material(results | {"All": columns(*results.values())})


def new_material(results):
    rows = []
    for name, result in results.items():
        table = columns(result)
        classes, sizes = np.unique(table["truth"], return_counts=True)
        is_right = table["predicted"] == table["truth"]
        n_runs = len(table["drifted"]) if name != "All" else 1
        recall = np.mean([is_right[table["truth"] == c].mean() for c in classes[sizes >= 5 * n_runs]])
        is_counted = ~table["unfamiliar"]
        shares = [is_right.mean(), recall, is_counted.mean()]
        if is_counted.any():
            shares += [is_right[is_counted].mean(), table["confidence"][is_counted].mean()]
        figures = [f"{100 * share:.1f}" for share in shares] + [""] * (5 - len(shares))
        times = [f"{table[sign].sum()} of {len(table[sign])}" for sign in ("matched", "drifted")]
        rows.append([name, *figures, *times])
    header = ["Accuracy", "Mean recall", "Counted", "Their accuracy", "Their confidence"]
    print_table(["", *header, "Matched", "Said to drift"], rows)


def strangers():
    classifier = rotrbm.InvariantClassifier(encoder_of("galaxies"), random_state=0).fit(
        load("galaxies").train
    )
    _, confidence, unfamiliar = summary(
        judged(classifier, rotrbm.read_images(folder("wafers"), like=classifier, grey=False))
    )
    print(
        f"Wafer maps, to a classifier of galaxies: {unfamiliar:.1f}% unfamiliar, confidence {confidence:.1f}%"
    )


def audited(table):
    """How often the intervals hold, in all and in the worst class, and how wide they are."""
    truth = table["truth"]
    names, true = np.unique(truth, return_counts=True)
    held = []
    widths = []
    for seed in AUDITS:
        rows = analysis.draw_sample(table, 100, random_state=seed)
        counts = analysis.audit(table | {f"p_{name}": None for name in names}, rows, truth[rows])
        low, high = (counts[limit][np.isin(counts["class"], names)] for limit in ("low", "high"))
        held.append((low <= true) & (true <= high))
        widths.append(high - low)
    # Wilson's interval for a simple random sample, with the same correction for a finite set.
    rng = np.random.default_rng(0)
    shares = rng.multivariate_hypergeometric(true, 100, len(AUDITS)) / 100
    spread = 1.96**2 * (len(truth) - 100) / (len(truth) - 1) / 100
    wilson = 2 * np.sqrt(spread * shares * (1 - shares) + spread**2 / 4) / (1 + spread)
    coverage = 100 * np.mean(held, axis=0)
    return [
        f"{coverage.mean():.1f}",
        f"{coverage.min():.1f}",
        f"{np.mean(widths) / len(truth) / wilson.mean():.2f}",
    ]


def audits():
    cases = {"kather, all slides held out": columns(*held_out_slides().values())}
    cases |= {f"kather, slide {name}": columns(held_out_slides()[name]) for name in ("HE-03", "HE-06")}
    cases["blood-labs"] = columns(*(other_laboratories(0)[name] for name in LABORATORIES))
    cases |= {name: columns(measured(name)["whole"]) for name in ("jurkat", "wafers")}
    whole = cases["jurkat"]
    is_rare = whole["truth"] == np.unique(whole["truth"])[-1]
    kept = ~is_rare | (np.cumsum(is_rare) <= 0.02 / 0.98 * np.sum(~is_rare))
    cases["jurkat, with a class of 2%"] = {
        name: whole[name][kept] for name in ("truth", "predicted", "confidence")
    }
    rows = []
    for name, table in cases.items():
        rows.append([name, f"{100 * np.mean(table['predicted'] == table['truth']):.1f}", *audited(table)])
    print_table(["", "Accuracy", "Intervals that hold", "In the worst class", "Relative width"], rows)


def refit():
    """What the labelling page does after each change: fit, classify all images, suggest and doubt."""
    data = load("mnist-rot").train.take(slice(10_000))
    encoder = encoder_of("mnist-rot")
    learner = Learner(encoder.transform(data), encoder, 0)
    seconds = []
    for draw in DRAWS:
        rows = drawn(data.labels, 50, draw)
        start = time.perf_counter()
        learned = learner.fit_rows(rows, data.labels[rows])
        learned.probabilities, learned.suggest(24), learned.doubted(24)
        seconds.append(time.perf_counter() - start)
    print(f"A refit with 10,000 images and 500 labels: {np.median(seconds):.2f} s")


def train(other):
    """In processor time, which other work on the machine changes least. A first run also compiles."""
    seconds = []
    for source in (other, Path(rotrbm.__file__).parents[1]):
        with tempfile.TemporaryDirectory() as place:
            command = [sys.executable, "-m", "rotrbm", "train", folder("hep2"), "-o", f"{place}/c.rotrbm"]
            before = os.times()
            subprocess.run(command, env=os.environ | {"PYTHONPATH": str(source)}, check=True)
            seconds.append(sum(os.times()[2:4]) - sum(before[2:4]))
    print(f"train on hep2: {seconds[1]:.1f} s, against {seconds[0]:.1f} s: {seconds[1] / seconds[0]:.2f}")


OTHERS = {
    "slides": slides,
    "laboratories": laboratories,
    "strangers": strangers,
    "audits": audits,
    "refit": refit,
}


def main(names):
    if names[0] == "train":
        train(names[1])
        return
    results = {name: measured(name)["figures"] for name in names if name not in OTHERS}
    if results:
        rows = [[name, *(f"{value:.1f}" for value in result.values())] for name, result in results.items()]
        print_table(["", *next(iter(results.values()))], rows)
    for name in names:
        if name in OTHERS:
            OTHERS[name]()


if __name__ == "__main__":
    main(sys.argv[1:] or [*FOLDERS, *OTHERS])
