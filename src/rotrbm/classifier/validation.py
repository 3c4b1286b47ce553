"""What a fit would take its own labelled images for, had it never seen their labels."""

from typing import NamedTuple

import numpy as np

from .regression import Examples, Kernel, Points, Ridge, calibrate, calibrated, one_hot

_FOLDS = 10
# With more examples than this, one image hardly moves the others' scores, and no fold is fitted again.
_MOST_REFITTED = 1_000


class Training(NamedTuple):
    """The examples that a fit has learned from."""

    examples: Examples
    kernel: Kernel
    #: Each example's scores, had it been left out with its copies.
    scores: np.ndarray

    def find(self, origins: np.ndarray) -> np.ndarray:
        """The position among the examples of the image with each of ``origins``, or -1."""
        images = np.flatnonzero(~self.examples.is_copy)
        present, first = np.unique(self.examples.origins[images], return_index=True)
        positions = np.full(max(origins.max(initial=0), present.max()) + 1, -1)
        positions[present] = images[first]
        return positions[origins]

    def held_out(self, positions: np.ndarray, points: Points) -> np.ndarray:
        """The probabilities of the examples at ``positions``, by cross-validation among those alone.

        Each is learned from as it is, and tested as its row of ``points``.

        ``scores`` are not enough, because the calibration has seen every label. With a few labels for each
        of many classes, that flatters by 5 points or more.
        """
        examples = self.examples
        n_classes = self.scores.shape[1]
        gram = None
        if len(examples.codes) <= _MOST_REFITTED:
            gram = self.kernel(examples.points, examples.points)
            to_examples = self.kernel(points, examples.points)

        # The classes are dealt out evenly, and the files that show one image share a fold.
        fold_of_origin = np.full(examples.origins.max() + 1, -1)
        by_class = positions[np.argsort(examples.codes[positions], kind="stable")]
        fold_of_origin[examples.origins[by_class]] = np.arange(len(positions)) % _FOLDS
        folds = fold_of_origin[examples.origins]

        # The features are not needed again, and would be copied for each fold.
        labels_only = examples._replace(features=examples.features[:, :0], places=examples.places[:, :0])
        chances = np.zeros((len(positions), n_classes))
        for fold in np.unique(folds[positions]):
            is_tested = folds[positions] == fold
            kept = np.flatnonzero(folds != fold)
            others = labels_only.take(kept)
            if gram is None:
                scores = self.scores[positions[is_tested]]
                others_scores = self.scores[kept]
            else:
                ridge = Ridge(gram[np.ix_(kept, kept)], one_hot(others.codes, n_classes), others.penalties)
                scores = to_examples[np.ix_(is_tested, kept)] @ ridge.weights
                others_scores = ridge.left_out(others.origins)
            testable = others.testable()
            calibration = calibrate(others_scores[testable], others.codes[testable])
            chances[is_tested] = calibrated(scores, calibration, int(testable.sum()))
        return chances
