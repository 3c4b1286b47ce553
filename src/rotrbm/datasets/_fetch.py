"""Finding data on disk, and downloading it when it is not there."""

import os
from pathlib import Path

import pooch

from .._errors import InputError


def cache_folder() -> Path:
    return Path(os.environ.get("ROTRBM_CACHE") or pooch.os_cache("rotrbm"))


def find(folder: str, *names: str) -> Path | None:
    """The first of ``names`` in ``folder`` of ``ROTRBM_DATA``, of Debian's data sets or of the cache."""
    roots = [os.environ.get("ROTRBM_DATA"), "/usr/share/datasets", cache_folder()]
    candidates = (Path(root, folder, name) for root in roots if root for name in names)
    return next((path for path in candidates if path.exists()), None)


def download(url: str, md5: str | None, folder: str) -> Path:
    """Fetch ``url`` into the cache. A file that fails its checksum is not kept."""
    name = url.rpartition("/")[2]
    try:
        return Path(pooch.retrieve(url, md5 and f"md5:{md5}", name, cache_folder() / folder))
    except ValueError as error:
        raise InputError(f"{url} does not match its published checksum; try again later.") from error
    except OSError as error:
        raise InputError(
            f"Could not download {url} ({type(error).__name__}). Get the file another way, put it in "
            f"a folder DIR/{folder}, and set ROTRBM_DATA to DIR."
        ) from error
