"""A page that asks for the class of each image, and gives no hint of what a classifier takes it for."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..images import ImageSet
from ..images.identity import identify
from .page import Pictures, render_blind_page
from .server import App, claimed
from .store import LabelStore


def label_blindly(
    images: ImageSet,
    classes: Sequence[str],
    folder: Path,
    *,
    port: int = 0,
    open_browser: bool = True,
    announce: Callable[[str], None],
    count: Callable[[np.ndarray], pd.DataFrame],
) -> np.ndarray:
    """Have the user label ``images`` in a browser, until they press Done or Ctrl-C.

    Each answer is saved as it is given, in ``folder``/answers.csv, and belongs to the image's content. So
    another call goes on where this one stopped, with the same images or with more.

    Parameters
    ----------
    images : ImageSet
        They are shown in this order, so shuffle them. Their names are not shown.
    classes : sequence of str
        The user may add others.
    folder : Path
    port : int, default=0
        By default a free one.
    open_browser : bool, default=True
    announce : callable
        It is given the page's address.
    count : callable
        From all the answers to the table of `rotrbm.analysis.audit`, with which the page ends.

    Returns
    -------
    ndarray of str, shape (n,)
        "" for an image that got no answer.
    """
    with claimed(folder, port) as listener:
        store = LabelStore(folder / "answers.csv", identify(images), source=images)
        store.inherit([str(name) for name in classes], "audit")
        store.refresh()
        pictures = Pictures(None, images, None)
        page = render_blind_page(pictures, len(images))
        app = App(page, store, pictures, conclude=lambda: _for_page(count(store.snapshot.labels)))
        app.serve(listener, announce, open_browser)
    return store.snapshot.labels


def _for_page(counts: pd.DataFrame) -> dict[str, list[Any]]:
    return {name: counts[name].tolist() for name in ("class", "predicted", "estimate", "low", "high")}
