import functools
import gzip
import hashlib
import http.server
import threading
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs

from rotrbm import InputError, datasets
from rotrbm.datasets import _fetch, _loaders
from rotrbm.datasets._rotate import rotate_like_larochelle


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A folder served on loopback in place of the download sites, with an empty cache and no local data."""
    served = tmp_path / "served"
    served.mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}).start()
        monkeypatch.setenv("ROTRBM_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("ROTRBM_DATA", str(tmp_path / "data"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield served, f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.mark.slow
def test_the_original_mnist_rot_is_fetched_checked_and_transposed(mirror, monkeypatch, tmp_path):
    served, url = mirror
    images, archive = blobs(5, 28), served / "mnist_rotation_new.zip"
    rows = np.column_stack([images.transpose(0, 2, 1).reshape(5, -1), np.arange(5)])
    with zipfile.ZipFile(archive, "w") as file:
        for name, part in (("train_valid", rows[:3]), ("test", rows[3:])):
            with file.open(f"mnist_all_rotation_normalized_float_{name}.amat", "w") as member:
                np.savetxt(member, part)
    for name, value in (("_ORIGINAL_URL", url + archive.name), ("_N_TRAIN", 2), ("_N_VALIDATION", 1)):
        monkeypatch.setattr(_loaders, name, value)
    with pytest.raises(InputError, match="checksum"):
        datasets.load_mnist_rot(original=True)
    assert not list((tmp_path / "cache").rglob("*.zip"))

    monkeypatch.setattr(_loaders, "_ORIGINAL_MD5", hashlib.md5(archive.read_bytes()).hexdigest())
    datasets.load_mnist_rot(original=True)
    archive.unlink()  # the cache has it now
    data = datasets.load_mnist_rot(original=True)
    assert (data.name, data.test.labels.tolist(), data.test.angles) == ("mnist-rot (original)", [3, 4], None)
    assert_allclose(data.train.images, images[:2])


def test_a_failed_download_says_where_to_put_the_file(mirror):
    with pytest.raises(InputError, match=r"Could not download.*DIR/mnist.*ROTRBM_DATA"):
        _fetch.download(mirror[1] + "absent.gz", None, "mnist")


def test_local_data_come_first_and_are_checked(mirror, tmp_path, monkeypatch):
    monkeypatch.setitem(_loaders._IDX_URLS, "tiny", mirror[1])
    monkeypatch.setitem(_loaders._IDX_CHECKSUMS, ("tiny", "file"), hashlib.md5(b"content").hexdigest())
    path = tmp_path / "data" / "tiny" / "file.gz"
    path.parent.mkdir(parents=True)
    path.write_bytes(gzip.compress(b"content"))
    assert _loaders._read("tiny", "file", header=0).tobytes() == b"content"
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match=r"file\.gz does not match"):
        _loaders._read("tiny", "file", header=0)


def test_the_rotation_recipe_is_counter_clockwise_gaussian_interpolation():
    image = blobs(1, 9)
    y, x = np.mgrid[:9, :9] - 4.0
    source = (2 - 1j * -1) * np.exp(-1j * np.radians(30))  # of the pixel in row 3, column 6
    weights = np.exp(-((x - source.real) ** 2 + (y + source.imag) ** 2) / (2 * 0.3**2))
    turned = rotate_like_larochelle(image, np.array([30.0]))
    assert turned[0, 3, 6] == pytest.approx((weights * image[0]).sum() / weights.sum(), abs=1e-4)
    assert_allclose(rotate_like_larochelle(image, np.array([90.0]))[0], np.rot90(image[0]), atol=0.02)


def test_the_embedded_set(digits):
    assert (digits.train.images.shape, len(digits.test)) == ((1198, 28, 28), 599)
    assert 0 <= digits.train.images.min() < digits.train.images.max() <= 1
    assert np.histogram(digits.train.angles, 4, (0, 360))[0].min() > 250


@pytest.mark.slow
def test_regenerated_mnist_rot(real_data, monkeypatch):
    def turn_those_that_are_looked_at(images, angles):
        images[:2_500] = rotate_like_larochelle(images[:2_500], angles[:2_500])
        return images

    real_data("mnist")
    monkeypatch.setattr(_loaders, "rotate_like_larochelle", turn_those_that_are_looked_at)
    data = datasets.load_mnist_rot()
    assert (data.name, len(data.train), len(data.validation), len(data.test)) == (
        "mnist-rot (regenerated)",
        10_000,
        2_000,
        50_000,
    )
    ones = data.train[data.train.labels == 1][:200]
    upright = rotate_like_larochelle(ones.images, -ones.angles).mean(axis=0)
    assert upright[4:24, 12:17].sum() > 0.7 * upright.sum()


@pytest.mark.slow
def test_mpeg7(real_data):
    real_data("mpeg7")
    data = datasets.load_mpeg7(size=20)
    assert data.train.images.shape == data.test.images.shape == (700, 20, 20)
    assert_array_equal(np.unique(data.train.labels, return_counts=True)[1], [10] * 70)
    assert 0.1 < data.train.images.mean() < 0.4
