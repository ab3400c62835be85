"""A scan's samples in a SQLite file beside it, so that showing a few does not mean reading them all."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from segcore.data import Dataset, Sample
from segcore.inference.files import replacing

# The documents stand apart, so that a search reads only short rows.
_TABLES = """
    CREATE TABLE scan (document TEXT, samples INTEGER);
    CREATE TABLE samples (id INTEGER PRIMARY KEY, document TEXT);
    CREATE TABLE facets (id INTEGER PRIMARY KEY, name TEXT, split TEXT, group_name TEXT, tags TEXT);
"""
_SEARCH = """
    SELECT json_group_array(id) FROM facets
    WHERE (:split IS NULL OR split = :split) AND (:group IS NULL OR group_name = :group)
        AND instr(tags, :tag) AND instr(name, :search)
"""


def index_of(scan_file: Path) -> Path:
    return scan_file.with_suffix(".index")


def write_index(path: Path, scan: Dataset) -> None:
    documents = (sample.model_dump_json(exclude={"signature"}) for sample in scan.samples)
    facets = (
        (
            at,
            sample.name.casefold(),
            sample.split or "train",
            sample.group,
            "".join(map(_marked, sample.tags)),
        )
        for at, sample in enumerate(scan.samples)
    )
    bare = scan.model_copy(update={"samples": [], "findings": []})
    with replacing(path) as temporary, closing(sqlite3.connect(temporary)) as database, database:
        database.execute("PRAGMA journal_mode = OFF")
        database.executescript(_TABLES)
        database.execute("INSERT INTO scan VALUES (?, ?)", (bare.model_dump_json(), len(scan.samples)))
        database.executemany("INSERT INTO samples VALUES (?, ?)", enumerate(documents))
        database.executemany("INSERT INTO facets VALUES (?, ?, ?, ?, ?)", facets)


class SampleIndex:
    """A sample's id is its position in the scan."""

    def __init__(self, path: Path) -> None:
        self._address = f"{path.absolute().as_uri()}?mode=ro&immutable=1"
        ((document, self.count),) = self._query("SELECT document, samples FROM scan")
        self.scan = Dataset.model_validate_json(document)
        """Without its samples and findings: all that reading a sample's files needs."""

    def find(self, *, split: str | None, group: str | None, class_id: int | None, search: str) -> list[int]:
        tag = "" if class_id is None else _marked(class_id)
        ((ids,),) = self._query(_SEARCH, split=split, group=group, tag=tag, search=search.casefold())
        return sorted(json.loads(ids))

    def samples(self, ids: list[int]) -> dict[int, Sample]:
        rows = self._query(
            "SELECT id, document FROM samples WHERE id IN (SELECT value FROM json_each(:ids)) ORDER BY id",
            ids=json.dumps(ids),
        )
        return {at: Sample.model_validate_json(document) for at, document in rows}

    def _query(self, statement: str, **values: object) -> list[Any]:
        with closing(sqlite3.connect(self._address, uri=True)) as database:
            return database.execute(statement, values).fetchall()


def _marked(class_id: int) -> str:
    return f"<{class_id}>"
