"""What only a GPU can show. Every test that takes the ``device`` fixture runs there as well."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import blobs
from sklearn.base import clone

import rotrbm
from rotrbm.cli import main
from rotrbm.estimators import MODELS
from rotrbm.rbm.training import Trainer

torch = pytest.importorskip("torch")
from rotrbm.nn import to_module  # noqa: E402

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

X = blobs(60, 12)
SINGLE_LAYER = [MODELS[name] for name in MODELS if name != "encoder"]


def small(cls, **settings):
    model = cls(6, random_state=0)
    wanted = {"n_iter": 3} | settings
    return model.set_params(**{name: wanted[name] for name in wanted if name in model.get_params()})


@pytest.mark.parametrize("cls", SINGLE_LAYER)
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"n_rotations": 6, "reflections": True, "kl_weight": 1, "weight_decay": 0.01, "sparsity": "weights"},
        {"share_gradients": False, "persistent": True, "cd_steps": 2},
        {"centred": True, "n_temperatures": 3, "visible": "gaussian", "learn_variance": True},
    ],
)
def test_a_step_never_waits_for_the_device(cls, settings, monkeypatch):
    step, steps = Trainer.step, []

    def watched(*arguments):
        torch.cuda.set_sync_debug_mode("error")
        try:
            steps.append(step(*arguments))
        finally:
            torch.cuda.set_sync_debug_mode("default")
        return steps[-1]

    monkeypatch.setattr(Trainer, "step", watched)
    small(cls, device="cuda", batch_size=20, **settings).fit(X)
    assert len(steps) == 9
    assert all(error.is_cuda for _, error in steps)


@pytest.mark.parametrize("cls", MODELS.values())
def test_a_model_fitted_on_the_gpu_gives_the_same_features_anywhere(cls):
    model = small(cls, n_rotations=6, device="cuda").fit(X)
    features = model.transform(X)
    assert_allclose(clone(model).fit(X).transform(X), features, atol=1e-3)
    assert_allclose(model.set_params(device=None).transform(X), features, atol=1e-4)
    on_gpu = to_module(model).cuda()(torch.tensor(X).cuda())
    assert_allclose(on_gpu.detach().cpu(), features, atol=1e-4)


@pytest.mark.parametrize("name", ["encoder", "iri"])
def test_the_command_line(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("images.npy", X)
    for command in (
        f"fit images.npy -o m.rotrbm --model {name} --device cuda",
        "features m.rotrbm images.npy -o gpu.npy --device cuda",
        "features m.rotrbm images.npy -o cpu.npy",
    ):
        with pytest.raises(SystemExit, match=r"^0$"):
            main(command.split())
    assert_allclose(np.load("gpu.npy"), np.load("cpu.npy"), atol=1e-4)
    assert rotrbm.load("m.rotrbm").device is None


def test_a_process_group_that_has_only_nccl(tmp_path):
    script = """
import numpy, torch, rotrbm, rotrbm.distributed
torch.distributed.init_process_group("nccl")
for device in ("cuda", None):
    model, images = rotrbm.RotationInvariantRBM(4, n_iter=2, device=device, random_state=0), numpy.eye(16)
    together = rotrbm.distributed.fit(model, images).components_
    assert numpy.allclose(together, model.fit(images).components_, atol=1e-5)
torch.distributed.destroy_process_group()
"""
    (tmp_path / "script.py").write_text(script)
    launch = "-m torch.distributed.run --nproc-per-node=1 --master-addr=127.0.0.1"
    subprocess.run([sys.executable, *launch.split(), tmp_path / "script.py"], check=True)


def test_torchrun_trains_through_nccl(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("images.npy", X)
    launch = "-m torch.distributed.run --nproc-per-node=1 --master-addr=127.0.0.1 -m rotrbm"
    fit = "fit images.npy --model iri --components 6 --epochs 4 --device cuda -o"
    subprocess.run([sys.executable, *f"{launch} {fit} team.rotrbm --distributed".split()], check=True)
    with pytest.raises(SystemExit, match=r"^0$"):
        main([*fit.split(), "alone.rotrbm"])
    assert_allclose(*(rotrbm.load(f"{name}.rotrbm").components_ for name in ("team", "alone")), atol=1e-5)
