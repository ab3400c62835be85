"""One dataset made of others."""

from collections import Counter
from collections.abc import Mapping, Sequence

from ..classes import IGNORE, ClassInfo
from ..errors import InputError
from .catalog import BACKGROUND, SourceClass, is_background, is_void, number_classes
from .colors import from_hex
from .groups import assign_groups
from .measuring import class_findings, count_classes
from .model_labels import marks_of
from .scan import fingerprint
from .schema import Dataset, DatasetClass, DatasetOptions, Encoding, MergedSource, ObjectSizes, Sample
from .tree import finding, fold

ClassMap = Mapping[str, str | None]
"""New names by `name` or `source/name`. None ignores a class; unmentioned classes keep their names."""


def merge_datasets(
    sources: Mapping[str, Dataset],
    class_map: ClassMap | None = None,
    *,
    previous_classes: Sequence[ClassInfo] | None = None,
) -> Dataset:
    """Classes of one name become one class. Samples keep their splits and groups."""
    _check(sources, class_map or {})
    overlapping = any(source.overlapping for source in sources.values())
    entries, origins = _source_classes(sources, class_map or {}, overlapping)
    classes, ids = number_classes(entries, DatasetOptions(), previous_classes)
    first = next(iter(sources.values()))
    merged = Dataset(root=first.root, kind=first.kind, overlapping=overlapping, classes=classes, samples=[])
    merged.layout = "merged"
    merged.encoding = Encoding(kind=first.encoding.kind, reason="Each source keeps its own encoding.")
    for name, source in sources.items():
        own = {class_id: ids[value] for value, (origin, class_id) in origins.items() if origin == name}
        merged.sources[name] = MergedSource(dataset=source.model_copy(update={"samples": []}), ids=own)
        merged.samples += [_moved(sample, name, own) for sample in source.samples]
        merged.findings += [
            mark.model_copy(update={"message": f"{name}: {mark.message}"}) for mark in marks_of(source)
        ]
        merged.color_modes = dict(Counter(merged.color_modes) + Counter(source.color_modes))
        if lacking := [info.name for info in classes[1:] if info.id not in own.values()]:
            effect = (
                "they are ignored on its images" if overlapping else "it may show them under other labels"
            )
            message = f"{name} never labels {', '.join(lacking)}: {effect}."
            merged.findings.append(finding("info" if overlapping else "warning", "partial_labels", message))
    if ranges := [source.intensity for source in sources.values() if source.intensity]:
        merged.intensity = (min(low for low, _ in ranges), max(high for _, high in ranges))
    count_classes(merged)
    for info in classes:
        info.object_sizes = _object_sizes(merged, info)
    groups: list[str | None] = [sample.group for sample in merged.samples]
    duplicates = all(source.options.group_duplicates for source in sources.values())
    merged.findings += class_findings(merged) + assign_groups(merged.samples, [groups], duplicates)
    parts = [f"{part.dataset.fingerprint}{part.ids}".encode() for part in merged.sources.values()]
    merged.fingerprint = fingerprint(merged, parts)
    return merged


def _check(sources: Mapping[str, Dataset], class_map: ClassMap) -> None:
    if len(sources) < 2:
        raise InputError("a merge needs at least two different datasets")
    if len({source.kind for source in sources.values()}) > 1:
        raise InputError("datasets of masks and of tags cannot be merged: choose datasets of one kind")
    for name, source in sources.items():
        if source.sources:
            raise InputError(
                f"{name} is itself merged: list its sources instead ({', '.join(source.sources)})"
            )
    known = [(name, info.name) for name, source in sources.items() for info in source.classes]
    terms = {fold(term) for name, old in known for term in (old, f"{name}/{old}")}
    if unknown := [old for old in class_map if fold(old) not in terms]:
        listed = ", ".join(f"{name}/{old}" for name, old in known[:80])
        raise InputError(f'"class_map": there is no class {unknown[0]!r}: the classes are {listed}')


def _source_classes(
    sources: Mapping[str, Dataset], class_map: ClassMap, overlapping: bool
) -> tuple[list[SourceClass], dict[int, tuple[str, int]]]:
    needs_background = overlapping or any(is_background(s.classes[0].name) for s in sources.values())
    entries = [SourceClass(BACKGROUND, "background")] if needs_background else []
    origins: dict[int, tuple[str, int]] = {}
    mapping = {fold(old): new for old, new in class_map.items()}
    for name, source in sources.items():
        for info in source.classes:
            new = mapping.get(fold(f"{name}/{info.name}"), mapping.get(fold(info.name), info.name))
            is_ground = (source.overlapping or source.kind == "tags") and info.id == 0
            new = "background" if is_ground or (new and is_background(new)) else new
            # A class that its source kept on purpose stays, whatever its name.
            label = f"{new} ({name})" if new and is_void(new) and new == info.name else new
            taken = {entry.color for entry in entries}
            color = None if from_hex(info.color) in taken else from_hex(info.color)
            value = -2 - len(origins)
            entries.append(SourceClass(value, label or info.name, color=color, ignored=new is None))
            origins[value] = (name, info.id)
    return entries, origins


def _moved(sample: Sample, source: str, ids: dict[int, int]) -> Sample:
    def renumbered(counts: dict[int, int]) -> dict[int, int]:
        moved: Counter[int] = Counter()
        for class_id, count in counts.items():
            moved[ids[class_id]] += count
        del moved[IGNORE]
        return dict(moved)

    changes = {
        "name": f"{source}/{sample.name}",
        "source": source,
        "group": f"{source}/{sample.group}",
        "class_pixels": renumbered(sample.class_pixels),
        "class_objects": renumbered(sample.class_objects),
        "tags": sorted({ids[tag] for tag in sample.tags} - {IGNORE}),
    }
    return sample.model_copy(update=changes)


def _object_sizes(merged: Dataset, info: DatasetClass) -> ObjectSizes | None:
    """The sources' percentiles, averaged by their object counts."""
    parts = [
        old.object_sizes
        for source in merged.sources.values()
        for old in source.dataset.classes
        if old.object_sizes and source.ids[old.id] == info.id
    ]
    if not (count := sum(part.count for part in parts)):
        return None
    p10, median, p90 = (
        round(sum(getattr(part, key) * part.count for part in parts) / count, 1)
        for key in ("p10", "median", "p90")
    )
    return ObjectSizes(count=count, p10=p10, median=median, p90=p90)
