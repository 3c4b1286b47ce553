"""``rotrbm reproduce``."""

from pathlib import Path
from typing import Annotated

from ._console import say
from ._options import Device, argument, number, output_option, switch

_NAMES = (
    "table1, table2, table3, figure2, figure3, figure4, gamma, tipooling, unrotated, recovery, poster, tuned"
)


def reproduce(
    *names: Annotated[str, argument("[NAME]...", f"Any of {_NAMES}. By default, all.")],
    output: Annotated[Path, output_option("DIR", "Where finished runs and the results are kept.")] = Path(
        "rotrbm-reproduce"
    ),
    quick: Annotated[bool, switch("A small form that takes a few minutes.")] = False,
    original: Annotated[bool, switch("Download the original mnist-rot instead of regenerating it.")] = False,
    jobs: Annotated[int, number("Train N models at a time, each on one core.", alias="-j")] = 1,
    device: Device = None,
) -> None:
    """Rerun the papers' experiments, and print the results beside theirs. A stopped run resumes."""
    from ..reproduce import experiments, running
    from ..reproduce.study import Study

    study = Study(output, quick, original, device)
    chosen = list(names or experiments.EXPERIMENTS)
    cells = experiments.cells_of(study, chosen)
    folder = experiments.output_folder(study)
    output.mkdir(parents=True, exist_ok=True)
    say(f"{sum(map(study.has, cells))} of {len(cells)} training runs are already in {output}.")
    running.run(study, cells, jobs)
    experiments.print_tables(study, chosen)
    with folder.writing():
        page = experiments.write_page(study)
    say(f"Wrote {page}, with the figures beside it.")
