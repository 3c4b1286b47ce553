"""Pretrained networks: tiny ones with random weights, and DINOv2 where it can be fetched."""

import json
import pickle
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, flowers, quarter_turn

import rotrbm
from rotrbm import InputError, PretrainedEncoder
from rotrbm.cli import main
from rotrbm.io import write_image
from rotrbm.tables import read_table

pytestmark = pytest.mark.slow
IMAGES = blobs(6, 20, 3)


def write_network(folder, kind="vit", seed=0):
    transformers = pytest.importorskip("transformers")
    pytest.importorskip("torch").manual_seed(seed)
    if kind == "vit":
        sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
        config = transformers.ViTConfig(image_size=16, patch_size=4, initializer_range=0.3, **sizes)
        transformers.ViTForImageClassification(config).save_pretrained(folder)
    else:
        config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 12], depths=[1, 1])
        transformers.ResNetModel(config).save_pretrained(folder)
        (folder / "preprocessor_config.json").write_text('{"size": {"shortest_edge": 32}}')
    return folder


@pytest.fixture(scope="module")
def vit(tmp_path_factory):
    return write_network(tmp_path_factory.mktemp("vit"))


@pytest.mark.parametrize(("kind", "width"), [("vit", 32), ("resnet", 12)])
def test_features_are_invariant_to_quarter_turns_and_mirrors(kind, width, tmp_path):
    encoder = PretrainedEncoder(write_network(tmp_path, kind)).fit(IMAGES)
    features = encoder.transform(IMAGES)
    assert features.shape == (6, width) and np.ptp(features, axis=0).max() > 0.01
    for changed in (quarter_turn(IMAGES), IMAGES[:, ::-1]):
        assert_allclose(encoder.transform(changed), features, atol=1e-4)
    handed = PretrainedEncoder(tmp_path, reflections=False, size=24).fit(IMAGES)
    assert np.abs(handed.transform(IMAGES[:, ::-1]) - handed.transform(IMAGES)).max() > 1e-3


def test_any_channels_and_any_range_will_do(vit):
    five = blobs(6, 20, 5)
    features = PretrainedEncoder(vit).fit_transform(five)
    assert_allclose(features[:, -32:], PretrainedEncoder(vit).fit_transform(five[..., 4]), atol=1e-4)
    deep = [PretrainedEncoder(vit).fit_transform(gain * five) for gain in (4_000, 60_000)]
    assert_allclose(*deep, atol=1e-3)
    assert np.ptp(deep[0], axis=0).max() > 0.01


def test_a_saved_model_refuses_other_weights(vit, tmp_path, monkeypatch):
    folder = shutil.copytree(vit, tmp_path / "network")
    monkeypatch.chdir(tmp_path)
    encoder = PretrainedEncoder("network").fit(IMAGES)
    encoder.save("model")
    monkeypatch.chdir(vit)
    assert_array_equal(rotrbm.load(tmp_path / "model").transform(IMAGES), encoder.transform(IMAGES))
    assert len(pickle.dumps(encoder)) < 2_000
    write_network(folder, seed=1)
    with pytest.raises(InputError, match="other weights"):
        rotrbm.load(tmp_path / "model").transform(IMAGES)
    shutil.rmtree(folder)
    with pytest.raises(InputError, match="does not exist"):
        encoder.transform(IMAGES)


def test_only_whole_safetensors_are_loaded_and_no_code(vit, tmp_path):
    folder = shutil.copytree(vit, tmp_path / "network")
    config = json.loads((folder / "config.json").read_text())
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    custom = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    for change, words in ((custom, "without code of its own"), ({"num_hidden_layers": 2}, "lacks some")):
        (folder / "config.json").write_text(json.dumps(config | change))
        with pytest.raises(InputError, match=words):
            PretrainedEncoder(folder).fit(IMAGES)
    assert not (tmp_path / "ran").exists()
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="other formats can run code"):
        PretrainedEncoder(folder).fit(IMAGES)


def test_it_joins_the_encoders_features_as_a_block(vit, tmp_path):
    images, petals = flowers(24)
    plain = rotrbm.InvariantEncoder(20, random_state=0).fit_transform(images)
    encoder = rotrbm.InvariantEncoder(20, pretrained=vit, random_state=0).fit(images)
    features = encoder.transform(images)
    assert encoder.feature_blocks()["pretrained"] == slice(0, 32)
    assert_allclose(features[:, 32:], 0.75**0.5 * plain, atol=1e-5)
    assert_allclose(np.linalg.norm(features, axis=1), 1, atol=1e-4)
    assert_allclose(encoder.transform(quarter_turn(images)), features, atol=2e-3)

    classifier = rotrbm.InvariantClassifier(encoder, random_state=0).fit(images, petals)
    assert classifier.predictor_["block_starts"][:2].tolist() == [0, 32]
    classifier.save(tmp_path / "classifier")
    loaded = rotrbm.load(tmp_path / "classifier")
    assert_array_equal(loaded.predict_proba(images), classifier.predict_proba(images))
    with pytest.raises(InputError, match="pretrained"):
        rotrbm.nn.to_module(encoder)
    lazy = pytest.importorskip("dask.array").from_array(images, chunks=(12, -1, -1))
    assert_allclose(encoder.transform(lazy).compute(), features, atol=1e-4)


def test_the_commands_train_and_predict_with_it(vit, tmp_path, monkeypatch, capsys):
    def run(command):
        with pytest.raises(SystemExit) as stop:
            main(command.split())
        return stop.value.code, capsys.readouterr().err

    monkeypatch.chdir(tmp_path)
    folder = shutil.copytree(vit, tmp_path / "network")
    for row, (image, petals) in enumerate(zip(*flowers(16), strict=True)):
        write_image(tmp_path / f"images/{petals}/{row}.png", np.uint8(255 * image))
    assert run("train images --pretrained network --components 20 -o c.rotrbm")[0] == 0
    assert "pretrained" in rotrbm.load("c.rotrbm").encoder_.feature_blocks()
    assert run("predict c.rotrbm images -o p.csv")[0] == 0
    table = read_table(tmp_path / "p.csv")
    assert list(table["predicted"]) == [name[0] for name in table["id"]]
    assert "does not apply" in run("fit images --model iri --pretrained network -o m.rotrbm")[1]
    write_network(folder, seed=1)
    assert "other weights" in run("predict c.rotrbm images -o q.csv")[1]
    assert not (tmp_path / "q.csv").exists()


def test_dinov2_tells_shapes_apart_whichever_way_they_point():
    pytest.importorskip("transformers")
    images = flowers(8, shift=0, sizes=(14, 15))[0][[0, 4, 3, 7]]
    try:
        encoder = PretrainedEncoder("facebook/dinov2-small", size=56, reflections=False).fit(images)
    except InputError as error:
        if "cannot be fetched" not in str(error):
            raise
        pytest.skip(str(error))
    features = encoder.transform(images)
    assert features.shape == (4, 768)
    assert_allclose(encoder.transform(quarter_turn(images[:1])), features[:1], atol=1e-3)
    distances = np.linalg.norm(features[:, None] - features, axis=2)
    assert distances.argsort(axis=1)[:, 1].tolist() == [1, 0, 3, 2]
