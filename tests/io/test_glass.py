"""Which tiles are tissue, on slides from an untidy laboratory."""

import artefacts
import numpy as np
import pytest
import tifffile
from scipy.ndimage import gaussian_filter
from untidy_slides import fluorescent, spoiled, tiles_of, tissue_area

from rotrbm import InputError
from rotrbm.io import open_images

TILE = 32
GLASS = np.array([242, 241, 243])
STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11]])  # haematoxylin and eosin


def grain(rng, shape, size):
    smooth = gaussian_filter(rng.normal(size=shape), size)
    return smooth / smooth.std()


def picture(densities, rng):
    light = gaussian_filter(GLASS * np.exp(-densities @ STAINS), (0.7, 0.7, 0))
    return rng.normal(light, 1.2).clip(0, 255).astype(np.uint8)


def tumour(rng, shape):
    return np.dstack([0.3 + (grain(rng, shape, 2) > 0.4), 0.45 + 0.1 * grain(rng, shape, 2)])


@pytest.fixture(scope="module")
def slide():
    """Tumour beside fat, and the mask of both. The top and left of the section run along the grid."""
    rng = np.random.default_rng(0)
    shape = (14 * TILE, 17 * TILE)
    section = np.zeros(shape, bool)
    section[3 * TILE : 10 * TILE + 10, 4 * TILE : 13 * TILE + 10] = True
    densities = tumour(rng, shape)
    membranes = np.abs(grain(rng, shape, 4)) < 0.15
    densities[:, 9 * TILE :] = np.dstack([0.1 * membranes, 0.5 * membranes])[:, 9 * TILE :]
    return picture(densities * section[..., None], rng), section


def kept(image, folder):
    return set(tiles_of(image, folder, tiles=TILE).obs["object"])


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["stained", "grey", "fluorescent"])
def test_no_artefact_moves_the_area_of_the_tissue(slide, tmp_path, kind):
    image, section = slide
    if kind == "grey":
        image = image[..., 1]
    elif kind == "fluorescent":
        image = fluorescent(image, 0)
    clean = tissue_area(tiles_of(image, tmp_path, tiles=TILE))
    assert clean == pytest.approx(section.sum(), rel=0.04)
    areas = {
        name: tissue_area(tiles_of(untidy, tmp_path, tiles=TILE))
        for name, untidy in spoiled(image, section, TILE, seed=1)
    }
    assert areas == pytest.approx(dict.fromkeys(areas, clean), rel=0.05)


@pytest.mark.parametrize("ink", artefacts.INKS)
def test_a_pen_mark_gives_no_tile(slide, tmp_path, ink):
    image, section = slide
    marked = artefacts.pen(image, ink=ink, width=14, where=~section)
    assert kept(marked, tmp_path) == kept(image, tmp_path)


def test_a_bright_speck_does_not_hide_dim_tissue(slide, tmp_path):
    image = fluorescent(slide[0], 0)
    clean = kept(image, tmp_path)
    image[:TILE, :TILE] = np.random.default_rng(0).normal(20_000, 150, (TILE, TILE))
    assert kept(image, tmp_path) - {1} == clean


@pytest.mark.parametrize("colour", [(240, 215, 230), (200, 90, 150), (40, 20, 60), 150, 60])
def test_an_image_with_no_glass_keeps_its_smooth_tiles(tmp_path, colour):
    rng = np.random.default_rng(0)
    image = picture(tumour(rng, (5 * TILE, 6 * TILE)), rng)
    if isinstance(colour, int):
        image = image[..., 0]
    image[: 2 * TILE, TILE : 3 * TILE] = colour
    assert len(kept(image, tmp_path)) == 30


def test_a_tile_inside_a_fat_cell_stays_and_one_in_a_lumen_does_not(tmp_path):
    rng = np.random.default_rng(0)
    shape = (7 * TILE, 14 * TILE)
    densities = tumour(rng, shape)
    densities[:, 6 * TILE :] = 0.5 * (np.abs(grain(rng, shape, 4)) < 0.15)[:, 6 * TILE :, None]
    densities[:, 12 * TILE :] = 0
    for column in (2, 8):
        densities[3 * TILE - 4 : 4 * TILE + 4, column * TILE - 4 : (column + 1) * TILE + 4] = 0
    middle_row = {number - 3 * 14 - 1 for number in kept(picture(densities, rng), tmp_path)} & set(range(14))
    assert middle_row == set(range(12)) - {2}


def test_cells_that_lie_close_on_glass_are_no_pen_mark(tmp_path):
    y, x = np.indices((6 * TILE, 8 * TILE))
    cells = (np.hypot(y % TILE - 16, x % TILE - 16) < 11) & (y // TILE == 2)
    image = np.where(cells[..., None], (30, 60, 160), GLASS).astype(np.uint8)
    assert kept(image, tmp_path) == set(range(17, 25))


def test_what_was_not_scanned_is_no_area_even_where_there_is_no_glass(tmp_path):
    rng = np.random.default_rng(0)
    image = picture(tumour(rng, (96, 96)), rng)
    squares = [image[:48, :48], image[:48, 48:], image[48:, :48], None]
    layout = {"shape": image.shape, "dtype": "u1", "tile": (48, 48), "compression": "zlib"}
    tifffile.imwrite(tmp_path / "slide.tif", iter(squares), **layout)
    tiles = open_images(tmp_path / "slide.tif", tiles=TILE)
    assert tiles.obs["object"].tolist() == list(range(1, 9))
    assert tissue_area(tiles) == (9 - 1 - 2 * 0.5) * TILE**2  # one tile is all gap, and two are half


def test_a_slide_of_glass_and_ink_has_no_tiles(tmp_path):
    rng = np.random.default_rng(0)
    image = artefacts.stripes(picture(np.zeros((8 * TILE, 8 * TILE, 2)), rng))
    with pytest.raises(InputError, match="Every tile"):
        kept(artefacts.pen(image, ink="blue", width=20), tmp_path)
