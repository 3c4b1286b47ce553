"""The encoder's test figures on the full splits, with its defaults, and its invariance.

python benchmarks/encoder.py [--accuracy] [SET ...]

With --accuracy, only the SVM's accuracy is measured.
"""

import sys
from functools import partial

import numpy as np
from common import SETS, encoder_of, load, print_table, remembered, svm_accuracy, take
from scipy.optimize import linear_sum_assignment
from sklearn.metrics.cluster import contingency_matrix

import rotrbm
from rotrbm import metrics
from rotrbm.datasets._rotate import rotate_like_larochelle
from rotrbm.reproduce.methods import OFF_GRID

SEEDS = range(3)


def accuracy(name, seed):
    (train, _, test), encoder = load(name), encoder_of(name, seed)
    return svm_accuracy(encoder.transform(train), train.labels, encoder.transform(test), test.labels)


def structure(name):
    (train, _, test), encoder = load(name), encoder_of(name)
    some = take(test, np.random.default_rng(0).permutation(len(test))[:300])
    turns = np.random.default_rng(0).uniform(0, 360, len(some))
    clustering = rotrbm.InvariantClustering(len(set(train.labels)), encoder=encoder, random_state=0)
    table = contingency_matrix(train.labels, clustering.fit(train).labels_)
    gammas = metrics.gamma_score(
        lambda x: encoder.transform(some.chunk(slice(None), x)), some.images, OFF_GRID
    )
    return {
        "In the right cluster (%)": 100 * table[linear_sum_assignment(-table)].sum() / table.sum(),
        # A score can pass 1 where images tend to point one way, which must not make up for a low one.
        "Mean γ-score off the grid": float(np.nanmean(np.minimum(gammas, 1))),
        "Median angle error (°)": float(
            np.median(metrics.turn_errors(encoder.predict_angle, some.images, turns))
        ),
        "Features": len(encoder.get_feature_names_out()),
    }


def handedness():
    """Clockwise against anticlockwise spirals, without ``reflections``."""
    train, test = (take(split, np.char.find(split.ids, "cw_") >= 0) for split in load("galaxies")[::2])
    encoder = rotrbm.InvariantEncoder(random_state=0).fit(load("galaxies").train)
    known, truth = (np.char.find(split.ids, "acw_") >= 0 for split in (train, test))
    return svm_accuracy(encoder.transform(train), known, encoder.transform(test), truth)


def upright_training():
    """Encoder and SVM see only upright digits; the same test digits are shown upright, then turned."""
    data = rotrbm.datasets.load_mnist()
    train, test = data.train[:10_000], data.test
    encoder = rotrbm.InvariantEncoder(random_state=0)
    features = encoder.fit_transform(train.images)
    turned = rotate_like_larochelle(test.images, np.random.default_rng(0).uniform(0, 360, len(test)))
    return [
        svm_accuracy(features, train.labels, encoder.transform(x), test.labels) for x in (test.images, turned)
    ]


def accuracy_over_seeds(name):
    scores = [remembered(f"encoder-{name}-{seed}", partial(accuracy, name, seed)) for seed in SEEDS]
    return f"{np.mean(scores):.2f} ± {np.std(scores, ddof=1):.2f}"


def main(names):
    rows = []
    for name in names:
        rest = remembered(f"structure-{name}", partial(structure, name))
        figures = [f"{value:.{digits}f}" for value, digits in zip(rest.values(), (1, 3, 2, 0), strict=True)]
        rows.append([name, accuracy_over_seeds(name), *figures])
        print(*rows[-1], file=sys.stderr)
    print_table(["", "SVM accuracy (%)", *rest], rows)
    if "galaxies" in names:
        print(f"Spirals' handedness: {remembered('encoder-handedness', handedness):.1f}%")
    if "mnist-rot" in names:
        upright, turned = remembered("encoder-upright", upright_training)
        print(f"Trained on upright digits: {upright:.2f}% on upright ones, and {turned:.2f}% on turned ones")


if __name__ == "__main__":
    chosen = [name for name in sys.argv[1:] if name != "--accuracy"] or SETS
    if "--accuracy" in sys.argv:
        print_table(["", "SVM accuracy (%)"], [[name, accuracy_over_seeds(name)] for name in chosen])
    else:
        main(chosen)
