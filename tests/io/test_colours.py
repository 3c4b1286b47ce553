"""Matching the colours of stained pictures to the training images'."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter

import rotrbm
from rotrbm import analysis
from rotrbm.cli import main
from rotrbm.images.colours.maps import ColourMap, Moments, fit_map
from rotrbm.io import ReadingWarning, open_images, read_images

#: The share of a tile that nuclei cover, and how dense its pink is.
KINDS = {"dense": (0.3, 0.4), "loose": (0.1, 0.4), "pale": (0.1, 0.15)}
STAINS = np.array([[1.1, 1.4, 0.6], [0.15, 1.0, 0.3]])
OTHER_STAINS = np.array([[0.8, 0.6, 0.15], [0.4, 0.5, 0.5]])


def tissue(n, seed, stains=STAINS, light=(240, 235, 240), kinds=tuple(KINDS)):
    """Tiles of two stains, and their kinds."""
    rng = np.random.default_rng(seed)
    labels = np.resize(kinds, n)
    cover, pink = np.array([KINDS[label] for label in labels]).T * rng.uniform(0.85, 1.15, (2, n))
    spots, fibres = gaussian_filter(rng.normal(size=(2, n, 32, 32)), 1.5, axes=(2, 3))
    levels = np.array([np.quantile(tile, 1 - share) for tile, share in zip(spots, cover, strict=True)])
    nuclei = np.clip(10 * (spots - levels[:, None, None]) + 0.5, 0, 1)
    densities = np.stack([nuclei, pink[:, None, None] * (1 + fibres)], axis=3) @ stains
    pixels = np.exp(-densities) * light + rng.normal(0, 2, densities.shape)
    return np.rint(pixels.clip(0, 255)).astype(np.uint8), labels


def restained(n, seed, **more):
    return tissue(n, seed, OTHER_STAINS, (205, 215, 200), **more)


def slide(tiles):
    return tiles.reshape(6, -1, 32, 32, 3).swapaxes(1, 2).reshape(6 * 32, -1, 3)


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    pixels, labels = tissue(60, 0)
    path = tmp_path_factory.mktemp("colours") / "c.rotrbm"
    rotrbm.InvariantClassifier(random_state=0).fit(read_images(pixels), labels).save(path)
    return rotrbm.load(path)


def matched(source, model, **options):
    with pytest.warns(ReadingWarning, match="Matched the colours of"):
        return open_images(source, like=model, **options)


def test_an_affine_change_is_undone_whatever_the_mix_of_classes():
    reference = Moments.of(tissue(90, 0)[0] / 255)
    true = tissue(40, 1, kinds=("dense", "dense", "dense", "pale"))[0] / np.float32(255)
    changed = ColourMap(np.diag([0.8, 0.7, 0.85]), np.array([0.15, 0.1, 0.05]))(true)
    assert np.abs(changed - true).mean() > 0.05
    assert np.abs(fit_map(Moments.of(changed), reference)(changed) - true).mean() < 0.015


def test_another_stain_is_matched_by_default_and_gets_its_classes_back(classifier):
    pixels, labels = restained(60, 1)
    assert classifier.score(open_images(pixels, like=classifier, match_colours=False), labels) < 0.7
    assert classifier.score(matched(pixels, classifier), labels) > 0.9


@pytest.mark.parametrize("kind", KINDS)
def test_one_class_from_the_same_laboratory_keeps_its_colours_and_its_class(classifier, kind):
    pixels, labels = tissue(24, 2, kinds=(kind,))
    assert_allclose(read_images(pixels, like=classifier).images, pixels / 255, atol=1e-6)
    with warnings.catch_warnings(action="ignore"):  # that there was nothing to match
        forced = read_images(pixels, like=classifier, match_colours=True)
    assert classifier.score(forced, labels) > 0.9


def test_too_few_images_and_a_folder_of_two_stains_are_left_alone(classifier):
    few = restained(10, 3)[0]
    both = np.concatenate([restained(45, 3)[0], tissue(15, 3)[0]])
    for pixels in (few, both):
        assert_allclose(read_images(pixels, like=classifier).images, pixels / 255, atol=1e-6)
    with pytest.warns(ReadingWarning, match="at least 20 stained pictures"):
        open_images(few, like=classifier, match_colours=True)


def test_fluorescence_is_never_matched(classifier):
    glowing = 255 - tissue(30, 4, 3 * STAINS[::-1], (255, 255, 255), ("pale",))[0]
    glowing[..., 0] = 0
    assert_allclose(read_images(glowing, like=classifier).images, glowing / 255, atol=1e-6)
    with pytest.raises(rotrbm.InputError, match="for stained colour pictures"):
        open_images(glowing, match_colours=True)


def test_a_model_without_the_training_colours_matches_nothing(classifier):
    older = pickle.loads(pickle.dumps(classifier))
    del older.reading_["colours"], older.reading_["match_colours"]
    pixels = restained(30, 5)[0]
    assert_allclose(read_images(pixels, like=older).images, pixels / 255, atol=1e-6)
    with pytest.raises(rotrbm.InputError, match="needs the colours of the training images"):
        open_images(pixels, like=older, match_colours=True)


def test_subfolders_share_one_map_which_no_order_part_or_process_changes(classifier, save, tmp_path):
    pixels, labels = restained(45, 6)
    paths = [save(f"new/{labels[n]}/{n:02}.png", image) for n, image in enumerate(pixels)]
    images = matched(tmp_path / "new", classifier)
    assert len(images.reader.matching.maps) == 1
    whole = images.images
    assert_array_equal(pickle.loads(pickle.dumps(images))[[7, 3]], whole[[7, 3]])
    backwards = matched(paths[::-1], classifier)
    assert_array_equal(backwards[np.argsort(backwards.ids)], whole)
    true = open_images(tmp_path / "new", like=classifier, match_colours=False)
    assert analysis.measure(images).equals(analysis.measure(true))


def test_each_slide_is_a_batch_and_the_command_names_the_one_that_it_matched(classifier, save, capsys):
    save("slides/ours.png", slide(tissue(36, 7)[0]))
    pixels, labels = restained(36, 7)
    folder = save("slides/theirs.png", slide(pixels)).parent
    classifier.save(model := folder.with_name("c.rotrbm"))
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["predict", str(model), str(folder), "--tiles", "32", "-o", str(folder.with_name("p.csv"))])
    assert capsys.readouterr().err.count("Matched the colours of theirs.png to the training images") == 1
    predicted = pd.read_csv(folder.with_name("p.csv"))["predicted"]
    assert np.mean(predicted == np.tile(labels, 2)) > 0.9


def test_the_slides_of_a_training_set_are_evened_out_and_are_read_alike_again():
    slides = [slide(tissue(36, 8)[0]), slide(restained(36, 8)[0]), slide(tissue(36, 9)[0])]

    def gap(tiles):
        return np.abs(tiles.images[:36] - tiles.images[36:72]).mean()

    tiles = read_images(slides, tiles=32, match_colours=True)
    assert gap(tiles) < 0.3 * gap(read_images(slides, tiles=32))
    model = rotrbm.InvariantEncoder(n_components=8, random_state=0).fit(tiles)
    assert_array_equal(read_images(slides, like=model).images, tiles.images)
