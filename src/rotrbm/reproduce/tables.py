"""Each experiment as tables and figures, ours beside the paper's, and whether the papers' claims hold."""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import product

import numpy as np
from matplotlib.figure import Figure

from . import published
from .methods import faulty_epochs
from .published import NAMES, ROTATED, SETS, TABLE_1
from .study import MISSING, Cell, Results, Table

ROTATION_COUNTS = (1, 4, 8)
_GAMMAS = ("paper_gamma", "validated")
_COLUMNS = ["Paper", "Ours, paper's γ", "Ours, validated γ"]
_NOISE = 0.3  # points; the paper's deviation between seeds on the large sets
_NOISE_ON_MPEG7 = 1.0
_MINIMAL = 1.0  # points


def table_1(results: Results) -> list[Table]:
    tables = []
    for i, name in enumerate(SETS):
        rows = [
            [NAMES[method], printed[i], *(results.summary(name, method, key) for key in _GAMMAS)]
            for method, printed in TABLE_1.items()
        ]
        tables.append(Table([name, *_COLUMNS], rows))
    return tables


def _side_by_side(results: Results, printed: Mapping[str, tuple[str, ...]], sets: tuple[str, ...]) -> Table:
    rows = [
        [NAMES[method], name, figures[i], *(results.text(Cell(name, method), key) for key in _GAMMAS)]
        for i, name in enumerate(sets)
        for method, figures in printed.items()
    ]
    return Table(["Method", "Data", *_COLUMNS], rows)


def table_2(results: Results) -> list[Table]:
    return [_side_by_side(results, published.TABLE_2, SETS)]


def table_3(results: Results) -> list[Table]:
    keys = ("orientation_accuracy", "orientation_accuracy_by_class", "consistency_by_class")
    rows = []
    for name, method in product(ROTATED, ("iri", "iri-svm")):
        printed = published.ORIENTATION_ACCURACY.get((method, name), "")
        rows.append([NAMES[method], name, printed, *(results.text(Cell(name, method), key) for key in keys)])
    header = ["Orientations", "Data", "Paper", "Right, one upright", "Right, an upright a class"]
    return [_side_by_side(results, published.TABLE_3, ROTATED), Table([*header, "Consistency"], rows)]


def figure_2(results: Results) -> list[Table]:
    rows = []
    for method in ("iri", "iri-no-kl"):
        history = results.history(method)
        epochs = [max(1, len(history) * percent // 100 - 1) for percent in (2, 10, 40, 100)]
        changes = [f"{history[epoch]['change_probability']:.3f}" if history else MISSING for epoch in epochs]
        rows.append([NAMES[method], *changes])
    return [Table(["Change probability, by share of training done", "2%", "10%", "40%", "100%"], rows)]


def figure_3(results: Results) -> list[Table]:
    results.cell(Cell("mnist-rot", "iri"))
    return []


def with_rotations(name: str, method: str, count: int) -> Cell:
    """With one rotation, both models are the plain RBM."""
    return Cell(name, "rbm") if count == 1 else Cell(name, method, 0, count)


def figure_4(results: Results) -> list[Table]:
    rows = []
    for name, method in product(ROTATED, ("iri", "ti")):
        cells = [with_rotations(name, method, count) for count in ROTATION_COUNTS]
        pairs = [" / ".join(results.text(cell, key) for key in _GAMMAS) for cell in cells]
        rows.append([NAMES[method], name, *pairs])
    return [Table(["Paper's γ / validated γ", "Data", *(f"S = {S}" for S in ROTATION_COUNTS)], rows)]


def _name(cell: Cell) -> str:
    return "RBM" if cell.method == "rbm" else f"{NAMES[cell.method]}, S = {cell.n_rotations}"


def gamma(results: Results) -> list[Table]:
    cells = [Cell("mnist-rot", method) for method in ("rbm", "augmented", "ti", "eri", "iri")]
    rows = []
    for cell in (*cells, Cell("mnist-rot", "iri", 0, 8), Cell("mnist-rot", "ti", 0, 8)):
        printed = "0.98" if cell == Cell("mnist-rot", "iri") else ""
        scores = [results.text(cell, key, 3) for key in ("gamma_quarter", "gamma_off_grid")]
        rows.append([_name(cell), printed, *scores])
    return [Table(["Mean γ-score on mnist-rot", "Paper", "Quarter turns", "Off the grid"], rows)]


def ti_pooling(results: Results) -> list[Table]:
    rows = [
        [name, printed, results.text(Cell(name, "tipooling")), results.text(Cell(name, "iri"))]
        for name, printed in zip(SETS, published.TI_POOLING, strict=True)
    ]
    return [Table(["Data", "TI-POOLING, paper", "TI-POOLING, ours", "IRI-RBM, ours"], rows)]


def unrotated(results: Results) -> list[Table]:
    printed = {method: (figure,) for method, figure in published.UNROTATED.items()}
    return [_side_by_side(results, printed, ("fashion-mnist",))]


def recovery(results: Results) -> list[Table]:
    rows = []
    for method in ("iri", "iri-faulty"):
        cell = Cell("mnist-rot", method)
        history = results.history(method)
        moments = (faulty_epochs(len(history))[-1], faulty_epochs(len(history))[-1] + 1, -1)
        errors = [f"{history[epoch]['error']:.4f}" if history else MISSING for epoch in moments]
        rows.append([NAMES[method], *errors, results.text(cell, "consistency_by_class"), results.text(cell)])
    header = ["", "Error, last faulty epoch", "Error, next epoch", "Error, at the end"]
    return [Table([*header, "Consistency", "Accuracy"], rows)]


def poster(results: Results) -> list[Table]:
    rows = []
    for (method, count), printed in published.POSTER.items():
        cell = Cell("mnist-rot", method, 0, count, "poster")
        ours = [results.text(cell, key) for key in ("paper_gamma", "linear", "softmax", "knn")]
        pairs = [f"{theirs} / {own}" for theirs, own in zip(printed, ours, strict=True)]
        rows.append([_name(cell), *pairs, results.text(cell)])
    return [Table(["Poster / ours", "RBF SVM", "Linear SVM", "Softmax", "3-NN", "Ours, validated γ"], rows)]


def tuned(results: Results) -> list[Table]:
    wanted = (("iri", 4, "92.12"), ("iri", 16, ""), ("ti", 4, ""), ("ti", 16, "95.8 (Sohn and Lee)"))
    rows = [
        [f"{NAMES[method]}, S = {count}", printed, results.text(Cell("mnist-rot", method, 0, count, "tuned"))]
        for method, count, printed in wanted
    ]
    return [Table(["mnist-rot", "Published", "Ours, validated γ"], rows)]


def draw_figure_2(results: Results, figure: Figure) -> None:
    """The change probability, with the first and the last transition matrix as insets."""
    axes = figure.subplots()
    for method in ("iri", "iri-no-kl"):
        history = results.history(method)[1:]
        if not history:
            continue
        changes = [record["change_probability"] for record in history]
        axes.semilogy([record["epoch"] for record in history], changes, label=NAMES[method])
        insets = {0.2: history[0], 0.55: history[-1]} if method == "iri" else {}
        for left, record in insets.items():
            counts = np.array(record["transitions"])
            shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
            inset = axes.inset_axes((left, 0.5, 0.25, 0.4), xticks=[], yticks=[])
            inset.imshow(shares, cmap="Blues", vmin=0, vmax=1)
            inset.set_title(f"epoch {record['epoch'] - 1} to {record['epoch']}", fontsize=8, pad=3)
            for (row, column), share in np.ndenumerate(shares):
                colour = "white" if share > 0.5 else "black"
                inset.text(column, row, f"{share:.2f}", ha="center", va="center", fontsize=7, color=colour)
        axes.legend(loc="lower left")
    axes.set(xlabel="Epoch", ylabel="Change probability")
    axes.set_ylim(top=1)


def draw_figure_3(results: Results, figure: Figure) -> None:
    """Five filters, in each of the four slices W_s = R_s W."""
    filters = np.reshape(results.cell(Cell("mnist-rot", "iri")).get("filters", []), (-1, 28, 28))
    grid = figure.subplots(4, 5, subplot_kw={"xticks": [], "yticks": []})
    for turns, row in enumerate(grid):
        row[0].set_ylabel(f"{90 * turns}°")
        for axes, weights in zip(row, filters, strict=False):
            limit = np.abs(weights).max()
            axes.imshow(np.rot90(weights, turns), cmap="gray", vmin=-limit, vmax=limit)


def draw_figure_4(results: Results, figure: Figure) -> None:
    """Accuracy against S, beside TI-RBM."""
    for axes, name in zip(figure.subplots(1, 2), ROTATED, strict=True):
        for method, colour in (("iri", "C0"), ("ti", "C1")):
            for key, style, gamma in (("validated", "o-", "validated γ"), ("paper_gamma", "o:", "paper's γ")):
                accuracies = [results.value(with_rotations(name, method, S), key) for S in ROTATION_COUNTS]
                axes.plot(ROTATION_COUNTS, accuracies, style, color=colour, label=f"{NAMES[method]}, {gamma}")
        axes.set(title=name, xlabel="Rotations, S", ylabel="Test accuracy (%)", xticks=ROTATION_COUNTS)
    figure.legend(handles=figure.axes[0].get_lines(), loc="outside lower center", ncols=4, fontsize=8)


def claims(results: Results) -> Table:
    """Each claim is decided from the accuracies with the validated γ, by the rule that the page states."""
    rows = []
    for claim, verdict, evidence in _claims(results):
        rows.append([claim, verdict, "" if verdict == MISSING else evidence])
    return Table(["Claim", "Held here?", "Evidence"], rows)


def _verdict(outcomes: dict[str, bool], evidence: Iterable[float], only: str = "Only on") -> str:
    if any(map(math.isnan, evidence)):
        return MISSING
    held = [name for name, outcome in outcomes.items() if outcome]
    if len(held) == len(outcomes):
        return "Yes"
    return f"{only} {' and '.join(held)}" if held else "No"


def _gains(
    claim: str, gains: dict[str, float], of: str, least: float = _NOISE, most: float = math.inf
) -> tuple[str, ...]:
    floors = {name: _NOISE_ON_MPEG7 if name == "mpeg7" and least > 0 else least for name in gains}
    outcomes = {name: floors[name] < gain < most for name, gain in gains.items()}
    figures = ", ".join(f"{gain:+.1f} on {name}" for name, gain in gains.items())
    return claim, _verdict(outcomes, gains.values()), f"{of}: {figures}"


def _claims(results: Results) -> Iterator[tuple[str, ...]]:
    def lead(first: str, second: str, sets: tuple[str, ...] = SETS) -> dict[str, float]:
        return {name: results.value(Cell(name, first)) - results.value(Cell(name, second)) for name in sets}

    for rival in TABLE_1:
        if rival != "iri":
            gains = {name: results.mean(name, "iri") - results.mean(name, rival) for name in SETS}
            yield _gains(f"IRI-RBM beats {NAMES[rival]}", gains, "Its lead")
    tuned = [results.value(Cell("mnist-rot", method, protocol="tuned")) for method in ("iri", "ti")]
    yield _gains("IRI-RBM beats a well-tuned TI-RBM", {"mnist-rot": tuned[0] - tuned[1]}, "Its lead at S = 4")
    yield _gains("Sharing gradients matters", lead("iri-no-kl", "iri-unshared"), "Sharing gives")
    yield _gains("The KL term helps", lead("iri", "iri-no-kl"), "It gives")

    def at(name: str, method: str, count: int) -> float:
        return results.value(Cell(name, method, 0, count))

    doubled = {name: at(name, "iri", 8) - at(name, "iri", 4) for name in ROTATED}
    yield _gains("S = 4 is enough", doubled, "S = 8 gives", -math.inf, _MINIMAL)
    leads = {name: [at(name, "iri", 4) - at(name, "ti", count) for count in (4, 8)] for name in ROTATED}
    needs = {name: four > _NOISE >= eight for name, (four, eight) in leads.items()}
    verdict = _verdict(needs, [gap for gaps in leads.values() for gap in gaps])
    gaps = ", ".join(f"{four:+.1f} and {eight:+.1f} on {name}" for name, (four, eight) in leads.items())
    yield (
        "TI-RBM needs S = 8 to match IRI-RBM's S = 4",
        verdict,
        f"IRI-RBM's lead over its S = 4 and 8: {gaps}",
    )
    supervised = lead("iri-true", "iri", ROTATED)
    yield _gains("True angles add only about 2 points", supervised, "They add", -math.inf, 3)
    yield _gains("IRI-RBM beats TI-POOLING on little data", lead("iri", "tipooling", ("mpeg7",)), "Its lead")
    faulty = lead("iri-faulty", "iri", ("mnist-rot",))
    yield _gains("Training recovers from orientation errors", faulty, "They give", -_MINIMAL)

    histories = [results.history(method) for method in ("iri", "iri-no-kl")]
    last = [history[-1]["change_probability"] if history else math.nan for history in histories]
    verdict = _verdict({"with KL": last[0] < 0.02, "without KL": last[1] < 0.02}, last, "Only")
    changes = f"{last[0]:.1%} change in the last epoch, and {last[1]:.1%} without the KL term"
    yield "The assignments settle (under 2% change)", verdict, changes

    scores = [results.value(Cell("mnist-rot", "iri"), key) for key in ("gamma_quarter", "gamma_off_grid")]
    verdict = _verdict({"quarter turns": scores[0] >= 0.98, "other angles": scores[1] >= 0.98}, scores)
    yield "γ = 0.98", verdict, f"{scores[0]:.2f} at quarter turns, {scores[1]:.2f} off the grid"
