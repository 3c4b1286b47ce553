"""From a template and the front end's files to one HTML page."""

import base64
import hashlib
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

import jinja2

_SHARED = ("page.css", "state.js", "thumbnails.js", "display.js", "gallery.js")
#: The scripts of a page that extends page.html.
MAP = ("selection.js", "legend.js", "find.js", "map.js", "clusters.js", "detail.js", "controls.js")


def render(package: str, name: str, assets: Sequence[str], *, online: bool = False, **content: Any) -> bytes:
    """Fill the template ``name`` of ``package``, whose own ``assets`` follow the shared styles and scripts.

    Nothing may load from anywhere, and only this very script may run. If ``online``, it may call its server.
    """
    loader = jinja2.ChoiceLoader([jinja2.PackageLoader(owner, "assets") for owner in (package, __package__)])
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters["count"] = "{:,}".format

    def joined(suffix: str) -> str:
        files = (file for file in (*_SHARED, *assets) if PurePath(file).suffix == suffix)
        return "\n".join(loader.get_source(environment, file)[0] for file in files)

    style, script = joined(".css"), joined(".js")
    policy = (
        f"default-src 'none'; img-src data:; style-src {_allowed(style)}; script-src {_allowed(script)}; "
        "base-uri 'none'; form-action 'none'" + ("; connect-src 'self'" if online else "")
    )
    page = environment.get_template(f"{name}.html").render(
        style=style, script=script, policy=policy, **content
    )
    return page.encode("utf-8", "backslashreplace")


def _allowed(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
