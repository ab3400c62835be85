"""The published recipes through the API, at a size that two cores finish in minutes."""

from benchmarks.jobs import finished, mounted, row, run_cases
from segserve import Client

_SMALL = {"size": (384, 224), "patch": 128, "precision": "float"}


def unets(client: Client) -> None:
    jobs = [
        finished(
            client,
            kind="train",
            dataset=mounted(client, "football"),
            model_name=preset,
            recipe={"preset": preset, **_SMALL, "steps": 200, "epochs": 2},
        )
        for preset in ("unet", "unet-resnet34-scratch", "unet-resnet34")
    ]
    row("preset", "parameters", "training s", "ms an image", "val Dice", "val mIoU", "test Dice", "test mIoU")
    for one in client.compare([job["id"] for job in jobs]):
        costs = one.parameters, round(one.training_s or 0), round(one.latency_ms or 0)
        row(one.preset, *costs, one.val_dice, one.val_miou, one.test_dice, one.test_miou)


def tuning(client: Client) -> None:
    job = finished(
        client,
        kind="tune",
        dataset=mounted(client, "football"),
        trials=6,
        recipe={"preset": "unet-resnet34", **_SMALL, "steps": 60, "epochs": 3},
    )
    names = list(job["runs"][0]["params"])
    row("trial", *names, "status", "val mIoU")
    for run in job["runs"]:
        params = (f"{run['params'][name]:.2g}" for name in names)
        row(run["trial"], *params, run["status"], run["metrics"] and run["metrics"]["miou"])


def folds(client: Client) -> None:
    recipe = {"size": (192, 128), "precision": "float", "steps": 120, "epochs": 1, "learning_rate": 2e-4}
    job = finished(
        client,
        kind="train",
        dataset=mounted(client, "idrid"),
        model_name="fundus",
        folds=5,
        recipe={"preset": "unet-vgg16", **recipe},
    )
    names = ("dice", "miou", "dice_pooled")
    row("fold", *names)
    for run in job["runs"]:
        served = " (served)" if run["id"] == job["result"]["best_run"] else ""
        row(f"{run['fold']}{served}", *(run["metrics"][name] for name in names))
    val, test = job["metrics"]["val"], job["metrics"]["test"]
    for label, scores in {"mean": val, "standard deviation": val["std"], "test": test}.items():
        row(label, *(scores[name] for name in names))
    row("test IoU", *(f"{one['name']} {one['iou']:.3f}" for one in test["per_class"]))


def main() -> None:
    run_cases(__doc__, {"unets": unets, "tuning": tuning, "folds": folds})
