"""The page of a classifier's mistakes: what its template and its script are told."""

import os
from typing import Any

import numpy as np
import pandas as pd

from .._atomic import write_file
from .._errors import InputError
from .._parallel import ordered_map
from .._progress import progress
from ..analysis.counting.evaluation import Evaluation
from ..classifier import MOST_LABELLED
from ..estimators import Encoder, ImagesLike, as_encoder
from ..images import as_image_set
from .methods import methods
from .rendering import render
from .thumbnails import Thumbnails

_MOST_DOUBTED = 100
_LARGEST_TILE = 192
# These keep the file small enough to mail.
_MOST_PICTURES = 3_000
_MOST_PIXELS = 24e6
_MOST_CHANNELS = 6
# Where not all images are pictured, a cell of mistakes gets this many for each one of a right cell.
_MISTAKES_FIRST = 4


def write_evaluation(
    path: str | os.PathLike[str],
    evaluation: Evaluation,
    images: ImagesLike,
    *,
    model: Encoder | None = None,
    title: str = "Classifier",
    verbose: bool = False,
) -> None:
    """Write the page of ``train --report``: the confusion matrix, its images, and the labels most in doubt.

    A label is in doubt if the other labels make another class over twice as likely, and the page shows up
    to 100 such. It pictures at most 3,000 images, and fewer if they are large or have many channels. The
    cells of the matrix share those evenly, with mistakes first, and the page has the ids of the rest.

    Parameters
    ----------
    path : path-like
    evaluation : Evaluation
        The result of ``analysis.evaluate``.
    images : array, or the result of ``read_images`` or ``open_images``
        Those whose features were evaluated, with the unlabelled ones.
    model : fitted model, optional
        The one that gave the features, for the page's paragraph of methods.
    title : str, default="Classifier"
    verbose : bool, default=False
    """
    images = as_image_set(images)
    learned = evaluation.learned
    if len(images) != (n_evaluated := len(learned.source.points.features)):
        raise InputError(f"{n_evaluated:,} images were evaluated, and the page was given {len(images):,}.")
    thumbnails = Thumbnails(None, images, None, _MOST_CHANNELS, _LARGEST_TILE)
    doubted = learned.doubted(len(learned.rows))
    table = _verdicts(evaluation)
    pictured = _pictured(table, doubted[:_MOST_DOUBTED], _room(thumbnails))

    # In the page, an image's number is its place in this order, in which the pictured ones come first.
    order = pd.Index(np.concatenate([pictured, np.setdiff1d(table.index, pictured)]))
    table = table.loc[order].reset_index(drop=True)
    data = {
        "ids": images.ids[order].astype(str).tolist(),
        "labelNames": evaluation.classes.astype(str).tolist(),
        **table.round(3).to_dict("list"),
        "doubted": order.get_indexer(doubted).tolist(),
        "mostDoubted": _MOST_DOUBTED,
        "pictured": len(pictured),
        "look": thumbnails.look,
        "sheets": _sheets(thumbnails, pictured, verbose),
    }
    encoder = as_encoder(learned.source.points.features if model is None else model, images)
    page = render(
        __package__,
        "evaluation",
        ["evaluation.css", "sheets.js", "matrix.js", "evaluation.js"],
        title=title,
        data=data,
        evaluation=evaluation,
        most_labelled=MOST_LABELLED,
        methods=methods(encoder, images, _analysis(evaluation), learned.source.seed),
    )
    write_file(path, page)


def _analysis(evaluation: Evaluation) -> str:
    """The page's own part of the methods."""
    n_labelled = len(evaluation.learned.known.features)  # with those of an earlier classifier
    sentences = [
        f"A classifier of {len(evaluation.classes):,} classes was learned from {n_labelled:,} "
        "labelled images by kernel ridge regression, whose kernel joined the features with a graph of "
        "nearest neighbours among labelled and unlabelled images.",
    ]
    if evaluation._has_network:
        sentences += [
            "Its probabilities were pooled with those of a rotation-equivariant convolutional network, which "
            "was trained on the same images.",
            f"It was tested on {len(evaluation.rows):,} of them, which were held out of both.",
        ]
    else:
        sentences.append(
            f"It was tested on {len(evaluation.rows):,} of them by {evaluation.folds}-fold cross-validation."
        )
    if evaluation.n_groups < len(evaluation.rows):
        sentences.append(
            f"Images that belonged together were kept in one fold, in {evaluation.n_groups:,} groups."
        )
    sentences.append(
        f"Its accuracy was {evaluation.accuracy:.1%} (standard error {100 * evaluation.standard_error:.1f} "
        f"points), and the mean over the classes was {evaluation.balanced_accuracy:.1%}."
    )
    return " ".join(sentences)


def _verdicts(evaluation: Evaluation) -> pd.DataFrame:
    """For each labelled row, its class, what the test took it for, and what all the other labels suggest.

    Classes are numbers, and an image that was not tested was taken for -1.
    """
    learned = evaluation.learned
    columns = {"label": learned.codes, "predicted": -1, "confidence": 0.0}
    columns |= {"suggested": learned.left_out.argmax(axis=1), "support": learned.left_out.max(axis=1)}
    table = pd.DataFrame(columns, index=learned.rows).astype({"support": float})
    table.loc[evaluation.rows, "predicted"] = pd.Index(evaluation.classes).get_indexer(evaluation.predicted)
    table.loc[evaluation.rows, "confidence"] = evaluation.confidence.astype(float)
    return table


def _room(thumbnails: Thumbnails) -> int:
    """How many images the page can picture."""
    look: dict[str, Any] = thumbnails.look
    planes = 1 if look["colour"] else len(look["channels"])
    return min(_MOST_PICTURES, int(_MOST_PIXELS / (planes * look["tile"] ** 2)))


def _pictured(table: pd.DataFrame, doubted: np.ndarray, room: int) -> np.ndarray:
    """The doubted rows, and then from each cell in turn the surest that is left. They are sorted."""
    tested = table[table["predicted"] >= 0].sort_values("confidence", ascending=False, kind="stable")
    turn = tested.groupby(["label", "predicted"]).cumcount()
    turn = turn.where(tested["label"] != tested["predicted"], _MISTAKES_FIRST * turn + 0.5)
    wanted = pd.unique(np.concatenate([doubted, turn.sort_values(kind="stable").index]))
    return np.sort(wanted[:room])


def _sheets(thumbnails: Thumbnails, rows: np.ndarray, verbose: bool) -> list[dict[str, Any]]:
    sheets = []
    with progress("Drawing thumbnails", len(rows), verbose) as advance:
        for sheet in ordered_map(lambda part: thumbnails.sheet(part, "original"), thumbnails.sheets(rows)):
            sheets.append(sheet)
            advance(len(sheet["ranges"][0]))
    return sheets
