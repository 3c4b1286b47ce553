"""The time and peak memory of each command, and of its library function, on a small and a large input.

    python benchmarks/commands.py [CASE ...] [--sizes small large] [--beside CHECKOUT] [--rounds 3]
                                  [--from command library]

Each is a process of its own, so its time includes the imports. That of `label` and `audit` ends when their
page answers. With --beside, another checkout of rotrbm takes turns with this one, and the ratios are of this
one to that. Each checkout compiles its modules and kernels before anything is timed.
`reproduce` is left out, since it is an experiment of hours. Linux only.
"""

import argparse
import compileall
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import slide
import tifffile
from common import CACHE, folder, print_table
from PIL import Image
from processes import Cost, cost_of


class Size(NamedTuple):
    cells_of_a_class: int
    fields: int
    plate_rows: str  # each has a negative and a positive well
    plate_side: int
    slide_side: int


SIZES = {"small": Size(10, 2, "AB", 512, 1_600), "large": Size(300, 20, "ABCDEFGH", 2_048, 12_800)}

WAYS = ["command", "library"]

LIBRARY = "import rotrbm as r; "
ENCODER = "r.InvariantEncoder(random_state=0)"
CELLS = "x = r.read_images('cells'); "
FITTED = "m = r.load('model.rotrbm'); x = r.open_images('cells', like=m); "
TRAINED = "m = r.load('classifier.rotrbm'); "
MASKED = "x = r.open_images('fields', masks='masks'); "

#: Each case's command, and the same work in Python if the library has a function for it.
CASES = {
    "info": ("info cells", "r.io.take_inventory('cells')"),
    "info-one": ("info one", ""),
    "fit": ("fit cells -o out/model.rotrbm", CELLS + f"{ENCODER}.fit(x)"),
    "features": ("features model.rotrbm cells -o out/table.csv", FITTED + "r.analysis.tabulate(m, x)"),
    "features-one": ("features model.rotrbm one -o out/table.csv", ""),
    "train": ("train cells -o out/model.rotrbm", CELLS + "r.InvariantClassifier(random_state=0).fit(x)"),
    "predict": (
        "predict classifier.rotrbm cells -o out/table.csv",
        TRAINED + "r.analysis.classify(m, r.open_images('cells', like=m))",
    ),
    "predict-one": ("predict classifier.rotrbm one -o out/table.csv", ""),
    "predict-slide": (
        "predict tissue.rotrbm slide.tif --tiles 100 -o out/table.csv",
        "m = r.load('tissue.rotrbm'); r.analysis.classify(m, r.open_images('slide.tif', like=m, tiles=100))",
    ),
    "explore": (
        "explore cells -o out",
        CELLS + f"r.report.write_report('out/report.html', {ENCODER}.fit(x), x)",
    ),
    "evaluate": ("evaluate model.rotrbm cells", FITTED + "r.analysis.evaluate(m.transform(x), x.labels)"),
    "cluster": (
        "cluster model.rotrbm cells -o out/table.csv",
        FITTED + "r.InvariantClustering(encoder=m, random_state=0).fit(x)",
    ),
    "search": (
        "search model.rotrbm cells -q one",
        FITTED + "r.analysis.search(m, x, r.read_images('one', like=m))",
    ),
    "align": ("align model.rotrbm cells -o out", FITTED + "m.align(x)"),
    "label": ("label cells --labels none --no-browser -o out", ""),
    "audit": ("audit classifier.rotrbm cells --sample 50 --no-browser -o out", ""),
    "segment": (
        "segment fields -o out",
        "x = r.open_images('fields'); [r.segment(x.original(i).pixels) for i in range(len(x))]",
    ),
    "segment-one": ("segment one-field -o out", ""),
    "measure": ("measure fields --masks masks -o out/table.csv", MASKED + "r.analysis.measure(x)"),
    "overlay": (
        "overlay measured.csv fields --masks masks -c area -o out",
        MASKED + "r.report.write_overlays('out', 'measured.csv', x, 'area')",
    ),
    "compare": (
        "compare plate --find 0 --metadata plate.csv --by role --control negative -o out",
        "x = r.open_images('plate', find=0); "
        f"r.analysis.compare({ENCODER}.fit(x), x, 'plate.csv', 'role', control='negative')",
    ),
    "bbbc013": (  # the README's plate, which has one size
        "compare bbbc013/images --channel-files Channel1,Channel2 --channel-names GFP,DNA --find DNA "
        "--metadata bbbc013/platemap.csv --by Drug --dose Concentration --control Role=negative "
        "--positive Role=positive -o out",
        "",
    ),
    "demo": ("demo --plate -o out", ""),
}
#: The files that some cases read, and what each checkout runs to make its own.
MADE_BY = {
    "model.rotrbm": "fit cells -o model.rotrbm",
    "classifier.rotrbm": "train model.rotrbm cells -o classifier.rotrbm",
    "tissue.rotrbm": "train tissue -o tissue.rotrbm",
    "measured.csv": "measure fields --masks masks -o measured.csv",
}
#: Between them, these call every kernel of the commands that take long.
WARMING_UP = [
    "explore few -o out",
    "train out/model.rotrbm few -o out/few.rotrbm",
    "segment one-field -o found",
]


def copy(files: list[Path], target: Path) -> None:
    target.mkdir(parents=True)
    for file in files:
        shutil.copy(file, target)


def write_plate(place: Path, size: Size) -> None:
    """Fields of 16 bits and five channels, which repeat those of BBBC013 with a camera's noise."""
    rng = np.random.default_rng(0)
    (place / "plate").mkdir()
    lines = ["well,role"]
    for row in size.plate_rows:
        for column, role in (("01", "negative"), ("12", "positive")):
            files = sorted((folder("bbbc013") / "images").glob(f"*-{row}-{column}.png"))
            gfp, dna = (np.asarray(Image.open(file), float) for file in files)
            planes = np.stack([dna, gfp, np.sqrt(dna * gfp), (dna + gfp) / 2, gfp**2 / 255])
            margin = (0, size.plate_side)
            planes = np.pad(planes, [(0, 0), margin, margin], "symmetric")
            pixels = rng.poisson(300 + 40 * planes[:, : size.plate_side, : size.plate_side]).astype(np.uint16)
            name = place / "plate" / f"{row}{column}.tif"
            tifffile.imwrite(name, pixels, imagej=True, metadata={"axes": "CYX"})
            lines.append(f"{row}{column},{role}")
    (place / "plate.csv").write_text("\n".join(lines))


def inputs(name: str) -> Path:
    """The folder of the inputs of one size, which are kept for later runs."""
    place = CACHE.resolve() / f"commands-{name}"
    if place.exists():
        return place
    size = SIZES[name]
    partial = place.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    for kind in filter(Path.is_dir, sorted(folder("pbc").iterdir())):
        cells = sorted(kind.iterdir())[: size.cells_of_a_class]
        copy(cells, partial / "cells" / kind.name)
        copy(cells[:10], partial / "few" / kind.name)
    copy(cells[:1], partial / "one")
    for kind in filter(Path.is_dir, sorted(folder("kather").iterdir())):
        tiles = [path for path in sorted(kind.iterdir()) if slide.gave_labels(path.name)]
        copy(tiles[: size.cells_of_a_class], partial / "tissue" / kind.name)
    (partial / "bbbc013").symlink_to(folder("bbbc013").resolve())
    fields = sorted((folder("nuclei") / "images").iterdir())[: size.fields]
    copy(fields, partial / "fields")
    copy(fields[:1], partial / "one-field")
    copy(sorted((folder("nuclei") / "masks").iterdir())[: size.fields], partial / "masks")
    write_plate(partial, size)
    slide.build(partial / "slide.tif", size.slide_side, tissue=0.5)
    return partial.rename(place)


class Checkout:
    """A copy of rotrbm's source, with a folder to work in."""

    def __init__(self, root: Path, place: Path, given: Path) -> None:
        self._place = place
        self._environment = os.environ | {"PYTHONPATH": str(root.resolve() / "src")}
        place.mkdir()
        for path in given.iterdir():
            (place / path.name).symlink_to(path)
        compileall.compile_dir(root / "src", quiet=1)  # as an install does
        for command in WARMING_UP:
            self._run(["-m", "rotrbm", *command.split()])

    def cost(self, arguments: list[str]) -> Cost:
        self._make_inputs(arguments)
        shutil.rmtree(self._place / "out", ignore_errors=True)
        return self._run(arguments)

    def _make_inputs(self, arguments: list[str], but: str = "") -> None:
        for name, command in MADE_BY.items():
            is_read = any(word.startswith(name) or f"'{name}'" in word for word in arguments)
            if is_read and name != but and not (self._place / name).exists():
                self._make_inputs(command.split(), but=name)
                self._run(["-m", "rotrbm", *command.split()])

    def _run(self, arguments: list[str]) -> Cost:
        with tempfile.TemporaryFile("w+") as said:
            try:
                return cost_of(*arguments, cwd=self._place, env=self._environment, stderr=said)
            except subprocess.CalledProcessError as error:
                said.seek(0)
                raise SystemExit(f"{said.read()}{error}") from None


def cells_of(checkouts: list[Checkout], arguments: list[str], rounds: int) -> list[str]:
    """The first checkout's median costs, each with its ratio to the second's if there is one."""
    costs = [[checkout.cost(arguments) for checkout in checkouts] for _ in range(rounds)]
    own, *others = np.median(costs, axis=0)
    cells = [f"{own[0]:.1f}", f"{own[1]:.1f}", f"{own[2]:.0f}"]
    for other in others:
        cells = [f"{cell} ({ratio:.2f})" for cell, ratio in zip(cells, own / other, strict=True)]
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=" ".join(CASES))
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--from", dest="ways", nargs="+", choices=WAYS, default=WAYS)
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"there is no case {min(unknown)}")
    if options.beside and not (options.beside / "src" / "rotrbm").is_dir():
        parser.error(f"{options.beside} has no src/rotrbm")
    roots = list(filter(None, [Path(__file__).parents[1], options.beside]))

    rows = []
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as scratch:
            checkouts = [Checkout(root, Path(scratch, str(k)), inputs(size)) for k, root in enumerate(roots)]
            for case in options.cases or CASES:
                command, code = CASES[case]
                ways = {"command": ["-m", "rotrbm", *command.split()], "library": ["-c", LIBRARY + code]}
                for way in options.ways:
                    if (way == "library" and not code) or (case, size) == ("bbbc013", "small"):
                        continue
                    rows.append([case, size, way, *cells_of(checkouts, ways[way], options.rounds)])
                    print(*rows[-1], file=sys.stderr, flush=True)
    print_table(["Case", "Input", "From", "Seconds", "CPU seconds", "Peak MB"], rows)


if __name__ == "__main__":
    main()
