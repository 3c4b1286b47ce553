"""The paragraph that ends each report, in the words of a paper's methods."""

from .. import __version__
from .._messages import counted
from .._provenance import versions
from ..estimators import BaseRBM, Encoder, ObjectEncoder, Precomputed, PretrainedEncoder, name_to_show
from ..images import ImageSet
from ..images.settings import Settings

_PAPER = "Giuffrida and Tsaftaris, IEEE Trans. Image Process. 29, 2166–2175, 2020"


def methods(model: Encoder, images: ImageSet, analysis: str, seed: int | None) -> str:
    """The software, the images and the features, and then a report's own sentences about its ``analysis``."""
    used = versions()
    sentences = [
        f"Images were analysed with rotrbm {__version__} (Python {used['python']}, NumPy {used['numpy']}, "
        f"scikit-learn {used['scikit-learn']}).",
        *_of_images(images),
        *_of_features(model),
        analysis,
        "" if seed is None else f"The random seed was {seed}.",
    ]
    return " ".join(filter(None, sentences))


def _of_images(images: ImageSet) -> list[str]:
    settings = images.settings
    if settings is None:
        return [f"The set had {counted(len(images), 'image')}."]
    sentences = [_source(images, settings)]
    if left_out := {reason: count for reason, count in images.left_out.items() if count}:
        reasons = "; ".join(f"{count:,} {reason}" for reason, count in left_out.items())
        sentences.append(f"Some objects were left out ({reasons}).")
    if images.skipped:
        sentences.append(f"Unreadable files were left out ({len(images.skipped):,}).")
    sentences.append(settings.describe().replace("Images are", "They were", 1))
    if images.has_files and images.reader.matching is not None:
        sentences.append(
            "Where a slide or folder had another stain, its colours were matched to those of the training "
            "images by one affine map (the linear Monge-Kantorovich map)."
        )
    return sentences


def _source(images: ImageSet, settings: Settings) -> str:
    if not images.cutouts:
        return f"The set had {counted(len(images), 'image')}."
    fields = counted(len(images.fields), "field")
    if settings.find is not None:
        return f"A rotation-equivariant U-Net found {len(images):,} nuclei in {fields}."
    noun = "tile" if settings.tiles else "object"
    return f"The set had {counted(len(images), noun)} from {fields}."


def _of_features(encoder: Encoder) -> list[str]:
    if isinstance(encoder, Precomputed):
        return ["Their features were computed beforehand."]
    if isinstance(encoder, PretrainedEncoder):
        name = name_to_show(encoder)
        return [f"Features came from the pretrained network {name}, averaged over quarter turns."]
    if not isinstance(encoder, ObjectEncoder | BaseRBM):
        return [f"Features came from {encoder}."]
    count = f"{len(encoder.get_feature_names_out()):,}"  # type: ignore[union-attr]
    if isinstance(encoder, ObjectEncoder):
        sentences = [
            f"Each was described by {count} rotation-invariant features, learned without labels by an "
            f"encoder (recipe {encoder.recipe_['version']}) that builds on rotation-invariant restricted "
            f"Boltzmann machines ({_PAPER}).",
            f"Its preparation of the images was: {encoder.describe_preparation()}.",
        ]
    else:
        sentences = [
            f"Each was described by {count} features of a restricted Boltzmann machine "
            f"({type(encoder).__name__}; {_PAPER}), trained without labels."
        ]
    mirrors = "alike" if vars(encoder).get("reflections") else "different"
    return [*sentences, f"Mirror images counted as {mirrors}."]
