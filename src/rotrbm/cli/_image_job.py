"""What a command reads and writes. A command without a model need not wait for scikit-learn's import."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from .._errors import InputError
from .._provenance import digest_of_labels, running_command
from .._runs import Inputs, OutputFolder
from .._spreading import depend_on
from ..distributed.cluster import on_cluster
from ..formats import spooling
from ..images import ImageSet, Settings, open_images
from ..images.fields import files_read
from ._console import counted, say
from ._options import Reading
from ._outputs import check_file

if TYPE_CHECKING:
    from ..estimators import Assay, OwnModel


class ImageJob:
    """The images at the last of ``paths``, and the outputs. No image is touched before ``stack`` is."""

    def __init__(self, paths: Sequence[Path], reading: Reading) -> None:
        if len(paths) > 2:
            raise InputError(
                f"Expected IMAGES, or MODEL and IMAGES, and got {len(paths)} paths; "
                "give the folder that holds the images, not each file."
            )
        if paths[-1].suffix == ".rotrbm":
            raise InputError(f"{paths[-1]} is a model, where IMAGES should be; give MODEL, then IMAGES.")
        self.source = paths[-1]
        self._reading = reading
        places = (*paths, reading.masks, reading.cell_masks, reading.points, reading.labels)
        named = [os.path.expanduser(str(place)) for place in places if place]  # noqa: PTH111
        #: What no output may overwrite. Unlike Path, os.path takes a pattern that is no possible name.
        self.inputs = [Path(path) for path in filter(os.path.exists, named)]
        self._outputs: list[Path] = []

    def will_write(self, *paths: Path | None) -> None:
        """Check files that the command will write: now, and again once it is known which files are read."""
        for path in filter(None, paths):
            check_file(path, self.inputs)
            if path.resolve() in map(Path.resolve, self._outputs):
                raise InputError(f"Two outputs cannot both be {path}; give each a name of its own.")
            self._outputs.append(path)

    def output_folder(self, folder: Path, command: str, planned: Iterable[Path]) -> OutputFolder:
        return OutputFolder(folder, command, planned, self.files())

    def files(self) -> Iterator[Path]:
        """Every file that is read."""
        yield from filter(Path.is_file, self.inputs)
        yield from files_read(self.stack)

    def reads_from(self, folder: Path) -> bool:
        """Whether a picture in ``folder`` would be read as an image or a mask next time."""
        return any(folder.resolve().is_relative_to(path.resolve()) for path in self.inputs)

    @contextmanager
    def running_on(self, scheduler: str | None, output: Path | None) -> Iterator[None]:
        """Run the block's long steps on any cluster. OUTPUT.parts has their results until it ends well."""
        with ExitStack() as stack:
            if scheduler is not None:
                if output is None:  # stdout, which leaves nothing to resume
                    output = Path(stack.enter_context(tempfile.TemporaryDirectory()), "table")
                places = filter(None, (self.source, self._reading.masks, self._reading.cell_masks))
                sources = [Path(str(place)).expanduser().resolve() for place in places]
                stack.enter_context(on_cluster(scheduler, Path(f"{output}.parts"), sources, say))
            yield

    @cached_property
    def stack(self) -> ImageSet:
        """The images, which are read as they are asked for."""
        with spooling():
            images = self._open()
        Inputs(files_read(images)).protect(self._outputs)
        depend_on(files_read(images))
        if command := running_command():
            command.files = partial(files_read, images)
            if (labels := images.labels) is not None:
                command.labels = lambda: digest_of_labels(enumerate(labels))
        for skipped in images.skipped:
            say(f"Skipped {skipped.id}: {skipped.reason}")
        found = f"Found {counted(len(images), 'image')} in {self.source}"
        if images.labels is not None:
            found += f", with {counted(len(set(images.labels.tolist()) - {''}), 'different label')}"
        if images.skipped:
            found += f"; skipped {counted(len(images.skipped), 'file')}"
        say(found + ".")
        say(images.reader.settings.describe())
        return images

    def _open(self) -> ImageSet:
        return self._open_like(None)

    def _open_like(self, model: "OwnModel | Assay | Settings | None") -> ImageSet:
        return open_images(self.source, like=model, verbose=True, **self._reading.given())
