"""Images as they really come: with marks, neighbours, other light and wide margins."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import blobs, flowers, quarter_turn
from sklearn.linear_model import LinearRegression

import rotrbm
from rotrbm import InvariantEncoder, analysis
from rotrbm.estimators import columns_of, network_of
from rotrbm.geometry.frame import centred_grid
from rotrbm.io import write_image

pytestmark = pytest.mark.slow

SHAPES = flowers(48, shift=2, sizes=(6, 11))[0]
DARK = (0.9 - 0.55 * SHAPES * (0.6 + 0.4 * blobs(48, 48))).astype(np.float32)
Z = centred_grid(48)


def fitted(images, **settings):
    return InvariantEncoder(random_state=0, **settings).fit(images)


def moved(model, before, after):
    """The median distance between the two sets of features, where different images are about 1.4 apart."""
    return np.median(np.linalg.norm(model.transform(after) - model.transform(before), axis=1))


@pytest.fixture(scope="module")
def dark():
    return fitted(DARK)


def painted(where, value):
    return np.where(where, np.float32(value), DARK)


CLUTTER = {
    "scale bar": painted((np.abs(Z.imag + 20) < 1) & (np.abs(Z.real - 12) < 8), 0),
    "footer": painted(Z.imag < -19, 0),
    "text": painted((np.abs(Z.imag + 21) < 2) & (np.sin(Z.real * 1.5) > 0.3) & (Z.real < 0), 0.2),
    "black corners": painted(np.abs(Z.real) + np.abs(Z.imag) > 29, 0),
    "second object": painted(np.abs(Z - 19 - 19j) < 7, 0.4),
    "less light": 0.8 * DARK,
}


@pytest.mark.parametrize("name", CLUTTER)
def test_clutter_and_exposure_leave_the_features_alone(dark, name):
    assert moved(dark, DARK, CLUTTER[name]) < 0.05
    assert_allclose(dark.transform(quarter_turn(CLUTTER[name])), dark.transform(CLUTTER[name]), atol=1e-3)


def test_white_balance_does_not_matter_in_stained_tissue():
    tissue = np.exp(-(blobs(30, 32)[..., None] ** 2) * np.float32([0.4, 1.2, 0.5])) * 0.9
    model = fitted(tissue)
    assert moved(model, tissue, tissue * np.float32([0.8, 0.9, 1.05])) < 0.1


def test_a_centred_cell_among_neighbours_is_an_object_and_may_be_shifted():
    directions = np.exp(2j * np.pi * np.random.default_rng(0).random((48, 1, 1)))
    around = sum(np.exp(-((np.abs(Z - 21 * directions * 1j**k) / 9) ** 2)) for k in range(4))
    X = (0.9 - 0.2 * around - 0.5 * SHAPES).astype(np.float32)
    model = fitted(X)
    assert not model.preparation_["full_frame"]
    assert model.preparation_["gain"][0] < 0
    shifted = np.pad(X, ((0, 0), (4, 0), (0, 0)), "edge")[:, :48]
    before, after = (network_of(model).windows(images[..., None]) for images in (X, shifted))
    assert_allclose(np.median(after - before, axis=0)[:2], [4, 0], atol=0.7)
    assert moved(model, X, shifted) < 0.6


def test_objects_in_heavy_noise_are_no_full_frame_and_the_noise_alone_is_one():
    noise = np.random.default_rng(0).normal(0, 1.5, SHAPES.shape)
    assert not fitted(SHAPES + noise).preparation_["full_frame"]
    assert fitted(noise).preparation_["full_frame"]


def test_the_levels_do_not_depend_on_the_seed(monkeypatch):
    monkeypatch.setattr("rotrbm.estimators._encoder._SAMPLE_VALUES", 0)
    X = flowers(260)[0][:, ::3, ::3]
    first, second = (InvariantEncoder(max_samples=8, random_state=seed).fit(X) for seed in (0, 1))
    assert first.preparation_ == second.preparation_


def scattered_discs():
    rng, z = np.random.default_rng(0), centred_grid(200)
    places = [(x + 1j * y) for x in range(-75, 76, 50) for y in range(-75, 76, 50)]
    return np.float32([sum(np.abs(z - p - rng.normal(0, 4)) < 9 for p in places) for _ in range(4)])


def test_whole_fields_are_pointed_out():
    with pytest.warns(UserWarning, match=r"whole fields.*16 objects.*--masks"):
        fitted(scattered_discs())


def test_bright_and_dark_objects_are_both_found_in_a_set_that_mixes_them():
    shapes = flowers(48)[0]
    signs = np.where(np.arange(48) % 2, 1, -1)[:, None, None]
    model = fitted(0.5 + signs * shapes / 3)
    assert model.describe_preparation().startswith("bright or dark objects")
    ink = np.abs(model.prepare(0.5 + signs * shapes / 3) - 0.5)
    assert np.abs((ink * Z).sum(axis=(1, 2)) / ink.sum(axis=(1, 2))).max() < 1


def test_a_rare_bright_kind_stays_the_brightest():
    brightness = np.where(np.arange(48) == 7, 0.9, 0.3).astype(np.float32)
    X = SHAPES * brightness[:, None, None]
    model = fitted(X)
    lengths = np.linalg.norm(model.transform(X)[:, columns_of(model)["measurements"]], axis=1)
    assert lengths.argmax() == 7


def test_unlike_images_are_pointed_out_and_like_ones_are_not(dark):
    with warnings.catch_warnings(action="error"):
        dark.transform(DARK)
    with pytest.warns(UserWarning, match="unlike the training images"):
        dark.transform(blobs(12, 48))


@pytest.mark.filterwarnings("ignore:.*(unlike|intensity scale)")
def test_blank_inverted_and_junk_images_are_clear_outliers(dark):
    analysis.keep_reference(dark, DARK)
    usual = analysis.outlier_scores(dark, dark.transform(DARK))
    odd = np.float32([0 * Z.real, 0 * Z.real + 0.9, 1 - DARK[0], np.random.default_rng(0).random((48, 48))])
    assert np.median(usual) == pytest.approx(1, abs=0.05)
    assert analysis.outlier_scores(dark, dark.transform(odd)).min() > max(1.3, usual.max())


def test_three_images_get_three_different_features(digits):
    features = fitted(digits.train.images[:3], measurements=False).transform(digits.train.images[:3])
    assert min(np.linalg.norm(features[k] - features[k - 1]) for k in range(3)) > 0.5


def test_brightness_reaches_the_features_unless_it_is_left_out():
    X = SHAPES * np.linspace(0.3, 0.8, 48, dtype=np.float32)[:, None, None]
    model = fitted(X)
    measured = model.transform(X)[:, columns_of(model)["measurements"]]
    assert LinearRegression().fit(measured, np.arange(48)).score(measured, np.arange(48)) > 0.99
    assert list(columns_of(fitted(X, measurements=False))) == ["frame_patch", "frame_shape", "shape"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Shapes that fill their files, which come in three sizes."""
    root = tmp_path_factory.mktemp("files")
    for n, image in enumerate(flowers(24, shift=0, sizes=(14, 16))[0] * (0.2 + 0.8 * blobs(24, 48))):
        pixels = np.rint(255 * image).astype(np.uint8).repeat(1 + n % 3, 0).repeat(1 + n % 3, 1)
        write_image(root / "tight" / f"{n:02}.png", pixels)
        write_image(root / "wide" / f"{n:02}.png", np.pad(pixels, ((400, 380), (300, 420))))
    return root, fitted(rotrbm.read_images(root / "tight", 48))


@pytest.mark.parametrize("read", [rotrbm.read_images, rotrbm.open_images])
def test_a_wide_margin_changes_neither_the_features_nor_the_size(files, read):
    root, model = files
    tight, wide = (read(root / name, like=model) for name in ("tight", "wide"))
    before, after = analysis.tabulate(model, tight), analysis.tabulate(model, wide)
    assert (after.features @ before.features.T).argmax(axis=1).tolist() == list(range(24))
    assert_allclose(after.columns["size"], before.columns["size"], rtol=0.05)


def test_size_is_in_the_files_pixels_and_a_bare_array_is_told_so(files):
    root, model = files
    data = rotrbm.read_images(root / "tight", like=model)
    assert (
        moved(model, data, rotrbm.ImageSet(data.images, scales=2 * data.scales, settings=data.settings)) > 0.1
    )
    with pytest.warns(UserWarning, match="bare array"):
        model.transform(data.images)
    torch = pytest.importorskip("torch")
    module = rotrbm.nn.to_module(model)
    assert_allclose(
        module(torch.tensor(data.images), torch.tensor(data.scales)).detach(),
        model.transform(data),
        atol=2e-4,
    )


@pytest.mark.parametrize("box", [None, 32])
def test_cut_outs_keep_their_relative_sizes(tmp_path, box):
    radii = np.linspace(4, 12, 9)
    mask = np.hstack([(np.abs(centred_grid(40)) < radius) * (n + 1) for n, radius in enumerate(radii)])
    write_image(tmp_path / "a.png", (mask > 0).astype(np.uint8) * 200)
    write_image(tmp_path / "a_masks.png", mask.astype(np.uint8))
    data = rotrbm.read_images(tmp_path, masks=tmp_path, box=box)
    assert_allclose(
        data.images.sum(axis=(1, 2)) * data.scales[0] ** 2 * 255 / 200,
        np.bincount(mask.ravel())[1:],
        rtol=0.02,
    )
    model = fitted(data)
    assert_allclose(analysis.tabulate(model, data).columns["size"], 2 * radii, rtol=0.03)

    def from_the_smallest(model):
        shapes = model.transform(data)[:, columns_of(model)["frame_shape"]]
        return np.linalg.norm(shapes - shapes[0], axis=1)

    # In the frame view, discs of unlike size are further apart than if sizes were taken out.
    kept = from_the_smallest(model)
    assert kept[1] < kept[3:].min()
    assert kept[2:].min() > 1.2 * from_the_smallest(fitted(data, rescale=True))[2:].min()
