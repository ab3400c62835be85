"""From a folder to a model."""

from typing import Annotated

from typer import Option

from .connection import connect
from .datasets import local_folder, name_after, print_findings, print_summary, scanned_dataset
from .jobs import JOB_QUEUES, follow, print_job
from .options import AsJson, DatasetOptions, Folder, Home, Url, parse_assignments


def train(
    folder: Folder,
    name: Annotated[str | None, Option(help="The model's name; by default the folder's.")] = None,
    minutes: Annotated[
        float | None, Option(min=0.01, help="Training time, over all folds; by default chosen for you.")
    ] = None,
    folds: Annotated[int | None, Option(min=2, help="Cross-validate with this many folds.")] = None,
    recipe: Annotated[str, Option(help="A preset's name; for tags, auto or prm.")] = "auto",
    overrides: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Override the recipe, as in batch=8.")
    ] = None,
    seed: Annotated[int, Option(help="Seeds the splits and the training.")] = 0,
    init_from: Annotated[str | None, Option(metavar="MODEL", help="Fine-tune this model.")] = None,
    test: Annotated[
        str | None, Option(metavar="FOLDER", help="Score on this folder or dataset, which has masks.")
    ] = None,
    option: DatasetOptions = None,
    as_json: AsJson = False,
    url: Url = None,
    home: Home = None,
) -> None:
    """Train a model on a folder of images with masks, polygons or only tags.

    Ctrl-C cancels the job, and `segserve jobs resume` continues it.
    """
    options, settings = parse_assignments(option), parse_assignments(overrides)
    with connect(url, home, queues=JOB_QUEUES, folder=local_folder(folder)) as client:
        dataset = scanned_dataset(client, folder, options, remote=url is not None)
        if not as_json:
            print_summary(dataset)
            print_findings(dataset, ("warning", "error"))
        held_out = test and scanned_dataset(client, test, {}, remote=url is not None).name
        job = client.train(
            dataset.name,
            name or name_after(folder),
            recipe={"preset": recipe, **settings},
            time_budget_s=minutes and minutes * 60,
            folds=folds,
            seed=seed,
            init_from=init_from,
            test_dataset=held_out,
        )
        print_job(follow(client, job.id), as_json)
