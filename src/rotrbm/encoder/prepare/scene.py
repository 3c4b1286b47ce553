"""What the images of a set show, as it was decided at fit time."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Scene:
    """Sequences have one entry per channel, and lengths are in input pixels."""

    side: int
    full_frame: bool
    #: The set's usual level for "nothing here". In a full frame that is not transmitted light, its median.
    background: tuple[float, ...]
    #: Multiplies the image less its background: polarity over contrast.
    gain: tuple[float, ...]
    #: The background's deviation, after ``gain``.
    noise: float
    blur: float
    #: The ends of the images' range, at which scale bars, text and blank corners are drawn.
    black: float = 0.0
    white: float = 1.0
    #: Whether a channel is transmitted light, in which only the ratio to the background counts.
    transmitted: tuple[bool, ...] = ()
    #: The mix of the planes that the shape branch sees.
    outline_mix: tuple[tuple[float, ...], ...] = ()
    #: Whether the channels show different things, as separate dyes do and red, green and blue do not.
    distinct_channels: bool = False
    centre: bool = False
    #: Without ``centre``, how far off centre an object may be before it is moved all the same.
    slack: float | None = None
    rescale: bool = False
    #: Half the side of the window, unless ``rescale`` finds it for each image.
    reach: float = 0.0
    #: The file's pixels to one input pixel, in a typical training image; None if that was not known.
    scale: float | None = None
    scales_vary: bool = False
    #: Whether an object lies near the middle among others that touch it, and so cannot be cut free.
    crowded: bool = False
    #: Whether only the inscribed disc is looked at, since the corners hold little and a turn loses them.
    disc_only: bool = False
    #: Whether objects are themselves pure black or white, as silhouettes are.
    solid: bool = False
    #: Whether a full frame's content lies on one side of its usual level, as faults on a wafer do.
    one_sided: bool = False
    #: Whether the background tilts, and each image's tilt is taken off.
    sloped: bool = False
    #: In a full frame of transmitted light, the usual level of the brightest pixels.
    brightest: tuple[float, ...] | None = None
    #: Rows of a projection that reduces many channels to a few.
    mixing: tuple[tuple[float, ...], ...] | None = None

    @property
    def luma(self) -> tuple[float, ...] | None:
        """For a colour photograph, the mix of its signal's planes that is its brightness."""
        if len(self.gain) != 3 or (self.distinct_channels and not all(self.transmitted)):
            return None
        weights = [share / abs(gain) for share, gain in zip((0.299, 0.587, 0.114), self.gain, strict=True)]
        return tuple(weight / sum(weights) for weight in weights)

    @property
    def n_planes(self) -> int:
        return len(self.mixing or self.gain)

    def describe(self, least_blur: float) -> str:
        if self.full_frame:
            steps = ["full-frame images, left in place (the inscribed disc is used)"]
        else:
            polarities = sorted({"bright" if gain > 0 else "dark" for gain in self.gain})
            among = " among neighbours or in noise" if self.crowded else ""
            centre = "object nearest the middle" if self.crowded else "centroid"
            steps = [
                f"{' or '.join(polarities)} objects{among}",
                "a sloping background taken off" if self.sloped else "the background taken off",
                f"centred on the {centre}" if self.centre else "not moved",
                "scaled to one size" if self.rescale else "sizes kept",
            ]
        if any(self.transmitted):
            steps.append("exposure evened out, as for transmitted light")
        if self.blur > least_blur:
            steps.append(f"noise smoothed by {self.blur:.1f} px")
        if self.mixing:
            steps.append(f"{len(self.gain)} channels reduced to {len(self.mixing)}")
        return ", ".join(steps)
