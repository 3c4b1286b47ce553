"""The encoder beside pixels, classical measurements, Zernike moments and DINOv2, on the same splits.

    python benchmarks/compare.py [SET ...]

DINOv2 takes about an hour on two cores. Features are kept in .benchmarks/, so a run resumes.
"""

import re
import sys
from functools import cache, partial

import baselines
import numpy as np
from common import (
    SETS,
    encoder_of,
    joined,
    load,
    mirrored,
    print_table,
    remembered,
    remembered_array,
    svm_accuracy,
    take,
)
from sklearn.metrics import pairwise_distances_argmin
from sklearn.model_selection import LeaveOneGroupOut, StratifiedKFold

import rotrbm
from rotrbm.analysis import pixel_features

METHODS = {
    "pixels": "Pixels",
    "classical": "Classical measurements",
    "zernike": "Zernike",
    "dinov2": "DINOv2-small",
    "encoder": "Encoder",
}
SIDES = {"pixels": 32, "zernike": 64, "dinov2": 112}


@cache
def images_of(name):
    """Training then test images, and how many train. The large sets are cut to what DINOv2 can encode."""
    train, test = take(load(name).train, slice(3_000)), take(load(name).test, slice(2_000))
    return joined(train, test), len(train)


@cache
def preparer(name):
    return rotrbm.InvariantEncoder(2, reflections=True, random_state=0).fit(load(name).train.images)


def prepared(name, method):
    """The baselines get objects that are centred, scaled and bright on dark, and dim channels stretched."""
    data, n_train = images_of(name)
    images = data.images
    if name in ("plankton", "mpeg7") and method in SIDES:
        images = preparer(name).prepare(images, SIDES[method])
    if name == "jurkat":
        low, high = np.percentile(images[:n_train], [0.1, 99.9], axis=(0, 1, 2)).astype(np.float32)
        images = np.clip((images - low) / (high - low), 0, 1)
    dark = name == "plankton" or (name in ("pbc", "kather") and method != "dinov2")
    return 1 - images if dark else images


def extract(name, method):
    data, n_train = images_of(name)
    if method == "encoder":
        cut = rotrbm.InvariantEncoder(random_state=0)
        return (encoder_of(name) if mirrored(name) else cut.fit(take(data, slice(n_train)))).transform(data)
    classical = partial(baselines.classical, scales=data.scales)
    functions = {
        "pixels": pixel_features,
        "classical": classical,
        "zernike": baselines.zernike,
        "dinov2": baselines.dinov2,
    }
    return functions[method](prepared(name, method))


def features_of(name, method):
    return remembered_array(f"{name}-{method}", partial(extract, name, method))


def best_variant(features, labels, n_train, method):
    """A baseline's features whole or in part, standardised or not: what cross-validates best in training."""
    if method == "encoder":
        return features
    variants = [features]
    if method == "zernike":
        to_degree_8 = features.reshape(len(features), -1, 81)[:, :, :25].reshape(len(features), -1)
        variants += [np.sqrt(features), to_degree_8]
    if method == "dinov2":
        variants += [features[:, :384]]  # the class token alone
    variants += [
        (v - v[:n_train].mean(axis=0)) / (v[:n_train].std(axis=0) + 1e-3 * v.std()) for v in variants
    ]
    folds = list(StratifiedKFold(3).split(features[:n_train], labels[:n_train]))
    return max(variants, key=lambda v: sum(svm_accuracy(v[a], labels[a], v[b], labels[b]) for a, b in folds))


def scores(name, method):
    labels, n_train = images_of(name)[0].labels, images_of(name)[1]
    features = best_variant(features_of(name, method), labels, n_train, method)
    train, test, known, truth = features[:n_train], features[n_train:], labels[:n_train], labels[n_train:]
    rng = np.random.default_rng(0)
    draws = [
        np.concatenate([rng.permutation(np.flatnonzero(known == label))[:10] for label in np.unique(known)])
        for _ in range(10)
    ]
    return {
        "SVM": svm_accuracy(train, known, test, truth),
        "1-NN": 100 * float(np.mean(known[pairwise_distances_argmin(test, train)] == truth)),
        "SVM, ten labels a class": float(
            np.mean([svm_accuracy(train[d], known[d], test, truth) for d in draws])
        ),
    }


def by_slide(method):
    """Each slide of kather is tested in turn, with an SVM that saw only the other slides' labels."""
    data, n_train = images_of("kather")
    features, labels = best_variant(features_of("kather", method), data.labels, n_train, method), data.labels
    slides = [re.search(r"HE-\d+", name)[0] for name in data.ids]
    folds = LeaveOneGroupOut().split(features, groups=slides)
    return sum(len(b) * svm_accuracy(features[a], labels[a], features[b], labels[b]) for a, b in folds) / len(
        labels
    )


def main(names):
    results = {
        (n, m): remembered(f"compare-{n}-{m}", lambda n=n, m=m: scores(n, m)) for n in names for m in METHODS
    }
    for measure in results[names[0], "encoder"]:
        rows = [[label, *(f"{results[n, m][measure]:.1f}" for n in names)] for m, label in METHODS.items()]
        print_table([measure, *names], rows)
    if "kather" in names:
        rows = [
            [label, f"{remembered(f'slides-{m}', partial(by_slide, m)):.1f}"] for m, label in METHODS.items()
        ]
        print_table(["SVM", "kather, with folds by slide"], rows)


if __name__ == "__main__":
    main(sys.argv[1:] or SETS)
