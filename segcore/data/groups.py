"""Groups of images that must stay on one side of every split."""

import re
from collections import defaultdict

import numpy as np
import regex
from numpy.typing import NDArray

from ..errors import InputError
from .duplicates import are_copies, detail_vectors, shot_continues, similar_pairs
from .listing import ImageIndex
from .runs import Integers, connect
from .schema import Finding, Sample
from .tables import find_column, read_rows
from .tree import Tree, finding, folder_of, stem_of

_MOST_LISTED_GROUPS = 50
_LONGEST_CHAIN = 0.5
"""A chain of near duplicates that holds more than this share of the images would leave nothing to split."""
_BLOCKS = 10
_MATCH_SECONDS = 2
_AUGMENTED_COPY = re.compile(r"(.+)\.rf\.[0-9a-f]{32}")


def declared_groups(tree: Tree, samples: list[Sample]) -> list[list[str | None]]:
    """For each rule that groups images by name, every sample's key."""
    options = tree.options
    rules: list[list[str | None]] = []
    if options.group_regex:
        try:
            # `re` has no timeout, and would hold the interpreter for as long as it backtracks.
            found = [regex.search(options.group_regex, one.name, timeout=_MATCH_SECONDS) for one in samples]
        except TimeoutError as error:
            raise InputError('"group_regex" takes too long: avoid a repeat inside a repeat') from error
        if not any(found):
            raise InputError(f'"group_regex" matches no image: paths look like {samples[0].name}')
        rules.append([match[1 if match.re.groups else 0] if match else None for match in found])
        missed = [sample.name for sample, match in zip(samples, found, strict=True) if not match]
        tree.report_files(
            "warning", "ungrouped", 'Images that "group_regex" does not match stand alone', missed
        )
    if options.group_by_folder:
        rules.append([folder_of(sample.name) or "." for sample in samples])
    if options.group_file:
        rules.append(_groups_from_file(tree, tree.named(options.group_file, "group_file"), samples))
    if options.group_duplicates:  # Roboflow names the augmented copies of an image after it.
        copies = [_AUGMENTED_COPY.fullmatch(stem_of(sample.name)) for sample in samples]
        rules.append([match[1] if match else None for match in copies])
    return rules


def _groups_from_file(tree: Tree, path: str, samples: list[Sample]) -> list[str | None]:
    index, rows = ImageIndex([sample.name for sample in samples]), read_rows(tree, path)
    width = len(rows[0].cells) if rows else 0
    hits = [sum(bool(index.find(row.cell(column))) for row in rows) for column in range(width)]
    if width < 2 or not any(hits):
        raise InputError(f"{path} needs a column of this dataset's image names and a column of groups")
    images = hits.index(max(hits))
    headed = (
        find_column(row, "group", "groupid", "patient", "patientid", "subject", "case") for row in rows[:5]
    )
    column = next((at for at in headed if at is not None), None)
    if column is None and width > 2:
        raise InputError(f'{path} has {width} columns: head the one that holds the groups "group"')
    groups = {
        image: row.cell(1 - images if column is None else column).casefold() or None
        for row in rows
        for image in index.find(row.cell(images), path)
    }
    missed = [sample.name for sample in samples if not groups.get(sample.name)]
    tree.report_files("warning", "ungrouped", f"Images that {path} gives no group stand alone", missed)
    return [groups.get(sample.name) for sample in samples]


def assign_groups(samples: list[Sample], rules: list[list[str | None]], duplicates: bool) -> list[Finding]:
    """Set each sample's group and report the duplicates. Samples come in the order of their names."""
    vectors = detail_vectors(samples)
    left, right, scores = similar_pairs(samples, vectors)
    findings = _report(samples, left[scores == 1], right[scores == 1], "exact_duplicates", "the same picture")
    near = _report(samples, left, right, "near_duplicates", "near duplicates")
    exact_sets = [item.files for item in findings]
    findings += [item for item in near if item.files not in exact_sets]
    findings += _report_straddling(samples, left, right, are_copies(samples, left, right, scores))
    edges = list(zip(left[scores == 1].tolist(), right[scores == 1].tolist(), strict=True))
    if duplicates:
        keys, notes = _lookalike_groups(len(samples), left, right, shot_continues(vectors))
        rules, findings = [*rules, keys], findings + notes
    for keys in rules:
        first: dict[str, int] = {}
        edges += [(first.setdefault(key, at), at) for at, key in enumerate(keys) if key is not None]
    roots = connect(len(samples), *np.array(edges, np.int64).reshape(-1, 2).T)
    for sample, root in zip(samples, roots.tolist(), strict=True):
        sample.group = samples[root].name
    return findings


def _lookalike_groups(
    count: int, left: Integers, right: Integers, shots: Integers
) -> tuple[list[str | None], list[Finding]]:
    """A key for each image that its near duplicates and the rest of its shot share."""
    roots, findings = connect(count, np.r_[left, shots], np.r_[right, shots + 1]), []
    chain = np.flatnonzero(roots == np.bincount(roots).argmax())
    if len(shots):
        message = "The images seem to be frames or slices in order. Runs of similar ones are kept together."
        findings.append(finding("info", "sequence", message))
    if len(chain) > max(_LONGEST_CHAIN * count, _BLOCKS - 1):
        roots[chain] = count + np.arange(len(chain)) * min(_BLOCKS, len(chain) // 2) // len(chain)
        message = (
            "Most images form one chain of near duplicates, as the frames of a video do. It is cut into "
            "contiguous blocks, so validation scores say little about other footage."
        )
        findings.append(finding("warning", "video", message))
    return [str(root) for root in roots.tolist()], findings


def _report(samples: list[Sample], left: Integers, right: Integers, code: str, what: str) -> list[Finding]:
    members: dict[int, list[str]] = defaultdict(list)
    for sample, root in zip(samples, connect(len(samples), left, right).tolist(), strict=True):
        members[root].append(sample.name)
    sets = sorted((names for names in members.values() if len(names) > 1), key=len, reverse=True)
    findings = [
        finding("info", code, f"{len(names)} images are {what}.", names)
        for names in sets[:_MOST_LISTED_GROUPS]
    ]
    if rest := sets[_MOST_LISTED_GROUPS:]:
        names = [name for names in rest for name in names]
        findings.append(finding("info", code, f"In {len(rest)} more sets, the images are {what}.", names))
    return findings


def _report_straddling(
    samples: list[Sample], left: Integers, right: Integers, copies: NDArray[np.bool_]
) -> list[Finding]:
    splits = np.array([sample.split or "train" for sample in samples])
    across = splits[left] != splits[right]
    findings = []
    for chosen, message in (
        (across & copies, "Copies lie in different declared splits. Training leaves its copies out."),
        (across & ~copies, "Near duplicates lie in different declared splits, which flatters the scores."),
    ):
        if chosen.any():
            names = [samples[at].name for at in np.union1d(left[chosen], right[chosen])]
            findings.append(finding("warning", "split_leak", message, names))
    return findings
