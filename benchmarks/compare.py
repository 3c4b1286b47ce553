"""The encoder beside pixels, Zernike moments, DINOv2 and IRI-RBM, on the same images and splits.

    python benchmarks/compare.py [SET ...]

DINOv2 takes about half an hour on two cores. Features are kept in .benchmarks/, so a run resumes.
"""

import sys
import time
from functools import cache

import baselines
import numpy as np
from common import CACHE, SETS, load, mirrored, print_table, remembered, svm_accuracy
from sklearn.metrics import pairwise_distances_argmin
from sklearn.model_selection import StratifiedKFold

import rotrbm
from rotrbm._atomic import atomic_path

METHODS = {
    "pixels": "Pixels",
    "zernike": "Zernike",
    "dinov2": "DINOv2-small",
    "iri": "IRI-RBM",
    "encoder": "Encoder",
}
SIDES = {"pixels": 40, "zernike": 64, "dinov2": 112, "iri": 40}


@cache
def images_and_labels(name):
    """Training then test images, and how many train. The large sets are cut to what DINOv2 can encode."""
    data = load(name)
    train, test = data.train[:3_000], data.test[:2_000]
    return (
        np.concatenate([train.images, test.images]),
        np.concatenate([train.labels, test.labels]),
        len(train),
    )


@cache
def encoder_of(name):
    images, _, n_train = images_and_labels(name)
    return rotrbm.InvariantEncoder(reflections=mirrored(name), random_state=0).fit(images[:n_train])


def prepared(name, method):
    """Baselines get the encoder's own preparation: centred, scaled and bright on dark."""
    images = images_and_labels(name)[0]
    if not mirrored(name):  # the rotated sets come that way
        return images
    framed = encoder_of(name).prepare(images, SIDES[method])
    return 1 - framed if encoder_of(name).preparation_["gain"][0] < 0 else framed


def extractor(name, method):
    """A function from images to features, fitted if it learns, and the images that it takes."""
    images, _, n_train = images_and_labels(name)
    if method == "encoder":
        return encoder_of(name).transform, images
    images = prepared(name, method)
    if method == "iri":
        model = rotrbm.RotationInvariantRBM(
            n_rotations=16, reflections=mirrored(name), n_iter=40, random_state=0
        )
        return model.fit(images[:n_train]).transform, images
    return {
        "pixels": lambda x: x.reshape(len(x), -1),
        "zernike": baselines.zernike,
        "dinov2": baselines.dinov2,
    }[method], images


def features_of(name, method):
    path = CACHE / f"{name}-{method}.npy"
    if not path.exists():
        extract, images = extractor(name, method)
        with atomic_path(path) as temporary:
            np.save(temporary, extract(images))
    return np.load(path)


def best_variant(features, labels, n_train, method):
    """A baseline's features whole or in part, standardised or not: what cross-validates best in training."""
    if method == "encoder":
        return features
    variants = [features]
    if method == "zernike":
        variants += [np.sqrt(features), features[:, :25]]  # degree 8 has 25 moments
    if method == "dinov2":
        variants += [features[:, :384]]  # the class token alone
    variants += [
        (v - v[:n_train].mean(axis=0)) / (v[:n_train].std(axis=0) + 1e-3 * v.std()) for v in variants
    ]
    folds = list(StratifiedKFold(3).split(features[:n_train], labels[:n_train]))
    return max(variants, key=lambda v: sum(svm_accuracy(v[a], labels[a], v[b], labels[b]) for a, b in folds))


def scores(name, method):
    _, labels, n_train = images_and_labels(name)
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


def images_per_second(name, method):
    extract, images = extractor(name, method)
    some = images[: 64 if method == "dinov2" else 1_000]
    extract(some[:8])
    start = time.perf_counter()
    extract(some)
    return len(some) / (time.perf_counter() - start)


def main(names):
    results = {
        (n, m): remembered(f"compare-{n}-{m}", lambda n=n, m=m: scores(n, m)) for n in names for m in METHODS
    }
    for measure in results[names[0], "encoder"]:
        rows = [[label, *(f"{results[n, m][measure]:.1f}" for n in names)] for m, label in METHODS.items()]
        print_table([measure, *names], rows)
    timed = "plankton" if "plankton" in names else names[0]
    rows = [[label, f"{images_per_second(timed, m):,.0f}"] for m, label in METHODS.items() if m != "pixels"]
    print_table(["Images per second", timed], rows)


if __name__ == "__main__":
    main(sys.argv[1:] or SETS)
