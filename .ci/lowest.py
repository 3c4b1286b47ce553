"""Print the lowest version that pyproject.toml admits of each dependency, as requirements for pip.

torch is left out: the tests pin its CPU build.
"""

import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
names = ("anndata", "dask", "formats", "microscopy")
extras = [one for name in names for one in project["optional-dependencies"][name]]
for requirement in project["dependencies"] + extras:
    name, version = requirement.split(">=")
    print(f"{name}=={version}")
