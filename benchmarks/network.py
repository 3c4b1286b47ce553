"""The classifier with its network, without it, and a fine-tuned ResNet-18.

    python benchmarks/network.py [--only network|resnet] [SET ...]

Times are CPU seconds from images in memory to a classifier. Set OMP_NUM_THREADS=1, so that no waiting
counts. Each result is kept in .benchmarks/, so a run resumes.
"""

import argparse
import time
from functools import partial

import numpy as np
from common import folder, load, print_table, remembered

import rotrbm

PEERED = ("hep2", "pbc", "kather", "galaxies", "plankton", "herlev", "mitoses")
NEW_CENTRES = "midog-to-tupac"
OTHERS = (NEW_CENTRES, "jurkat", "wafers", "mpeg7")
SEEDS = range(3)


def splits(name):
    if name != NEW_CENTRES:
        return load(name)[::2]
    images = rotrbm.read_images(folder("mitoses"))
    is_new = images.obs["file"].str.contains("tupac-").to_numpy()
    return images[~is_new], images[is_new]


def ours(name, seed):
    train, test = splits(name)
    start = time.process_time()
    classifier = rotrbm.InvariantClassifier(reflections=True, network=True, random_state=seed).fit(train)
    seconds = time.process_time() - start
    plain = rotrbm.InvariantClassifier(classifier.encoder_, random_state=seed).fit(train)
    return {
        "accuracy": 100 * classifier.score(test),
        "seconds": seconds,
        "without": 100 * plain.score(test),
        "weight": 100 * classifier.network_weight_,
    }


def theirs(name):
    from resnet import fine_tuned

    train, test = splits(name)
    start = time.process_time()
    predict = fine_tuned(train, 0)
    seconds = time.process_time() - start
    return {"accuracy": 100 * float(np.mean(predict(test) == test.labels)), "seconds": seconds}


def figures(name, only):
    row = np.full(6, np.nan)
    if only != "resnet":
        runs = [remembered(f"network-{name}-{seed}", partial(ours, name, seed)) for seed in SEEDS]
        row[:4] = [
            np.mean([run[key] for run in runs]) for key in ("without", "accuracy", "weight", "seconds")
        ]
    if only != "network" and name in (*PEERED, NEW_CENTRES):
        row[4:] = list(remembered(f"resnet-{name}", partial(theirs, name)).values())
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sets", nargs="*", default=(*PEERED, *OTHERS))
    parser.add_argument("--only", choices=["network", "resnet"])
    options = parser.parse_args()
    rows = {name: figures(name, options.only) for name in options.sets}
    if set(PEERED) <= set(rows):
        rows["Mean of the first seven"] = np.mean([rows[name] for name in PEERED], axis=0)
    header = ["", "Without", "With the network", "Its weight", "Seconds", "ResNet-18", "Its seconds"]
    cells = [[name, *("" if np.isnan(x) else f"{x:.1f}" for x in row)] for name, row in rows.items()]
    print_table(header, cells)


if __name__ == "__main__":
    main()
