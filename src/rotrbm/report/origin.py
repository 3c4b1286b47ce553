"""What a saved model is and how it was made, as ``rotrbm info MODEL`` prints it."""

from collections.abc import Iterator

from sklearn.base import BaseEstimator

from .._messages import counted, some
from .._provenance import Digest, Step
from ..estimators import (
    Assay,
    InvariantClassifier,
    InvariantClustering,
    ObjectEncoder,
    Precomputed,
    class_order,
    provenance_of,
)
from ..images.settings import Settings


def describe_model(model: BaseEstimator, most_names: int | None = None) -> Iterator[str]:
    """Lines of text. The first says what kind of model it is."""
    encoder = model.encoder_ if isinstance(model, Assay) else vars(model).get("encoder_", model)
    yield _kind(model, most_names)
    yield f"Features: {_features(encoder)}."
    if isinstance(model, InvariantClassifier) and model.network:
        yield f"Network: it has {model.network_weight_:.0%} of the weight, and the kernel has the rest."
    if reading := vars(model).get("reading_") or vars(encoder).get("reading_"):
        yield Settings.from_dict(reading).describe()
    if isinstance(encoder, ObjectEncoder):
        yield f"Preparation: {encoder.describe_preparation()}."
    steps = provenance_of(model)
    if not steps:
        yield from ("", "The file does not say how it was made. Releases before 0.3 did not record that.")
    for number, step in enumerate(steps):
        yield ""
        yield f"{'Then' if number else 'Made by'}: {step['command']}"
        yield from (f"  {line}" for line in _details(step))


def _kind(model: BaseEstimator, most_names: int | None) -> str:
    if isinstance(model, Assay):
        control = model.design_["control"]
        if not model.scores:
            return "an assay that was made without working controls, and so gives only features"
        if "direction" in model.scorer_:
            return f"an assay that scores from the control {control} (0) to {model.design_['positive']} (1)"
        return f"an assay that ranks by the distance from the control {control}"
    if isinstance(model, InvariantClassifier):
        classes = class_order(model)
        return f"a classifier of {len(classes)} classes: {some(classes, most_names or len(classes))}"
    if isinstance(model, InvariantClustering):
        return f"a clustering into {counted(model.n_clusters_, 'cluster')}"
    return "a model that gives features"


def _features(encoder: BaseEstimator) -> str:
    if isinstance(encoder, Precomputed):
        return f"{encoder.n_features_in_:,}, precomputed"
    text = f"{len(encoder.get_feature_names_out()):,}, from {type(encoder).__name__}"
    if isinstance(encoder, ObjectEncoder):
        text += f" with recipe {encoder.recipe_['version']}"
    return text + (", alike for mirror images" if vars(encoder).get("reflections") else "")


def _details(step: Step) -> Iterator[str]:
    yield f"Seed: {'not fixed' if step['seed'] is None else step['seed']}"
    for role, digest in step["inputs"].items():
        yield f"Input {role.replace('_', ' ')}: {_extent(digest)}, SHA-256 {digest['sha256']}"
    if labels := step["labels"]:
        yield f"Labels: {labels['count']:,}, SHA-256 {labels['sha256']}"
    yield "Versions: " + ", ".join(f"{name} {version}" for name, version in step["versions"].items())


def _extent(digest: Digest) -> str:
    if "n_files" in digest:
        return digest["name"] + ("" if digest["n_files"] == 1 else f" ({counted(digest['n_files'], 'file')})")
    text = f"an array of {counted(digest['n_images'], 'image')}"
    return text + (f" ({digest['n_digested']:,} of them digested)" if "n_digested" in digest else "")
