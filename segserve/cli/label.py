"""From a model to a model-labelled dataset."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .connection import connect
from .datasets import local_folder, print_findings, print_summary, scanned_dataset
from .jobs import JOB_QUEUES, follow
from .options import AsJson, Flip, Home, MinArea, ModelRef, Url
from .output import print_json, say


def label(
    ref: ModelRef,
    name: Annotated[str, Argument(metavar="NAME", help="The new dataset's name.")],
    dataset: Annotated[
        str | None,
        Option(metavar="FOLDER", help="Label this folder or dataset, not the one that the model trained on."),
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Also write it to this zip file, for a labelling tool.")
    ] = None,
    flip: Flip = None,
    min_area: MinArea = 0,
    as_json: AsJson = False,
    url: Url = None,
    home: Home = None,
) -> None:
    """Save a model's masks as a new dataset, marked model-labelled.

    Test images are left out. Correct the masks in a labelling tool, or `segserve train NAME`.
    """
    with connect(url, home, queues=JOB_QUEUES, folder=local_folder(dataset) if dataset else None) as client:
        source = dataset and scanned_dataset(client, dataset, {}, remote=url is not None).name
        options = {"flip": flip, "min_area": min_area}
        job = follow(client, client.label(ref, name, dataset=source, options=options).id)
        made = client.wait_for_dataset(name)
        if output:
            client.download_dataset(name, output)
    if as_json:
        print_json(made)
        return
    print_summary(made)
    for note in job.notes:
        say(note)
    print_findings(made, ("warning", "error"))
    if output:
        say(output)
