"""Choose and name channels, and join those that come as one file each."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from .._errors import InputError
from .._messages import Skipped, option, some, warn
from .byproducts import GUID
from .field import Batch, Field
from .files import File, without_suffix

#: What the channels of a colour picture are called, if its file gives them no names.
COLOURS = ("red", "green", "blue")
Channels = int | str | Iterable[int | str]

_DYES = "dapi|hoechst|e?[cgry]fp|fitc|tritc|cy[357]|mcherry|txred|brightfield|bf|dic|phase"
_USUAL = re.compile(
    rf"(?<![a-z0-9])(w\d(?!\d)|ch(?:annel)?\d\d?(?!\d)|(?:c\d\d?|{_DYES})(?![a-z0-9]))", re.IGNORECASE
)
_TILE = re.compile(r"(?<![a-z])r\d+[-_. ]c\d", re.IGNORECASE)
_SEPARATORS = "-_. /"
_MOST_HINTED = 8


def listed(name: str, given: Channels | None) -> tuple[int | str, ...] | None:
    """An option's numbers or words. One string may hold several, between commas."""
    if given is None:
        return None
    items = given.split(",") if isinstance(given, str) else given
    found: list[int | str] = []
    for item in items if isinstance(items, Iterable) else [items]:
        if isinstance(item, str) and item.strip():
            found.append(item.strip())
        elif isinstance(item, int | np.integer) and not isinstance(item, bool) and int(item) >= 0:
            found.append(int(item))
        else:
            raise InputError(f"{option(name)} takes names or numbers from 0, and got {item!r}.")
    if not found or len(set(map(str, found))) < len(found):
        raise InputError(f"{option(name)} takes one or more channels, each once, and got {given!r}.")
    return tuple(found)


def words(name: str, given: Channels | None) -> tuple[str, ...] | None:
    return None if given is None else tuple(map(str, listed(name, given) or ()))


def _channel_numbers(name: str, chosen: tuple[int | str, ...], own: tuple[str, ...]) -> list[int]:
    """Where the chosen channels lie in a file whose own names for them are ``own``."""
    folded = [word.casefold() for word in own or COLOURS]
    found = []
    for channel in chosen:
        if channel in own:
            found.append(own.index(channel))
        elif isinstance(channel, str) and channel.casefold() in folded:
            found.append(folded.index(channel.casefold()))
        elif str(channel).isdecimal():
            found.append(int(channel))
        else:
            has = f"its channels are {some(own, 12)}" if own else "it does not name its channels"
            raise InputError(
                f"{name} has no channel {channel!r}: {has}; "
                f"choose with {option('channels')}, which also takes numbers from 0."
            )
    if len(set(found)) < len(found):
        raise InputError(f"{option('channels')} chooses a channel of {name} twice; give each once.")
    return found


def with_channels(name: str, field: Field, chosen: tuple[int | str, ...]) -> Field:
    """The field with only some of its channels, in the order that they were asked for. Opacity stays last."""
    own = field.channel_names or ()
    numbers = _channel_numbers(name, chosen, own)

    def check(count: int) -> None:
        if max(numbers) >= count:
            raise InputError(
                f"{name} has no channel {max(numbers)}: it has {count}, counted from 0; "
                f"choose with {option('channels')}."
            )

    def choose(batch: Batch) -> Batch:
        batch = field.finish(batch) if field.finish else batch
        opacity = [-1] if batch.alpha else []
        check(batch.pixels.shape[3] - len(opacity))  # a palette shows how many colours it has only now
        return batch._replace(pixels=batch.pixels[..., numbers + opacity])

    if own:
        check(len(own))
    taken = field.taken
    if taken is not None and taken.shape[1] > 1:
        check(taken.shape[1])
        taken = taken[:, numbers]
    names = tuple(own[n] for n in numbers) if own else None
    return replace(field, finish=choose, channel_names=names, taken=taken)


def _stem(file: File) -> str:
    return GUID.sub("", without_suffix(file.name))


def _whole_word(word: str) -> str:
    """A pattern that finds ``w1``, but not in ``new1`` or ``w12``."""
    pattern = re.escape(word)
    for alike, test in (("[a-z]", str.isalpha), (r"\d", str.isdigit)):
        if test(word[0]):
            pattern = f"(?<!{alike}){pattern}"
        if test(word[-1]):
            pattern = f"{pattern}(?!{alike})"
    # MetaMorph follows the word with the filter's name.
    return pattern + "[^_/]*" if re.fullmatch(r"_?[wW]\d", word) else pattern


class ChannelFiles:
    """The words that mark each channel's files."""

    def __init__(self, words: Sequence[str]) -> None:
        self.words = tuple(words)
        self._pattern = re.compile("|".join(f"({_whole_word(word)})" for word in words), re.IGNORECASE)

    def split(self, file: File) -> tuple[str, int] | None:
        """A file's name without its suffix and its last channel word, and that channel's number."""
        stem = _stem(file)
        *_, word = None, *self._pattern.finditer(stem)
        if word is None:
            return None
        before = stem[: word.start()]
        after = stem[word.end() :]
        # One of the separators round the word goes with it.
        if after and before[-1:] in ("", "/"):
            after = after.lstrip(_SEPARATORS)
        elif word[0][0].isalnum() and after[:1] in _SEPARATORS:
            before = before.rstrip(_SEPARATORS)
        return before + after, int(word.lastindex or 1) - 1

    def groups(self, files: list[File]) -> dict[str, list[list[File]]]:
        """For each image, the files of each channel."""
        groups: dict[str, list[list[File]]] = defaultdict(lambda: [[] for _ in self.words])
        for file in files:
            found = self.split(file)
            if found:
                groups[found[0]][found[1]].append(file)
        return groups

    def join(
        self, files: list[File], skip_bad: bool, left_out: list[Skipped] | None = None
    ) -> tuple[list[File], list[Skipped]]:
        """One file for each image, named without the channel, and the images that lack a channel.

        The files whose names hold none of the words are added to ``left_out``.
        """
        groups = self.groups(files)
        if not groups:
            raise InputError(
                f"{option('channel_files', ','.join(self.words))} fits no file: they are named like "
                f"{files[0].name}; give the part of the names that differs between channels."
            )
        others = [file.name for file in files if not self.split(file)]
        if others:
            warn(f"Left out, as their names hold none of {', '.join(self.words)}: {some(others)}.")
        if left_out is not None:
            left_out += [Skipped(name, f"its name holds none of {', '.join(self.words)}") for name in others]
        labels = [word.strip(_SEPARATORS) or word for word in self.words]
        joined = []
        skipped = []
        for stem, channels in groups.items():
            doubled = [file.name for file in max(channels, key=len)]
            if len(doubled) > 1:
                raise InputError(f"{some(doubled)} are one channel of one image; keep one.")
            first, *rest = (found[0] for found in channels if found)
            lacking = [word for word, found in zip(self.words, channels, strict=True) if not found]
            reason = f"has no partner for {some(lacking)}"
            if not lacking:
                name = stem + first.name.removeprefix(without_suffix(first.name)) if stem else first.name
                members = tuple(zip(labels, [first, *rest], strict=True))
                joined.append(replace(first, name=name, channels=members))
            elif skip_bad:
                skipped.append(Skipped(first.name, reason))
            else:
                raise InputError(f"{first.name} {reason}; add that file, or pass {option('skip_bad', True)}.")
        return sorted(joined, key=lambda file: file.name), skipped


def hint_at_channel_files(files: list[File]) -> None:
    """Refuse files whose names fall into sets that differ only in a usual word for a channel."""
    words: dict[str, str] = {}
    for file in files:
        name = _stem(file).rpartition("/")[2]
        found = _USUAL.findall(name)
        if not found or _TILE.search(name) or name.lower().endswith(".ome"):
            return
        words.setdefault(found[-1].casefold(), found[-1])
    if not 2 <= len(words) <= _MOST_HINTED:
        return
    marks = ChannelFiles([words[word] for word in sorted(words)])
    whole = [all(channels) for channels in marks.groups(files).values()]
    if 2 * sum(whole) > len(whole):
        raise InputError(
            f"Files like {files[0].name} look like single channels of one image; "
            f"join them with {option('channel_files', ','.join(marks.words))}, "
            f"or keep them apart with {option('channel_files', 'none')}."
        )


def require_alike(facts: Mapping[str, str]) -> None:
    """Refuse the files of an image's channels unless the same holds of each."""
    first, expected = next(iter(facts.items()))
    for name, fact in facts.items():
        if fact != expected:
            raise InputError(f"{name} has {fact} and {first} has {expected}; save an image's channels alike.")


def stack_channels(batches: Mapping[str, Batch]) -> Batch:
    """One image from a page of each channel's file, by the file's name."""
    planes = {}
    for name, batch in batches.items():
        # A channel may have been saved as RGB, in grey or in one pure colour.
        pixels = batch.pixels[..., :-1] if batch.alpha else batch.pixels
        if pixels.shape[3] == 3 and pixels.any():
            pixels = pixels[..., pixels.any(axis=(0, 1, 2))]
        if pixels.shape[3] > 1 and (pixels != pixels[..., :1]).any():
            raise InputError(f"{name} holds several channels itself; save each channel in grey.")
        planes[name] = pixels[..., 0]
    require_alike({name: f"{p.shape[2]} × {p.shape[1]} pixels of {p.dtype}" for name, p in planes.items()})
    return Batch(np.stack(list(planes.values()), axis=3), False, next(iter(batches.values())).orientation)
