"""New images that are unlike a model's are converted, or refused."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs

import rotrbm
from rotrbm import InputError, analysis
from rotrbm.io import Settings, open_images, read_images


def disc(diameter, microns, side=32):
    """A soft disc of ``diameter`` µm."""
    radius = np.hypot(*(np.indices((side, side)) - (side - 1) / 2)) * microns
    return np.rint(20 + 200 / (1 + np.exp(3 * (radius - diameter / 2)))).astype(np.uint8)


@pytest.fixture
def ome(tmp_path):
    def write(name, pixels, microns=None, channels=None):
        metadata = {"axes": "CYX" if channels else "YX"}
        if microns:
            metadata |= {"PhysicalSizeX": microns, "PhysicalSizeY": microns}
        if channels:
            metadata["Channel"] = {"Name": channels}
        (tmp_path / name).parent.mkdir(exist_ok=True)
        tifffile.imwrite(tmp_path / name, pixels, ome=True, photometric="minisblack", metadata=metadata)
        return tmp_path / name

    return write


@pytest.mark.parametrize(("microns", "side"), [(0.5, 32), (0.5, 16), (0.125, 64), (0.2, 50), (0.25, 44)])
def test_another_pixel_size_is_resampled_to_the_models(ome, microns, side):
    train = read_images(ome("train.tif", disc(4, 0.25), 0.25))
    new = read_images(ome("new.tif", disc(4, microns, side), microns), like=train)
    assert_allclose(new.images, train.images, atol=0.04)
    assert_allclose(new.scales, 0.25 / microns)
    assert_allclose(new.model_scales(slice(None)), 1)
    assert new.obs["pixel_size"].tolist() == [microns]


def test_a_set_of_several_pixel_sizes_is_read_at_the_commonest(ome, tmp_path):
    for name, microns, side in (("a", 0.5, 16), ("b", 0.25, 32), ("c", 0.25, 32)):
        ome(f"{name}.tif", disc(4, microns, side), microns)
    data = read_images(tmp_path)
    assert (data.settings.pixel_size, data.shape) == (0.25, (3, 32, 32))
    assert_allclose(data.images[0], data.images[1], atol=0.04)
    assert Settings.from_dict(data.settings.to_dict()) == data.settings
    ome("d.tif", disc(4, 0.25))
    with pytest.raises(InputError, match=r"d\.tif states no pixel size"):
        read_images(tmp_path)


@pytest.mark.parametrize("options", [{}, {"box": 30}, {"crop": 20}])
def test_cutouts_span_the_models_length(ome, save, options):
    def cut(microns, side, **more):
        mask = save(f"mask{side}.png", (disc(5, microns, side) > 120).astype(np.uint8))
        return read_images(ome(f"{side}.tif", disc(5, microns, side), microns), masks=mask, **more)

    train = cut(0.25, 64, **options)
    new = cut(0.5, 32, like=train)
    assert_allclose(new.images, train.images, atol=0.07)
    assert_allclose(new.model_scales(slice(None)), train.scales)


def test_named_channels_are_matched_by_name(ome, tmp_path):
    dna, actin, other = np.rint(255 * blobs(3, 12)).astype(np.uint8)
    train = read_images(ome("set/a.tif", np.stack([dna, actin]), channels=["DNA", "actin"]))
    swapped = ome("set/b.tif", np.stack([actin, dna]), channels=["actin", "DNA"])
    more = ome("c.tif", np.stack([dna, other, actin]), channels=["DNA", "GFP", "actin"])
    for path in (swapped, more):
        assert_array_equal(read_images(path, like=train).images, train.images)
    both = read_images(tmp_path / "set")
    assert both.settings.channel_names == ("DNA", "actin")
    assert_array_equal(both.images[0], both.images[1])
    with pytest.raises(InputError, match=r"d\.tif are GFP, DNA.*training images are DNA, actin.*--channels"):
        read_images(ome("d.tif", np.stack([other, dna]), channels=["GFP", "DNA"]), like=train)


@pytest.mark.parametrize("factor", [1, 4, 16, 4095 / 255, 256, 257])
def test_widened_8_bit_images_equal_8_bit_ones(save, tmp_path, factor):
    dim = np.rint(50 * blobs(1, 24)[0]).astype(np.uint8)
    narrow = read_images(save("a.png", dim))
    wide = save("b.png", np.rint(dim * float(factor)).astype(np.uint16))
    assert_allclose(read_images(wide, like=narrow).images, narrow.images, atol=2e-4)
    both = read_images(tmp_path)
    assert_allclose(both.images[1], both.images[0], atol=2e-4)
    means = analysis.measure(both, framing="frame")["mean_0"]
    assert_allclose(means[0], means[1], rtol=1e-3)


def test_depths_whose_conversion_is_unknown_are_refused(save, tmp_path):
    counts = np.rint(3000 * blobs(1, 24)[0]).astype(np.uint16)
    deep = read_images(save("mixed/a.png", counts))
    narrow = read_images(save("mixed/b.png", (counts >> 8).astype(np.uint8)))
    with pytest.raises(InputError, match=r"mix bit depths.*a\.png.*uint16.*b\.png.*uint8"):
        read_images(tmp_path / "mixed")
    with pytest.raises(InputError, match="training images were deeper"):
        read_images(tmp_path / "mixed/b.png", like=deep)
    with pytest.raises(InputError, match="training images had 8 bits"):
        read_images(tmp_path / "mixed/a.png", like=narrow)
    assert len(read_images(tmp_path / "mixed", intensity=(0, 4095))) == 2
    save("shifted/a.png", counts)
    save("shifted/b.png", counts << 4)
    with pytest.raises(InputError, match="uint16 images mix bit depths"):
        read_images(tmp_path / "shifted")


def test_a_large_image_is_not_shrunk_to_one_tile(save):
    tile = np.rint(255 * blobs(1, 20)[0]).astype(np.uint8)
    train = read_images(save("tile.png", tile))
    slide = save("slide.png", np.tile(tile, (14, 14)))
    with pytest.raises(InputError, match=r"slide\.png is 280 px.*at most 20 px.*--tiles 20"):
        open_images(slide, like=train)
    assert len(open_images(slide, like=train, tiles=20)) == 196
    assert len(open_images(slide, 20, like=train)) == 1


def test_a_whole_field_is_not_shrunk_to_one_cell(save):
    field = np.pad(disc(3, 0.25, 16), 24, mode="edge")
    path = save("field.png", field)
    cells = read_images(path, masks=save("mask.png", (field > 120).astype(np.uint8)))
    with pytest.raises(InputError, match=r"field\.png is 64 px.*cut out by masks.*--masks"):
        open_images(path, like=cells)
    assert len(open_images(save("cell.png", disc(3, 0.25, 16)), like=cells)) == 1


def test_scattered_nan_pixels_take_their_neighbours_values(save):
    clean = blobs(1, 40)[0]
    holed = np.where(np.random.default_rng(0).random(clean.shape) < 0.02, np.nan, clean).astype(np.float32)
    assert_allclose(read_images(save("a.npy", holed)).images[0], clean, atol=0.05)


def test_a_model_refuses_images_that_were_read_otherwise(save, ome):
    counts = np.rint(3000 * blobs(8, 12)).astype(np.uint16)
    model = rotrbm.RBM(2, n_iter=1).fit(read_images(save("train.npy", counts)))
    path = save("dim.npy", counts // 4)
    with pytest.raises(InputError, match=r"another intensity.*like=model"):
        model.transform(read_images(path))
    assert_allclose(
        model.transform(read_images(path, like=model)), model.transform(counts // 4 / 4095), atol=1e-6
    )
    model.fit(read_images(ome("a.tif", disc(4, 0.25), 0.25)))
    with pytest.raises(InputError, match="another pixel size"):
        model.transform(read_images(ome("b.tif", disc(4, 0.5), 0.5)))


def test_a_given_size_shrinks_a_large_calibrated_image(ome):
    train = read_images(ome("train.tif", disc(4, 0.25), 0.25))
    large = ome("large.tif", disc(4, 0.25).repeat(4, 0).repeat(4, 1), 0.25)
    with pytest.raises(InputError, match="is 128 px long"):
        read_images(large, like=train)
    assert_allclose(read_images(large, 32, like=train).images, train.images, atol=0.03)


@pytest.mark.parametrize("find", ["DNA", 0])
def test_nuclei_are_found_in_the_models_channel_wherever_it_is_stored(ome, find):
    dna = np.pad(np.tile(disc(4, 0.25), (1, 2)), ((0, 32), (0, 0)), "edge")
    actin = np.ascontiguousarray(dna[::-1])
    train = read_images(ome("a.tif", np.stack([dna, actin]), channels=["DNA", "actin"]), find=find)
    new = read_images(ome("b.tif", np.stack([actin, dna]), channels=["actin", "DNA"]), like=train)
    assert_allclose(new.obs[["x", "y"]], [[15.5, 15.5], [47.5, 15.5]], atol=0.5)
    assert_array_equal(new.images, train.images)
