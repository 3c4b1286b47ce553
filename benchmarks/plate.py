"""`rotrbm compare` on the plate BBBC013: Z′, the EC50s, and the time beside reading, segmenting and encoding.

python benchmarks/plate.py
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from common import folder, print_table

import rotrbm

CHANNELS = {"channel_files": ["Channel1", "Channel2"], "channel_names": ["GFP", "DNA"]}


def compare(output, *options):
    """The command's seconds, from its start to its exit."""
    plate = folder("bbbc013")
    command = [sys.executable, "-m", "rotrbm", "compare", *options, plate / "images", "-o", output]
    command += ["--metadata", plate / "platemap.csv", "--by", "Drug", "--dose", "Concentration"]
    command += ["--control", "Role=negative"]
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


def encode(model_file):
    """The seconds of finding the cells, of fitting the encoder, and of reading and encoding the cells."""
    moments = [time.perf_counter()]
    cells = rotrbm.open_images(folder("bbbc013") / "images", find="DNA", **CHANNELS)
    moments.append(time.perf_counter())
    encoder = rotrbm.InvariantEncoder(random_state=0).fit(cells)
    moments.append(time.perf_counter())
    encoder.transform(cells)
    moments.append(time.perf_counter())
    encoder.save(model_file)
    return pd.Series(moments).diff().tolist()[1:]


def main():
    reading = ["--channel-files", "Channel1,Channel2", "--channel-names", "GFP,DNA", "--find", "DNA"]
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "model.rotrbm")
        real = Path(scratch, "real")
        untreated = Path(scratch, "untreated")
        finding, fitting, encoding = encode(model)
        whole = compare(real, *reading, "--positive", "Role=positive")
        compare(untreated, "--positive", "Role=empty", model)
        quality = pd.read_csv(real / "quality.csv", index_col="measure")["z_prime"]
        chance = pd.read_csv(untreated / "quality.csv", index_col="measure")["z_prime"]
        curves = pd.read_csv(real / "curves.csv", index_col=["measure", "group"])

    rows = []
    for measure in ("score", "ratio_GFP"):
        fits = curves.loc[measure].itertuples()
        ec50s = [f"{fit.Index}: {fit.ec50:.3g} {fit.unit} ({fit.low:.3g} to {fit.high:.3g})" for fit in fits]
        rows.append([measure, f"{quality[measure]:.2f}", f"{chance[measure]:.1f}", "; ".join(ec50s)])
    print_table(["", "Z′", "Z′ with untreated wells as both controls", "EC50"], rows)
    print(f"compare takes {whole:.0f} s.")
    print(f"Segmenting takes {finding:.0f} s, fitting {fitting:.0f} s, and encoding {encoding:.0f} s.")


if __name__ == "__main__":
    main()
