"""The output folder of ``rotrbm label``: its files, and the rule that no classifier in it is ever lost."""

import json
import shutil
import zipfile
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from .._atomic import atomic_path, keep_copy, write_file
from .._errors import InputError
from .._provenance import file_digest
from ..analysis import tabulate
from ..estimators import Encoder, InvariantClassifier, without_images
from ..images import ImageSet
from ..tables.history import History, history_path
from .store import LabelStore

#: An array, and plain JSON values that go with it.
Cached = tuple[np.ndarray, Any]

# Features of one image differ by rounding. Those of two images differ by about the set's spread.
_SAME_IMAGE = 0.02


class Folder:
    """The paths of the files in ``path``. Only this class replaces or removes the classifier."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.labels = path / "labels.csv"
        self.classifier = path / "classifier.rotrbm"
        #: A copy of the classifier that the labels are added to.
        self.earlier = path / "earlier.rotrbm"
        self.encoder = path / "encoder.rotrbm"
        self.encoder_options = path / "encoder.json"
        self.cache = path / "cache.npz"
        self.identities = path / "identities.npz"
        self._record = path / "classifier.json"
        self._earlier_features = path / "earlier.npz"

    @property
    def has_labels(self) -> bool:
        return self.labels.exists() or history_path(self.labels).exists()

    @property
    def is_of_earlier_release(self) -> bool:
        """Such a folder does not say what its images held, nor who wrote its classifier."""
        return self.labels.exists() and (self.path / "classes.json").exists() and not self._record.exists()

    def is_classifier(self, path: Path | None) -> bool:
        return path is not None and self.classifier.exists() and self.classifier.samefile(path)

    def learned_by(self, path: Path) -> set[str]:
        """The keys that the classifier at ``path`` has learned from, if it is the folder's own."""
        digests, learned_from = self._read_record()
        return learned_from if file_digest(path) in digests else set()

    def take_over(self, store: LabelStore, source: Path, given: Path | None) -> list[Path]:
        """Make sure that labelling ``source`` here loses nothing, or refuse.

        ``given`` is the file of a classifier to build on. It returns the copies that it had to make.
        """
        digests, learned_from = self._read_record()
        digest = file_digest(self.classifier) if self.classifier.exists() else None
        given_digest = None if given is None else file_digest(given)
        is_given = digest is not None and digest == given_digest
        is_own = digest is None or digest in digests
        if digest is None:
            learned_from = set()

        if not is_given:
            if not is_own and not self.is_of_earlier_release:
                raise InputError(self._refusal(f"{self.classifier} was not made by labelling in", source))
            # Labels of other images may stay beside a classifier that has inherited them.
            inherited = self.earlier.exists() and not learned_from
            none_here = store.n_absent == store.n_labels > 0 and not inherited
            if none_here or (learned_from and learned_from.isdisjoint(store.keys)):
                raise InputError(self._refusal(f"No image of {source} is one that was labelled in", source))

        labelled = {key for key, code in zip(store.keys, store.snapshot.codes, strict=True) if code >= 0}
        can_be_made_again = is_own and learned_from <= labelled
        earlier_digest = file_digest(self.earlier) if self.earlier.exists() else None
        is_new_base = given_digest not in (None, earlier_digest)
        # To build on the folder's own classifier would fix its labels for good, also those that have been
        # taken off since, or that were never saved. That is only needed for images that are not here.
        has_other_source = earlier_digest is not None or store.n_labels > 0
        if self.is_classifier(given) and is_own and learned_from <= set(store.keys) and has_other_source:
            is_new_base = False

        copies = []
        is_the_base = is_given if is_new_base else digest == earlier_digest
        if digest is not None and not is_the_base and (is_new_base or not can_be_made_again):
            copies.append(keep_copy(self.classifier))
        if is_new_base and earlier_digest is not None:
            copies.append(keep_copy(self.earlier))
        if given is not None and is_new_base:
            with atomic_path(self.earlier) as temporary:
                shutil.copyfile(given, temporary)
            # The cache is about to be of other images.
            if features := self._labelled_features():
                keep(self._earlier_features, "", np.stack(list(features.values())), list(features))
        self._write_record([digest], learned_from if can_be_made_again else ())
        return copies

    def without_taken_off(self, classifier: InvariantClassifier, store: LabelStore) -> InvariantClassifier:
        """``classifier`` to build on, less the absent images whose labels were taken off in the sheet."""
        keys = store.history.taken_off() - set(store.keys)
        features = self._labelled_features() if keys else {}
        gone = [features[key] for key in keys & features.keys()]
        return without_images(classifier, np.stack(gone)) if gone else classifier

    def write_classifier(self, classifier: InvariantClassifier | None, keys: Collection[str]) -> None:
        """Save a ``classifier`` that has learned from the images with ``keys``, or remove the old one."""
        digest = file_digest(self.classifier) if self.classifier.exists() else None
        if digest is not None and digest not in self._read_record()[0]:
            raise InputError(
                f"Another program has written {self.classifier}, so it is not updated; move it away. "
                "Your labels are saved."
            )
        if classifier is None:
            self.classifier.unlink(missing_ok=True)
            return
        with atomic_path(self.classifier) as temporary:
            classifier.save(temporary)
            # Both are listed, in case the process is killed before the new file is in place.
            self._write_record([digest, file_digest(temporary)], keys)

    def replaced_images(self, readings: Iterable[tuple[Encoder, ImageSet]], ids: Collection[str]) -> set[str]:
        """Those of ``ids`` that named other images when an earlier release labelled here.

        Its cache has their features. Each of ``readings`` is a model that may have made those, with the
        images as it reads them.
        """
        cached = recall(self.cache, None)
        if cached is None:
            return set()
        old_features, overview = cached
        old_rows = {name: row for row, name in enumerate(overview["ids"])}
        spread = np.linalg.norm(old_features - old_features.mean(axis=0), axis=1).mean()
        doubted = old_rows.keys() & set(ids)
        for model, images in readings if doubted else ():
            images = images[images.obs.index.isin(doubted)]
            if not len(images):
                continue
            features = tabulate(model, images).features
            old = old_features[[old_rows[name] for name in images.ids.tolist()]]
            if features.shape == old.shape:
                doubted -= set(images.ids[np.linalg.norm(features - old, axis=1) <= _SAME_IMAGE * spread])
            if not doubted:
                break
        return doubted

    def _labelled_features(self) -> dict[str, np.ndarray]:
        """The features of each key that was learned here, by which alone a classifier knows its images."""
        found: dict[str, np.ndarray] = {}
        if kept := recall(self._earlier_features, None):
            found = dict(zip(kept[1], kept[0], strict=True))
        learned_from = self._read_record()[1]
        if learned_from and (cached := recall(self.cache, None)):
            features, overview = cached
            found = {key: row for key, row in found.items() if len(row) == features.shape[1]}
            by_id = dict(zip(overview["ids"], features, strict=True))
            for key, (name, *_) in History(self.labels).state["images"].items():
                if key in learned_from and name in by_id:
                    found[key] = by_id[name]
        return found

    def _refusal(self, cause: str, source: Path) -> str:
        cure = "give another output"
        if self.classifier.exists():
            cure += (
                f", or add to that classifier with: rotrbm label {self.classifier} {source} -o {self.path}"
            )
        return f"{cause} {self.path}; {cure}"

    def _read_record(self) -> tuple[list[str], set[str]]:
        """The digests that the folder's own classifier may have, and the keys that it learned from."""
        try:
            record = json.loads(self._record.read_bytes())
            return list(record["digests"]), set(record["images"])
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return [], set()

    def _write_record(self, digests: list[str | None], keys: Collection[str]) -> None:
        record = {"digests": list(filter(None, digests)), "images": sorted(keys)}
        write_file(self._record, json.dumps(record).encode())


def recall(path: Path, key: str | None) -> Cached | None:
    """What was kept under ``key``, or under any for None, unless the file is missing or damaged."""
    unusable = (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile)
    with suppress(*unusable), path.open("rb") as file, np.load(file) as kept:
        if key is None or kept["key"] == key:
            return kept["features"], json.loads(kept["overview"].tobytes())
    return None


def keep(path: Path, key: str, features: np.ndarray, overview: Any) -> None:
    with atomic_path(path) as temporary:
        np.savez(temporary, key=key, features=features, overview=json.dumps(overview).encode())
