"""The experiments by name: the cells that they need, and their tables on a page or a terminal."""

import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import resources

import rich.table
from jinja2 import Template
from matplotlib.figure import Figure
from rich.console import Console

from .._atomic import atomic_path, write_file
from .._errors import InputError
from .._runs import OutputFolder
from . import tables
from .study import Cell, Results, Study, Table


@dataclass(frozen=True)
class Experiment:
    title: str
    tabulate: Callable[[Results], list[Table]]
    draw: Callable[[Results, Figure], None] | None = None


EXPERIMENTS = {
    "table1": Experiment("Table I: six methods on three sets", tables.table_1),
    "table2": Experiment("Table II: ablations", tables.table_2),
    "table3": Experiment("Table III: supervised orientations", tables.table_3),
    "figure2": Experiment("Figure 2: change probability", tables.figure_2, tables.draw_figure_2),
    "figure3": Experiment("Figure 3: filters by orientation", tables.figure_3, tables.draw_figure_3),
    "figure4": Experiment("Figure 4: accuracy against S", tables.figure_4, tables.draw_figure_4),
    "gamma": Experiment("The γ-score", tables.gamma),
    "tipooling": Experiment("TI-POOLING", tables.ti_pooling),
    "unrotated": Experiment("Unrotated Fashion-MNIST", tables.unrotated),
    "recovery": Experiment("Recovery from orientation errors", tables.recovery),
    "poster": Experiment("The poster's table", tables.poster),
    "tuned": Experiment("Beyond the papers' settings", tables.tuned),
}


def cells_of(study: Study, names: Sequence[str]) -> list[Cell]:
    """What the named experiments need, first seeds first, so that a stopped run has something of each."""
    results = Results(study)
    for name in names:
        if name not in EXPERIMENTS:
            raise InputError(f"There is no experiment {name!r}. Choose from {', '.join(EXPERIMENTS)}.")
        EXPERIMENTS[name].tabulate(results)
    return sorted(results.wanted, key=lambda cell: cell.seed)


def output_folder(study: Study) -> OutputFolder:
    """Where `write_page` writes. The cells are only ever added to, and are not on its list."""
    prefix = _prefix(study)
    names = ["results.md", *(f"{name}.png" for name, experiment in EXPERIMENTS.items() if experiment.draw)]
    planned = [study.folder / f"{prefix}{name}" for name in names]
    return OutputFolder(study.folder, f"{prefix}reproduce", planned)


def _prefix(study: Study) -> str:
    prefix = "quick-" if study.quick else ""
    if study.original:
        prefix += "original-"
    return prefix


def write_page(study: Study) -> str:
    """Write every table and figure that the study's cells allow, and return the page's path."""
    results = Results(study)
    prefix = _prefix(study)
    for name, experiment in EXPERIMENTS.items():
        if experiment.draw:
            figure = Figure(figsize=(4.5, 3.6) if name == "figure3" else (7.5, 3.6), layout="constrained")
            experiment.draw(results, figure)
            with atomic_path(study.folder / f"{prefix}{name}.png") as temporary:
                figure.savefig(temporary, dpi=100)

    def section(name: str) -> str:
        experiment = EXPERIMENTS[name]
        picture = [f"![{experiment.title}]({prefix}{name}.png)"] if experiment.draw else []
        return "\n\n".join([f"## {experiment.title}", *picture, *map(markdown, experiment.tabulate(results))])

    wanted = cells_of(study, list(EXPERIMENTS))
    template = resources.files(__package__).joinpath("page.md.jinja").read_text(encoding="utf-8")
    page = Template(template).render(
        section=section,
        claims=markdown(tables.claims(results)),
        study=study,
        wanted=len(wanted),
        finished=sum(map(study.has, wanted)),
        devices=Counter(filter(None, (results.cell(cell).get("device") for cell in wanted))),
    )
    path = study.folder / f"{prefix}results.md"
    write_file(path, f"{page}\n".encode())
    return str(path)


def markdown(table: Table) -> str:
    rows = [table.header, ["---"] * len(table.header), *table.rows]
    return "\n".join("| " + " | ".join(row) + " |" for row in rows)


def print_tables(study: Study, names: Sequence[str]) -> None:
    results = Results(study)
    console = Console(width=None if sys.stdout.isatty() else 150, markup=False)
    chosen = [EXPERIMENTS[name] for name in names]
    titled = [(one.title, table) for one in chosen for table in one.tabulate(results)]
    if set(names) == set(EXPERIMENTS):
        titled.append(("The claims", tables.claims(results)))
    for title, table in titled:
        heading = f"{title} (quick form)" if study.quick else title
        grid = rich.table.Table(*table.header, title=heading, title_justify="left")
        for row in table.rows:
            grid.add_row(*row)
        console.print(grid)
