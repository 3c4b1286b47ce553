"""The script that trains the nucleus finder."""

from pathlib import Path

import numpy as np
import pytest
from objects.test_nuclei import fluorescent, nuclei, stained

from rotrbm.io import write_image
from rotrbm.objects.nuclei import finder


@pytest.mark.slow
def test_a_resumed_run_gives_the_weights_of_a_whole_one_and_the_package_holds_such(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "training")
    import train_finder
    from safetensors.numpy import load_file

    monkeypatch.setattr(train_finder, "_ROUND", 2)
    monkeypatch.setattr(train_finder, "_BATCH", 2)
    for folder, draw in [("kromp", fluorescent), ("tnbc", stained)]:
        write_image(tmp_path / folder / "images/a.png", draw(nuclei()))
        write_image(tmp_path / folder / "masks/a.png", nuclei().astype(np.uint8))
    fields = [train_finder.read_fields(tmp_path, folder, False)[0] for folder in ("kromp", "tnbc")]
    crops = train_finder.Crops(fields)

    def trained(checkpoint, steps):
        trainer = train_finder.Trainer(seed=0)
        trainer.run(crops, tmp_path / checkpoint, steps)
        return trainer.layers.weights()

    half = trained("stopped.pt", 2)
    resumed = trained("stopped.pt", 4)
    np.testing.assert_equal(resumed, trained("whole.pt", 4))
    assert not np.array_equal(resumed["head.weight"], half["head.weight"])

    shipped = Path(finder.__file__).with_name("weights.safetensors")
    assert {name: array.shape for name, array in load_file(shipped).items()} == {
        name: array.shape for name, array in resumed.items()
    }
    assert shipped.stat().st_size < 2_000_000
