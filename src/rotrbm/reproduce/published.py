"""The papers' figures, as printed. Accuracies are in percent.

Giuffrida and Tsaftaris: "Unsupervised Rotation Factorization in Restricted Boltzmann Machines" (the
journal paper), and their poster on the Explicit Rotation-Invariant RBM.
"""

SETS = ("mnist-rot", "mpeg7", "fashion-rot")
ROTATED = ("mnist-rot", "fashion-rot")

NAMES = {
    "pixels": "Pixel SVM",
    "rbm": "RBM",
    "augmented": "RBM+",
    "ti": "TI-RBM",
    "eri": "ERI-RBM",
    "iri": "IRI-RBM",
    "dominant": "D-RBM",
    "oriented": "O-RBM",
    "iri-unshared": "No sharing, no KL",
    "iri-no-kl": "No KL",
    "iri-svm": "Angles from an SVM",
    "iri-true": "True angles",
    "iri-faulty": "With errors injected",
    "tipooling": "TI-POOLING",
}

# In the order of SETS: best (mean ± deviation) of five runs.
TABLE_1 = {
    "pixels": ("89.36", "82.00", "74.71"),
    "rbm": ("80.18 (79.91 ± 1.96)", "78.57 (78.28 ± 0.27)", "62.99 (62.92 ± 0.10)"),
    "augmented": ("86.90 (76.71 ± 0.15)", "71.57 (70.66 ± 0.87)", "67.54 (67.34 ± 0.13)"),
    "ti": ("89.90 (89.75 ± 0.16)", "76.14 (75.14 ± 0.57)", "76.54 (76.42 ± 0.12)"),
    "eri": ("90.61 (90.48 ± 0.13)", "73.00 (72.52 ± 0.25)", "74.84 (74.49 ± 0.18)"),
    "iri": ("92.12 (91.81 ± 0.30)", "85.71 (83.43 ± 1.38)", "77.14 (76.94 ± 0.24)"),
}
TABLE_2 = {
    "rbm": ("80.18", "78.57", "62.99"),
    "iri-unshared": ("53.80", "68.71", "56.76"),
    "iri-no-kl": ("91.96", "82.14", "76.21"),
    "iri": ("92.12", "85.71", "77.14"),
}
# In the order of ROTATED.
TABLE_3 = {"iri": ("92.12", "77.14"), "iri-svm": ("93.32", "77.14"), "iri-true": ("93.96", "79.38")}
ORIENTATION_ACCURACY = {("iri", "fashion-rot"): "60", ("iri-svm", "fashion-rot"): "92"}
TI_POOLING = ("about 97", "79.57 (78.11 ± 1.28)", "about 82")
UNROTATED = {"rbm": "85.99", "iri": "84.55", "ti": "below IRI-RBM", "eri": "below IRI-RBM"}

# By method and S: RBF SVM, linear SVM, softmax, 3-NN.
POSTER = {
    ("rbm", 4): ("87.37", "59.27", "57.80", "82.69"),
    ("dominant", 4): ("83.44", "58.95", "56.80", "78.84"),
    ("dominant", 9): ("79.18", "53.62", "50.76", "73.56"),
    ("dominant", 18): ("69.84", "49.20", "46.58", "63.61"),
    ("oriented", 18): ("87.37", "58.99", "57.80", "82.69"),
    ("eri", 4): ("78.49", "60.27", "58.31", "74.97"),
    ("eri", 9): ("91.27", "74.87", "73.02", "88.48"),
    ("eri", 18): ("92.08", "77.69", "75.84", "89.34"),
    ("ti", 18): ("80.63", "69.10", "68.20", "73.60"),
}
