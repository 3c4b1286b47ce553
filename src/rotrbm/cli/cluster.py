"""``rotrbm cluster``."""

from pathlib import Path
from typing import Annotated

from ._options import ClusterCount, Device, Fitting, ModelAndImages, Reading, Seed, TableOrStdout, option


def cluster(
    *paths: ModelAndImages,
    fitting: Fitting = Fitting(),
    reading: Reading = Reading(),
    output: TableOrStdout = None,
    clusters: ClusterCount = None,
    picture: Annotated[
        Path | None, option("FILE", "Draw each cluster's average and members: .png, .pdf or .svg.")
    ] = None,
    seed: Seed = 0,
    device: Device = None,
) -> None:
    """Sort images into groups that look alike, whichever way they point."""
    from .._atomic import together
    from ..analysis.exploring.batches import advice_on, find_sources
    from ._console import say
    from ._job import Job
    from ._outputs import check_picture, check_table, write_picture, write_table

    job = Job(paths, reading, fitting, seed, device)
    check_table(output)
    check_picture(picture)
    job.will_write(output, picture)
    job.check_cluster_count(clusters)
    clustering = job.clustering(job.encode(job.images), clusters)
    if sources := find_sources(job.images, clustering.labels_):
        say(advice_on(sources, job.images, clustering.n_clusters_))
    with together():
        write_table(output, job.images.names() | {"cluster": clustering.labels_})
        if picture is not None:
            from .. import plot

            inches = (7, 0.65 * clustering.n_clusters_ + 0.5)
            write_picture(picture, inches, lambda ax: plot.clusters(clustering, job.images, ax=ax))
