"""Choose channels, and find what they are called."""

import numbers
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from .._errors import InputError
from .._messages import option, some, warn
from .pages import Batch, Pages

Channels = int | str | Iterable[int | str]


def listed(name: str, given: Channels | None) -> tuple[int | str, ...] | None:
    """An option's numbers or words. One string may hold several, between commas."""
    if given is None:
        return None
    items = given.split(",") if isinstance(given, str) else given if isinstance(given, Iterable) else [given]
    found: list[int | str] = []
    for item in items:
        if isinstance(item, str) and item.strip():
            found.append(item.strip())
        elif isinstance(item, numbers.Integral) and not isinstance(item, bool) and int(item) >= 0:
            found.append(int(item))
        else:
            raise InputError(f"{option(name)} takes names or numbers from 0, and got {item!r}.")
    if not found or len(set(map(str, found))) < len(found):
        raise InputError(f"{option(name)} takes one or more channels, each once, and got {given!r}.")
    return tuple(found)


def words(name: str, given: Channels | None) -> tuple[str, ...] | None:
    return None if given is None else tuple(map(str, listed(name, given) or ()))


class ChosenChannels(Pages):
    """Some channels of a file, in the order that they were asked for. Opacity stays last."""

    def __init__(self, name: str, pages: Pages, chosen: tuple[int | str, ...]) -> None:
        super().__init__()
        self.resemble(pages)
        self._name, self._pages, own = name, pages, pages.channel_names or ()
        self._numbers = [self._number(channel, own) for channel in chosen]
        if len(set(self._numbers)) < len(chosen):
            raise InputError(f"{option('channels')} chooses a channel of {name} twice; give each once.")
        if own:
            self._check(len(own))
        self.channel_names = tuple(own[number] for number in self._numbers) if own else None

    def _number(self, channel: int | str, own: tuple[str, ...]) -> int:
        if isinstance(channel, int):
            return channel
        for names, wanted in ((own, channel), ([name.casefold() for name in own], channel.casefold())):
            if wanted in names:
                return names.index(wanted)
        if channel.isdecimal():
            return int(channel)
        has = f"its channels are {some(own, 12)}" if own else "it does not name its channels"
        raise InputError(
            f"{self._name} has no channel {channel!r}: {has}; "
            f"choose with {option('channels')}, which also takes numbers from 0."
        )

    def _check(self, count: int) -> None:
        if (last := max(self._numbers)) >= count:
            raise InputError(
                f"{self._name} has no channel {last}: it has {count}, counted from 0; "
                f"choose with {option('channels')}."
            )

    def read(self, pages: np.ndarray) -> Iterator[Batch]:
        for batch in self._pages.read(pages):
            self._check(batch.pixels.shape[3] - batch.alpha)  # a palette shows its colours only now
            yield batch._replace(pixels=batch.pixels[..., self._numbers + [-1] * batch.alpha])


def shared_names(
    examples: Mapping[tuple[str, ...] | None, str], expected: tuple[str, ...] | None
) -> tuple[str, ...] | None:
    """The names that all files give. ``examples`` holds a file for each naming, in the files' order."""
    namings = [(names, file) for names, file in examples.items() if names]
    usual, owner = (expected, "the training images") if expected or not namings else namings[0]
    for names, file in namings:
        if usual and any(name in usual and usual.index(name) != at for at, name in enumerate(names)):
            warn(
                f"The channels of {file} are {some(names, 12)}, and those of {owner} are {some(usual, 12)}; "
                f"to match them by name, pass {option('channels', ','.join(usual))}."
            )
            break
    return next(iter(examples)) if len(examples) == 1 else None
