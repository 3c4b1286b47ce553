"""Map a whole slide: memory, time against decoding and encoding alone, and growth with the area.

    python benchmarks/slide.py [--sides 4000 12800 40000] [--tissue 0.5]

A classifier is trained on the Kather tiles of slides 1 to 5. The slides to map are JPEG pyramids that are
tiled from slides 6 to 10, in round patches of each class on glass. Every step is a process of its own, and
its time is CPU time, imports included. Unix only.
"""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

import imagecodecs
import numpy as np
import pandas as pd
import tifffile
from common import CACHE, folder, print_table
from PIL import Image
from scipy.ndimage import gaussian_filter

import rotrbm
from rotrbm.analysis import classify
from rotrbm.io import write_image

HERE = CACHE / "slide"
MODEL = HERE / "tissue.rotrbm"
TILE = 100
BLOCK = 400  # a TIFF's tiles are a multiple of 16 px, so each holds 4 × 4 of ours
VARIANTS = 8  # blocks of each class
GLASS = 243
CHECKED = 300


def gave_labels(name: str) -> bool:
    return int(re.search(r"HE-(\d\d)", name)[1]) <= 5


def train() -> None:
    tiles = rotrbm.read_images(folder("kather"))
    tiles = tiles[np.array([gave_labels(name) for name in tiles.ids])]
    encoder = rotrbm.InvariantEncoder(reflections=True, random_state=0)
    rotrbm.InvariantClassifier(encoder, random_state=0).fit(tiles, tiles.labels).save(MODEL)


def blocks(rng: np.random.Generator) -> np.ndarray:
    """Glass, and then `VARIANTS` blocks of each tissue."""
    made = [np.full((BLOCK, BLOCK, 3), GLASS, np.uint8)]
    for tissue in sorted(path for path in folder("kather").iterdir() if path.is_dir()):
        paths = [path for path in sorted(tissue.iterdir()) if not gave_labels(path.name)]
        if paths and "EMPTY" not in tissue.name:
            tiles = np.array([np.asarray(Image.open(path)) for path in paths])
            drawn = tiles[rng.integers(len(tiles), size=(VARIANTS, 4, 4))]
            made += list(drawn.swapaxes(2, 3).reshape(VARIANTS, BLOCK, BLOCK, 3))
    return np.array(made)


def build(path: Path, side: int, tissue: float) -> None:
    rng = np.random.default_rng(0)
    pieces = blocks(rng)
    count = side // BLOCK
    height, *affinity = gaussian_filter(
        rng.normal(size=(1 + len(pieces) // VARIANTS, count, count)), (0, count / 12, count / 12)
    )
    layout = 1 + VARIANTS * np.argmax(affinity, axis=0) + rng.integers(VARIANTS, size=(count, count))
    layout[height < np.quantile(height, 1 - tissue)] = 0
    packed = [imagecodecs.jpeg8_encode(piece, level=90) for piece in pieces]
    options = {"tile": (BLOCK, BLOCK), "compression": "jpeg", "metadata": None}
    with tifffile.TiffWriter(path, bigtiff=True) as file:
        file.write(
            (packed[n] for n in layout.flat), shape=(side, side, 3), dtype=np.uint8, subifds=2, **options
        )
        for factor in (4, 16):
            small = np.array([np.asarray(Image.fromarray(piece).reduce(factor)) for piece in pieces])
            level = small[layout].swapaxes(1, 2).reshape(side // factor, side // factor, 3)
            file.write(level, subfiletype=1, **options)


def decoded(page: tifffile.TiffPage, index: int) -> np.ndarray:
    page.parent.filehandle.seek(page.dataoffsets[index])
    content = page.parent.filehandle.read(page.databytecounts[index])
    return page.decode(content, index)[0][0]


def decode_and_encode(slide: Path, table: Path) -> None:
    """The least that mapping needs: tifffile decodes the blocks with tissue, and the encoder reads them."""
    encoder = rotrbm.load(MODEL).encoder_
    x, y = (pd.read_csv(table)[["x", "y"]].to_numpy() // TILE).astype(int).T
    with tifffile.TiffFile(slide) as file:
        page = file.pages.first
        wanted = pd.Series(y % 4 * 4 + x % 4).groupby(y // 4 * (page.imagewidth // BLOCK) + x // 4)
        groups = list(wanted)
        for start in range(0, len(groups), 32):
            tiles = []
            for index, within in groups[start : start + 32]:
                block = decoded(page, index)
                tiles.append(
                    block.reshape(4, TILE, 4, TILE, 3).swapaxes(1, 2).reshape(16, TILE, TILE, 3)[within]
                )
            encoder.transform(np.concatenate(tiles) / np.float32(255))


def agreement(slide: Path, table: Path) -> None:
    """Print how many of some tiles get the same class when tifffile decodes them into files of their own."""
    rows = pd.read_csv(table)
    rows = rows.sample(min(CHECKED, len(rows)), random_state=0)
    own = HERE / f"{slide.stem}-tiles"
    with tifffile.TiffFile(slide) as file:
        page = file.pages.first
        for number, (x, y) in enumerate((rows[["x", "y"]].to_numpy() // TILE * TILE).astype(int)):
            index = y // BLOCK * (page.imagewidth // BLOCK) + x // BLOCK
            block = decoded(page, index)
            write_image(own / f"{number:04}.png", block[y % BLOCK :, x % BLOCK :][:TILE, :TILE])
    model = rotrbm.load(MODEL)
    as_files = classify(model, rotrbm.read_images(own, like=model))["predicted"]
    same = as_files == rows["predicted"].fillna("").to_numpy()  # a tile of one tone has no class
    print(f"{same.sum()} of {len(same)} sampled tiles of {slide.name} get the class that they get as files.")


def run(*arguments: object) -> tuple[float, float]:
    """The CPU time in seconds and the peak memory in MB of a Python process."""
    process = subprocess.Popen([sys.executable, *map(str, arguments)])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--sides", type=int, nargs="+", default=[4000, 12800, 40000], help="multiples of 400")
    parser.add_argument("--tissue", type=float, default=0.5, help="the share of a slide that is not glass")
    parser.add_argument("--step", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step:
        match options.step:
            case ["train"]:
                train()
            case ["build", path, side, tissue]:
                build(Path(path), int(side), float(tissue))
            case ["baseline", slide, table]:
                decode_and_encode(Path(slide), Path(table))
            case ["agreement", slide, table]:
                agreement(Path(slide), Path(table))
        return

    HERE.mkdir(parents=True, exist_ok=True)
    if not MODEL.exists():
        run(__file__, "--step", "train")
    rows = []
    for side in options.sides:
        slide = HERE / f"{side}-{options.tissue}.tif"
        table = slide.with_suffix(".csv")
        if not slide.exists():
            run(__file__, "--step", "build", slide, side, options.tissue)
        reading = [MODEL, slide, "--tiles", TILE]
        predict = run("-m", "rotrbm", "predict", *reading, "-o", table, "--counts", HERE / "areas.csv")
        overlay = run(
            "-m", "rotrbm", "overlay", table, *reading, "-c", "predicted", "-o", HERE / f"map-{side}"
        )
        baseline, _ = run(__file__, "--step", "baseline", slide, table)
        figures = [f"{seconds:.0f}" for seconds in (predict[0], overlay[0], baseline)]
        ratio = (predict[0] + overlay[0]) / baseline
        rows.append(
            [side, len(pd.read_csv(table)), *figures, f"{ratio:.2f}", round(max(predict[1], overlay[1]))]
        )
        print(rows[-1], flush=True)
    run(__file__, "--step", "agreement", slide, table)
    header = [
        "Side (px)",
        "Tiles",
        "predict (s)",
        "overlay (s)",
        "Decode and encode (s)",
        "Ratio",
        "Peak (MB)",
    ]
    print_table(header, rows)


if __name__ == "__main__":
    main()
