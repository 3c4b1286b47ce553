"""Channels that come as one file each, told apart by a word in their names."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from .._errors import InputError
from .._messages import Skipped, blame, option, some, warn
from .files import File, without_suffix
from .pages import Batch, Pages

# MetaXpress ends each name with a code of its own, and writes a thumbnail beside each image.
_CODE = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_THUMBNAIL = re.compile(r"_thumb(_|$)", re.IGNORECASE)
_DYES = "dapi|hoechst|e?[cgry]fp|fitc|tritc|cy[357]|mcherry|txred|brightfield|bf|dic|phase"
_USUAL = re.compile(rf"(?<![a-z0-9])(w\d(?!\d)|ch\d\d?(?!\d)|(?:c\d\d?|{_DYES})(?![a-z0-9]))", re.IGNORECASE)
_TILE = re.compile(r"(?<![a-z])r\d+[-_. ]c\d", re.IGNORECASE)
_SEPARATORS = "-_. /"
_MOST_HINTED = 8


def _stem(file: File) -> str:
    return _CODE.sub("", without_suffix(file.name))


class ChannelFiles:
    """The words that mark each channel's files."""

    def __init__(self, words: Sequence[str]) -> None:
        self.words = tuple(words)
        self._pattern = re.compile("|".join(f"({self._whole(word)})" for word in words), re.IGNORECASE)

    @staticmethod
    def _whole(word: str) -> str:
        """``w1`` is not found in ``new1`` or ``w12``. MetaMorph follows it with the filter's name."""
        before = "(?<![a-z])" if word[0].isalpha() else r"(?<!\d)" if word[0].isdigit() else ""
        after = "(?![a-z])" if word[-1].isalpha() else r"(?!\d)" if word[-1].isdigit() else ""
        return before + re.escape(word) + after + ("[^_/]*" if re.fullmatch(r"_?[wW]\d", word) else "")

    def split(self, file: File) -> tuple[str, int] | None:
        """A file's name without its suffix and its last channel word, and that channel's number."""
        stem = _stem(file)
        if not (found := list(self._pattern.finditer(stem))):
            return None
        before, after = stem[: found[-1].start()], stem[found[-1].end() :]
        if after and before[-1:] in ("", "/"):
            after = after.lstrip(_SEPARATORS)
        elif found[-1][0][0].isalnum() and after[:1] in _SEPARATORS:
            before = before.rstrip(_SEPARATORS)
        return before + after, int(found[-1].lastindex or 1) - 1

    def groups(self, files: list[File]) -> dict[str, list[list[File]]]:
        """For each image, the files of each channel."""
        groups: dict[str, list[list[File]]] = defaultdict(lambda: [[] for _ in self.words])
        for file in files:
            if (found := self.split(file)) and not _THUMBNAIL.search(_stem(file)):
                groups[found[0]][found[1]].append(file)
        return groups

    def join(self, files: list[File], skip_bad: bool) -> tuple[list[File], list[Skipped]]:
        """One file for each image, named without the channel, and the images that lack a channel."""
        if not (groups := self.groups(files)):
            raise InputError(
                f"{option('channel_files', ','.join(self.words))} fits no file: they are named like "
                f"{files[0].name}; give the part of the names that differs between channels."
            )
        if others := [file.name for file in files if not self.split(file)]:
            warn(f"Left out, as their names hold none of {', '.join(self.words)}: {some(others)}.")
        joined, skipped = [], []
        for stem, channels in groups.items():
            first = next(found[0] for found in channels if found)
            name = stem + first.name.removeprefix(without_suffix(first.name)) if stem else first.name
            if doubled := next((found for found in channels if len(found) > 1), None):
                raise InputError(f"{some([f.name for f in doubled])} are one channel of one image; keep one.")
            if lacking := [word for word, found in zip(self.words, channels, strict=True) if not found]:
                reason = f"has no partner for {some(lacking)}"
                if not skip_bad:
                    raise InputError(
                        f"{first.name} {reason}; add that file, or pass {option('skip_bad', True)}."
                    )
                skipped.append(Skipped(first.name, reason))
                continue
            labels = [word.strip(_SEPARATORS) or word for word in self.words]
            members = tuple(zip(labels, (found[0] for found in channels), strict=True))
            joined.append(replace(first, name=name, channels=members))
        return sorted(joined, key=lambda file: file.name), skipped


def hint_at_channel_files(files: list[File]) -> None:
    """Warn if the names fall into sets that differ only in a usual word for a channel."""
    words: dict[str, str] = {}
    for file in files:
        name = _stem(file).rpartition("/")[2]
        if not (found := _USUAL.findall(name)) or _TILE.search(name) or name.lower().endswith(".ome"):
            return
        words.setdefault(found[-1].casefold(), found[-1])
    if not 2 <= len(words) <= _MOST_HINTED:
        return
    marks = ChannelFiles([words[word] for word in sorted(words)])
    whole = [all(channels) for channels in marks.groups(files).values()]
    if 2 * sum(whole) > len(whole):
        warn(
            f"Files like {files[0].name} look like single channels, and are read as separate images; "
            f"join them with {option('channel_files', ','.join(marks.words))}, "
            f"or keep them apart with {option('channel_files', 'none')}."
        )


class JoinedChannels(Pages):
    """The open files of one image's channels."""

    def __init__(self, file: File, channels: list[Pages]) -> None:
        super().__init__()
        self.resemble(channels[0])
        self._files, self._channels = [member for _, member in file.channels], channels
        self.channel_names, self.mapped = tuple(label for label, _ in file.channels), False
        self.signature = " ".join(pages.signature for pages in channels)
        self._agree([f"{pages.count} page{'s' * (pages.count != 1)}" for pages in channels])

    def _agree(self, facts: list[str]) -> None:
        for file, fact in zip(self._files, facts, strict=True):
            if fact != facts[0]:
                raise InputError(
                    f"{file.name} has {fact} and {self._files[0].name} has {facts[0]}; "
                    "save the channels of an image alike."
                )

    def read(self, pages: np.ndarray) -> Iterator[Batch]:
        for page in pages.tolist():
            batches = []
            for file, channel in zip(self._files, self._channels, strict=True):
                with blame(file.name):
                    batches.append(channel.page(page))
            planes = list(map(_one_channel, self._files, batches))
            self._agree([f"{p.shape[2]} × {p.shape[1]} pixels of {p.dtype}" for p in planes])
            yield Batch(np.stack(planes, axis=3), False, batches[0].orientation)


def _one_channel(file: File, batch: Batch) -> np.ndarray:
    """A channel may have been saved as RGB, in grey or in one pure colour."""
    pixels = batch.pixels[..., :-1] if batch.alpha else batch.pixels
    lit = pixels[..., pixels.any(axis=(0, 1, 2))] if pixels.shape[3] == 3 and pixels.any() else pixels
    if lit.shape[3] > 1 and (lit != lit[..., :1]).any():
        raise InputError(f"{file.name} holds several channels itself; save each channel in grey.")
    return lit[..., 0]
