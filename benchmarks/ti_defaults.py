"""TI-RBM's two sparsity terms beside a plain RBM, with 200 units and 20 epochs. No test split is used.

    python benchmarks/ti_defaults.py

An RBF SVM learns from the features of 3,000 training images and is scored on the validation split. MPEG-7 has
no validation split, so its training split is cross-validated in five folds.
"""

import numpy as np
from sklearn.model_selection import StratifiedKFold

from rotrbm import RBM, TransformationInvariantRBM, datasets
from rotrbm._svm import KernelSVM

SETTINGS = {"n_components": 200, "n_iter": 20, "random_state": 0}
MODELS = {
    "`RBM`": RBM(**SETTINGS),
    'TI-RBM with `sparsity="bias"`': TransformationInvariantRBM(**SETTINGS, sparsity="bias"),
    "TI-RBM with its defaults": TransformationInvariantRBM(**SETTINGS),
}


def accuracy(model, train, validation):
    features, labels = model.fit(train.images).transform(train.images[:3_000]), train.labels[:3_000]
    if validation is not None:
        return (
            KernelSVM().fit(features, labels).accuracy(model.transform(validation.images), validation.labels)
        )
    folds = StratifiedKFold(5).split(features, labels)
    return np.mean(
        [KernelSVM(100).fit(features[a], labels[a]).accuracy(features[b], labels[b]) for a, b in folds]
    )


if __name__ == "__main__":
    mnist, fashion = datasets.load_mnist_rot(), datasets.load_fashion_rot()
    sets = [(mnist.train, mnist.validation), (fashion.train[:5_000], fashion.validation)]
    sets.append((datasets.load_mpeg7().train, None))
    print("| Model | mnist-rot | fashion-rot | MPEG-7 |\n|---|---|---|---|")
    for name, model in MODELS.items():
        print("|", name, *(f"| {accuracy(model, *splits):.1f}" for splits in sets), "|", flush=True)
