"""Short forms of scores and manifests, stored beside them. With many classes the whole is too long."""

from .base import Json


def of_metrics(metrics: Json) -> Json:
    means = {name: value for name, value in metrics.items() if name not in ("per_class", "confusion")}
    return means | {"tags": of_metrics(metrics["tags"])} if metrics.get("tags") else means


def of_manifest(manifest: Json) -> Json:
    served = manifest["metrics"].get(manifest["precision"], {})
    return {
        "encoder": manifest["network"]["encoder"],
        "class_count": len(manifest["classes"]),
        "precision": manifest["precision"],
        "metrics": {
            split: of_metrics(served[split]) if split in served else None for split in ("val", "test")
        },
    }
