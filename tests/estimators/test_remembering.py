"""What a fit has encoded is not encoded again, and is what the model would give."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import flowers

from rotrbm import ImageSet, InvariantEncoder
from rotrbm.encoder.network import Network
from rotrbm.estimators import fit_remembering


@pytest.mark.slow
@pytest.mark.parametrize("n_seen", [25, 40])
def test_it_gives_the_models_features_and_encodes_only_the_rest(monkeypatch, n_seen):
    everything = ImageSet(flowers(50)[0])
    images = everything.take(np.arange(49, 9, -1))
    model = InvariantEncoder(max_samples=n_seen, random_state=0)
    remembered = fit_remembering(model, images)
    rows = np.random.default_rng(0).permutation(40)
    expected, pose = model.transform_with_pose(images.take(rows))

    encoded = []
    encode = Network.encode

    def counting(network, batch):
        encoded.append(len(batch.images))
        return encode(network, batch)

    monkeypatch.setattr(Network, "encode", counting)
    features, own_pose = remembered.transform_with_pose(images.chunk(rows))
    assert sum(encoded) == 40 - n_seen
    assert_allclose(features, expected, atol=1e-4)
    assert_allclose(own_pose.confidence, pose.confidence, atol=1e-3)
    assert_allclose(remembered.transform(images.chunk(rows[:3])), expected[:3], atol=1e-4)
