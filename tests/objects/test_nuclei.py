"""Finding the nuclei of a field."""

import itertools

import numpy as np
import pytest
from artefacts import ARTEFACTS
from outlining import counts, f1, outlined_fields, spoiled
from PIL import Image
from scipy import ndimage
from skimage.draw import ellipse

import rotrbm
from rotrbm.objects.lighting import is_coloured, is_transmitted
from rotrbm.objects.nuclei import find_nuclei, windows
from rotrbm.objects.nuclei.instances import doubt_of

# The last two overlap.
CENTRES = np.array([(20, 22), (24, 70), (26, 112), (66, 26), (104, 30), (100, 104), (62, 70), (68, 86)])


def nuclei(zoom=1):
    """Discs of 20 pixels, at ``zoom`` 1, that are numbered as CENTRES are."""
    places = (np.moveaxis(np.indices((int(128 * zoom), int(136 * zoom))), 0, 2) + 0.5) / zoom
    distances = np.linalg.norm(places[:, :, None] - CENTRES, axis=3)
    return np.where(distances.min(axis=2) < 10, distances.argmin(axis=2) + 1, 0)


def fluorescent(labels, seed=0):
    """Brightness varies threefold, on a sloping background with noise."""
    brightness = np.array([0, 900, 300, 600, 450, 900, 300, 600, 600])[labels]
    slope = np.linspace(100, 200, labels.shape[1])
    noise = np.random.default_rng(seed).normal(0, 12, labels.shape)
    return (ndimage.gaussian_filter(brightness.astype(float), 0.8) + slope + noise).astype(np.uint16)


def stained(labels):
    density = ndimage.gaussian_filter(1.0 * (labels > 0), 0.8)[..., None] * [0.9, 1.3, 0.4]
    noise = np.random.default_rng(0).normal(0, 2, density.shape)
    return ([235, 200, 230] * np.exp(-density) + noise).astype(np.uint8)


def assert_found(truth, labels, least=0.75):
    assert np.unique(labels).tolist() == np.unique(truth).tolist()
    for number in range(1, truth.max() + 1):
        own = truth == number
        found = labels == np.bincount(labels[own]).argmax()
        assert np.sum(own & found) / np.sum(own | found) > least, number


@pytest.mark.parametrize("draw", [fluorescent, stained])
@pytest.mark.parametrize("zoom", [0.6, 1, 3])
def test_nuclei_of_any_size_are_found_and_those_that_touch_are_split(draw, zoom):
    truth = nuclei(zoom)
    found = find_nuclei(draw(truth))
    assert_found(truth, found.labels, 0.65 if zoom < 1 else 0.75)
    assert found.diameter == pytest.approx(20 * zoom, rel=0.2) and found.doubt is None


def test_the_result_depends_on_neither_the_range_nor_a_few_missing_pixels():
    image = fluorescent(nuclei())
    expected = find_nuclei(image).labels
    for same in (image / 65535, image + 30_000.0, image - 5_000.0, np.dstack([0 * image, 0 * image, image])):
        assert np.mean(find_nuclei(same).labels != expected) < 1e-3
    holed = np.where(np.random.default_rng(0).random(image.shape) < 0.01, np.nan, image)
    assert_found(nuclei(), find_nuclei(holed).labels)


@pytest.mark.parametrize("diameter", [None, 20])
def test_an_empty_field_has_no_nuclei(diameter):
    rng = np.random.default_rng(0)
    y, x = np.indices((160, 160)) / 160 - 0.5
    hot = rng.poisson(100, y.shape)
    hot[40, 50] = 4000
    fields = {
        "noise": rng.poisson(100, y.shape),
        "vignetted": rng.poisson(1000 * (1 - x**2 - y**2)),
        "few photons": rng.poisson(0.05, y.shape),
        "a hot pixel": hot,
        "glass": rng.normal([230, 220, 235], 2, (160, 160, 3)),
        "black": np.zeros(y.shape),
        "missing": np.full(y.shape, np.nan),
        "tiny": np.eye(3),
    }
    assert [name for name, field in fields.items() if find_nuclei(field, diameter).labels.any()] == []


@pytest.mark.parametrize("radius", [5, 7, 9, 12, 20])
@pytest.mark.parametrize("across", [2, 4])
def test_even_discs_with_hard_edges_are_found(radius, across):
    y, x = np.indices((across * 5 * radius,) * 2) % (5 * radius) - 2.5 * radius
    field = np.random.default_rng(0).normal(100, 5, y.shape) + 900 * (np.hypot(y, x) < radius)
    assert rotrbm.segment(field.astype(np.uint16)).max() == across**2


def test_a_lone_nucleus_is_found():
    truth = (nuclei() == 1).astype(int)
    assert_found(truth, find_nuclei(fluorescent(truth)).labels)


def test_a_given_diameter_chooses_between_spots_and_their_nuclei():
    truth = nuclei(3)
    y, x = np.indices(truth.shape)
    spots = (np.hypot(y % 20 - 10, x % 20 - 10) < 3.5) & (truth > 0)
    image = 300 * (truth > 0) + 600 * spots + np.random.default_rng(0).normal(100, 5, truth.shape)
    assert find_nuclei(image, 60).labels.max() == 8
    assert find_nuclei(image, 7).labels.max() > 30


def test_implausible_outlines_are_doubted():
    assert "bright field" in find_nuclei(stained(nuclei())[..., 1]).doubt
    y, x = np.indices((200, 200))
    sheet_of_cells = (1 + y // 20 * 10 + x // 20) * (y < 180)
    assert "crowded" in doubt_of(sheet_of_cells)
    threads = np.abs(ndimage.gaussian_filter(np.random.default_rng(0).normal(size=y.shape), 7)) < 0.008
    assert "ragged" in doubt_of(ndimage.label(threads)[0])
    assert np.mean(find_nuclei(1.0 * threads).labels[threads] > 0) < 0.2  # only their knots pass for nuclei


@pytest.mark.slow
@pytest.mark.parametrize("name", ["fluorescent", "stained", "bright"])
def test_real_fields(real_data, name):
    folder = real_data("fields") / name
    paths = sorted((folder / "images").iterdir())[5::8]
    results = [find_nuclei(np.asarray(Image.open(path))) for path in paths]
    refused = np.mean([result.doubt is not None for result in results]) > 0.5  # as --find decides
    assert refused == (name == "bright")
    if name != "bright":
        true = sum(len(np.unique(Image.open(folder / "masks" / path.name))) - 1 for path in paths)
        assert sum(result.labels.max() for result in results) == pytest.approx(true, rel=0.3)


def scattered(shape, seed=0, spacing=30):
    """A fluorescent field of ellipses that lie anyhow, and their labels."""
    rng = np.random.default_rng(seed)
    labels = np.zeros(shape, int)
    corners = itertools.product(*(range(0, side - spacing + 1, spacing) for side in shape))
    for number, corner in enumerate(corners, 1):
        centre = np.add(corner, spacing / 2) + rng.uniform(-4, 4, 2)
        labels[ellipse(*centre, 10, 7.5, shape, rng.uniform(0, np.pi))] = number
    brightness = np.append(0, rng.uniform(400, 900, labels.max()))[labels]
    return rng.normal(ndimage.gaussian_filter(brightness, 1) + 120, 8).astype(np.uint16), labels


def assert_same_nuclei(one, other, differing=0):
    pairs, areas = np.unique([one.ravel(), other.ravel()], axis=1, return_counts=True)
    assert one.max() == other.max()
    assert np.sort(areas)[: pairs.shape[1] - one.max() - 1].sum() <= differing


@pytest.mark.parametrize(("draw", "zoom"), [(fluorescent, 0.57), (stained, 1.01), (fluorescent, 2.3)])
def test_a_turned_field_gives_the_same_nuclei(draw, zoom):
    field = draw(nuclei(zoom))
    labels = rotrbm.segment(field)
    for turns in (1, 2, 3):  # a pixel that lies at a threshold to the last bit may differ
        assert_same_nuclei(np.rot90(labels, turns), rotrbm.segment(np.rot90(field, turns)), differing=1)


@pytest.mark.parametrize("diameter", [17, 24])
def test_windows_lose_no_nucleus_and_count_none_twice(diameter, monkeypatch):
    field, truth = scattered((300, 400))
    whole = rotrbm.segment(field, diameter)
    monkeypatch.setattr(windows, "_FIELD_CORE", 150)
    in_windows = rotrbm.segment(field, diameter)
    assert f1([counts(truth, whole)]) == f1([counts(whole, in_windows)]) == 1
    patches = find_nuclei(field, diameter).patches
    assert np.array_equal(np.vstack([patches.labels(top, top + 70) for top in range(0, 300, 70)]), in_windows)
    firsts = np.unique(in_windows, return_index=True)[1][1:]
    assert np.all(np.diff(firsts) > 0)  # they are numbered from the top across the windows


def test_stuck_pixels_and_bright_debris_hide_no_nucleus():
    field, truth = scattered((180, 300))
    stuck = ARTEFACTS["stuck pixels"](field)
    assert counts(truth, rotrbm.segment(stuck)) == (60, 60, 60)
    beside_debris = np.pad(field, ((0, 0), (0, 100)), "minimum")
    beside_debris[ellipse(90, 350, 40, 30)] = 8000
    matched, _, found = counts(np.pad(truth, ((0, 0), (0, 100))), rotrbm.segment(beside_debris))
    assert matched == 60 and found <= 61


def test_noise_does_not_make_a_grey_picture_a_stain_nor_shading_a_pale_stain_fluorescence():
    rng = np.random.default_rng(0)
    grey = 80 + 60 * (nuclei() > 0)
    assert not is_coloured((grey[..., None] + rng.normal(0, 6, (*grey.shape, 3))).reshape(-1, 3))
    assert is_coloured(stained(nuclei()).reshape(-1, 3))
    pale = rng.normal([200, 170, 225], 3, (128, 128, 3)).astype(np.uint8)
    assert is_transmitted(pale) is True


def test_what_is_no_field_is_refused_and_bright_field_is_warned_of():
    for bad, words in [(np.zeros((2, 40, 40)), "one channel"), ("a.tif", "array of numbers")]:
        with pytest.raises(rotrbm.InputError, match=words):
            rotrbm.segment(bad)
    with pytest.raises(rotrbm.InputError, match="diameter"):
        rotrbm.segment(np.zeros((40, 40)), diameter=0)
    with pytest.warns(rotrbm.io.ReadingWarning, match="bright field"):
        rotrbm.segment(stained(nuclei())[..., 1])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["fluorescent", "stained"])
def test_no_artefact_spoils_real_fields(real_data, name):
    """A part of ``benchmarks/segmentation.py --artefacts``. So few fields scatter more than all of them."""
    fields = [
        (p, t) for p, t in outlined_fields(real_data("fields") / name) if len(t) <= 360 and t.max() > 40
    ]
    fields = fields[:3]
    clean = f1([counts(truth, find_nuclei(pixels).labels) for pixels, truth in fields])
    assert clean > 0.75
    for artefact in ARTEFACTS:
        changed = (spoiled(artefact, *field, seed) for seed, field in enumerate(fields))
        score = f1([counts(truth, find_nuclei(pixels).labels) for pixels, truth in changed])
        assert score > clean - (0.1 if artefact == "pen" else 0.06), artefact  # ink hides some nuclei
