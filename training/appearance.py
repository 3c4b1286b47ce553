"""Other looks for a crop, so that five sets of fields stand for many laboratories.

A crop is (channels, side, side). `Look` holds the crop's outlines, and draws the random changes.
"""

from functools import cache

import numpy as np
from scipy import fft, ndimage, special

from rotrbm.objects.nuclei.contrast import optical_density

#: The optical densities of haematoxylin, eosin and DAB in red, green and blue (Ruifrok and Johnston 2001).
_STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]], np.float32)
_SHEET = 384
_GRAINS = np.geomspace(0.5, 32, 13)


@cache
def _sheet(grain: int, direction: int) -> np.ndarray:
    """Noise of unit variance, blurred alike in all directions, or for a ``direction`` over 0 into fibres."""
    down, across = np.meshgrid(fft.fftfreq(_SHEET), fft.rfftfreq(_SHEET), indexing="ij")
    angle = direction * np.pi / 8
    along = (down * np.sin(angle) + across * np.cos(angle)) * (6 if direction else 1)
    athwart = down * np.cos(angle) - across * np.sin(angle)
    blur = np.exp(-2 * (np.pi * _GRAINS[grain]) ** 2 * (along**2 + athwart**2))
    white = np.random.default_rng([grain, direction]).standard_normal((_SHEET, _SHEET))
    noise = fft.irfft2(fft.rfft2(white) * blur)
    return ((noise - noise.mean()) / noise.std()).astype(np.float32)


class Look:
    """``depth`` is 0 outside the nuclei and 1 in their middles. ``diameter`` is theirs, in the crop."""

    def __init__(self, rng: np.random.Generator, labels: np.ndarray, depth: np.ndarray, diameter: float):
        self.rng = rng
        self.labels = np.maximum(labels, 0)
        self.depth = depth
        self.inside = (labels > 0).astype(np.float32)
        self.diameter = diameter

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def between(self, low: float, high: float) -> float:
        """Evenly on a logarithmic scale."""
        return float(np.exp(self.rng.uniform(np.log(low), np.log(high))))

    def noise(self, sigma: float, fibres: bool = False) -> np.ndarray:
        grain = int(np.abs(np.log(_GRAINS / sigma)).argmin())
        sheet = _sheet(grain, int(self.rng.integers(1, 9)) if fibres else 0)
        side = len(self.depth)
        top, left = self.rng.integers(_SHEET - side, size=2)
        return sheet[top : top + side, left : left + side]

    def patches(self, sigma: float, above: float, fibres: bool = False) -> np.ndarray:
        """Shapes from 0 to 1, which are rarer the higher ``above`` is."""
        return np.clip((self.noise(sigma, fibres) - above) * self.between(1.5, 6), 0, 1)

    def stroke(self) -> np.ndarray:
        """A band across the crop, from 0 to 1, as a hair, a fibre, a fold or a pen leaves."""
        side = len(self.depth)
        radius = side * self.between(0.7, 10)
        angle = self.rng.uniform(0, 2 * np.pi)
        centre = side * self.rng.uniform(0.2, 0.8, 2) + radius * np.array([np.sin(angle), np.cos(angle)])
        rows, columns = np.ogrid[:side, :side]
        distance = np.abs(np.hypot(rows - centre[0], columns - centre[1]) - radius)
        band = np.clip((self.diameter * self.between(0.08, 1.2) - distance) / self.between(0.7, 4), 0, 1)
        return band * np.exp(self.between(0.03, 0.25) * self.noise(self.between(2, 10)))

    def floaters(self) -> np.ndarray:
        """Dead cells and debris that float out of focus, as bright as a nucleus or far brighter."""
        side = len(self.depth)
        rows, columns = np.ogrid[:side, :side]
        glow = np.zeros_like(self.depth)
        for row, column in self.rng.uniform(0, side, (self.rng.integers(1, 5), 2)):
            stretch = self.between(0.8, 1.25)
            distance = np.hypot((rows - row) * stretch, (columns - column) / stretch) / self.diameter
            softness = self.between(0.1, 0.3)
            glow += self.between(0.3, 5) * special.expit((self.between(0.2, 0.9) - distance) / softness)
        return glow

    def each_nucleus(self, values: np.ndarray) -> np.ndarray:
        """One of 32 ``values`` for each nucleus, spread a little past its outline, and 0 far from any."""
        nearest = np.where(self.labels > 0, self.labels, ndimage.maximum_filter(self.labels, 5))
        spread = np.where(nearest > 0, values[nearest % 32], 0).astype(np.float32)
        return ndimage.uniform_filter(spread, 3)

    def chromatin(self) -> np.ndarray:
        """A factor for the nuclei's signal: grain, spots or holes, and dim or bright nuclei."""
        exponent = np.zeros_like(self.depth)
        if self.chance(0.3):
            exponent += self.between(0.05, 0.3) * self.noise(self.diameter * self.between(0.02, 0.08))
        if self.chance(0.3):
            spots = self.patches(self.diameter * self.between(0.04, 0.1), self.rng.uniform(1, 1.8))
            exponent += self.rng.uniform(-1, 1.2) * spots
        exponent *= np.minimum(4 * self.depth, 1)
        if self.chance(0.3):
            exponent += self.each_nucleus(self.rng.normal(0, 0.4, 32))
        return np.exp(exponent)

    def hollow(self) -> np.ndarray:
        """A factor that leaves some nuclei a dark rim, specks and a pale middle, as in many tumours."""
        paleness = self.each_nucleus(self.rng.uniform(-0.3, 0.9, 32).clip(0))
        middle = np.clip(self.depth * self.between(3, 7) - 0.7, 0, 1)
        specks = self.patches(self.diameter * self.between(0.04, 0.09), self.rng.uniform(0.3, 1.3))
        return 1 - paleness * middle * (1 - specks)

    def cytoplasm(self) -> np.ndarray:
        halo = ndimage.gaussian_filter(self.inside, min(self.diameter * self.between(0.2, 0.6), 12))
        return np.minimum(3 * halo, 1) * np.exp(0.3 * self.noise(self.diameter * self.between(0.1, 0.5)))

    def fluorescent(self, signal: np.ndarray) -> np.ndarray:
        """``signal`` is 0 on the background and about 1 in a nucleus."""
        if self.chance(0.5):
            signal = np.sign(signal) * np.abs(signal) ** self.between(0.75, 1.4)
        signal = signal * self.chromatin()
        if self.chance(0.22):  # in a thick specimen, the glow between nuclei can match their contrast
            signal += self.between(0.05, 1.3) * self.cytoplasm()
        if self.chance(0.18):
            signal += self.floaters()
        if self.chance(0.25):  # haze
            haze = self.noise(self.diameter * self.between(0.7, 3))
            signal += self.between(0.02, 0.25) * np.maximum(haze, self.rng.uniform(-3, 0.5))
        if self.chance(0.04):
            signal += self.between(0.2, 2) * self.stroke()
        if self.chance(0.05):
            signal = (signal + self.between(0.02, 0.5)) * np.exp(-self.between(0.4, 2.5) * self.stroke())
        if self.chance(0.3):  # uneven light
            signal = (signal + self.between(0.1, 3)) * np.exp(self.between(0.02, 0.15) * self.noise(32))
        if self.chance(0.1):  # saturation
            signal = np.minimum(signal, signal.min() + self.between(0.7, 1.5))
        return self.camera(signal, self.between(0.01, 0.35))

    def restained(self, light: np.ndarray) -> np.ndarray:
        """A stained crop, with white at 1, as another laboratory might stain it."""
        density = -np.log(light.clip(0.01))
        if self.chance(0.3):
            return self.scanned(density)
        nuclear = np.maximum(density[0] - np.percentile(density[0], 10), 0)  # eosin lets red pass
        if self.chance(0.4):
            return self.painted(nuclear / max(np.percentile(nuclear, 98), 0.3))
        amounts = np.tensordot(np.linalg.inv(_STAINS).T, density, 1)
        if self.chance(0.3):
            amounts *= self.hollow()
        amounts[0] *= self.between(0.6, 1.5)
        amounts[1] *= self.between(0.4, 2.5)
        if self.chance(0.4):
            amounts[1] += self.between(0.1, 0.6) * self.stroma()
        stains = _STAINS + self.rng.normal(0, 0.07, (3, 3))
        return self.scanned(np.tensordot(stains.T, amounts, 1))

    def stroma(self) -> np.ndarray:
        """What eosin stains: fibres and cytoplasm with gaps, and red blood cells."""
        size = self.diameter
        coarse = self.noise(size * self.between(0.3, 1.5))
        fine = self.noise(size * self.between(0.03, 0.15), self.chance(0.6))
        tissue = np.exp(self.between(0.1, 0.4) * coarse + self.between(0.08, 0.45) * fine)
        if self.chance(0.7):
            gaps = self.patches(size * self.between(0.08, 0.8), self.rng.uniform(-0.3, 1.5), self.chance(0.5))
            tissue *= 1 - gaps
        if self.chance(0.4):
            tissue += self.between(0.3, 1.2) * self.cytoplasm()
        return tissue * (1 - self.rng.uniform(0, 0.8) * ndimage.uniform_filter(self.inside, 3))

    def painted(self, signal: np.ndarray) -> np.ndarray:
        """The nuclei of ``signal``, which is about 1 in them, in haematoxylin on a drawn tissue."""
        nuclear = np.maximum(signal, 0) ** self.between(0.6, 1.2) * self.chromatin()
        nuclear = np.minimum(nuclear, 2)
        if self.chance(0.6):
            nuclear *= self.hollow()
        strength = self.between(0.4, 1.6)
        stroma = self.stroma()
        stains = np.abs(_STAINS + self.rng.normal(0, 0.06, (3, 3))).astype(np.float32)[..., None, None]
        counterstain = stains[1] + self.rng.uniform(0, 0.35) * stains[2]
        nuclear_stain = stains[0] + self.rng.uniform(0, 0.3) * stains[1]
        density = strength * nuclear_stain * (nuclear + self.between(0.04, 0.35) * stroma)
        density += self.between(0.08, 0.8) * counterstain * stroma
        if self.chance(0.25):  # red blood cells and other dense things that are no nuclei
            blobs = self.patches(self.diameter * self.between(0.15, 0.3), self.rng.uniform(0.8, 1.8))
            blood = stains[1] + self.rng.uniform(0.2, 0.8) * stains[2]
            density += self.between(0.3, 1.1) * blood * blobs * (1 - self.inside)
        return self.scanned(density)

    def scanned(self, density: np.ndarray) -> np.ndarray:
        """The optical density as a camera gives it."""
        gains = np.exp(self.rng.normal(0, 0.1, (3, 1, 1)))
        grey = density.mean(axis=0, keepdims=True)
        density = grey + self.between(0.6, 1.4) * (density * gains - grey)
        if self.chance(0.12):
            density = density + self.rng.uniform(0.1, 2.2, (3, 1, 1)) * self.stroke()
        light = np.exp(-density.clip(-0.1, 6), dtype=np.float32)
        if self.chance(0.05):
            light = light.mean(axis=0, keepdims=True)
        return optical_density(self.camera(light, self.between(0.003, 0.06)), 1)

    def camera(self, planes: np.ndarray, noise: float) -> np.ndarray:
        """Blur, noise, stripes, and clumps of stuck pixels."""
        planes = planes.astype(np.float32)
        side = planes.shape[-1]
        if self.chance(0.3):
            sigma = self.diameter * self.between(0.025, 0.17)
            planes = ndimage.gaussian_filter(planes, min(sigma, 5), axes=(1, 2))
        if self.chance(0.5):
            grain = [self.noise(self.between(0.4, 0.9)) for _ in planes]
            white = self.rng.standard_normal(planes.shape, np.float32)
            planes += noise * (0.6 * np.array(grain) if self.chance(0.5) else white)
        if self.chance(0.08):
            stripes = self.rng.normal(0, noise, side).repeat(self.rng.choice([1, 2, 4, 8, 16]))[:side]
            planes += stripes.astype(np.float32).reshape(self.rng.permutation([1, side]))
        if self.chance(0.08):
            for top, left in self.rng.integers(side, size=(self.rng.integers(1, 8), 2)):
                height, width = self.rng.integers(1, 3, 2)
                planes[:, top : top + height, left : left + width] = self.rng.choice(
                    [0, self.between(1, 100)]
                )
        return planes
