import os
import time

from hypothesis import given, settings
from hypothesis import strategies as st

from segcore.data import Dataset, Sample
from segserve import housekeeping
from segserve.sample_index import SampleIndex, index_of, write_index
from segserve.scans import stored_samples, write_scan
from segserve.store import datasets, tables
from segserve.store.base import new_id

texts = st.text("aAßSs%_'<1>\\é/", max_size=4)
class_ids = st.sampled_from([0, 1, 11, 110])
splits = st.sampled_from([None, "train", "val", "test"])
samples = st.builds(
    Sample, name=texts, size=st.just((4, 3)), split=splits, group=texts, tags=st.lists(class_ids, unique=True)
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(samples, max_size=12), splits, st.none() | texts, st.none() | class_ids, texts)
def test_a_search_finds_what_reading_the_scan_would(tmp_path_factory, listed, split, group, class_id, search):
    path = tmp_path_factory.mktemp("index") / "50% ?#" / "scan.index"
    write_index(path, Dataset(root=path.parent, classes=[], samples=listed))
    index = SampleIndex(path)
    conditions = [
        ({"split": split}, lambda one: split in (None, one.split or "train")),
        ({"group": group}, lambda one: group in (None, one.group)),
        ({"class_id": class_id}, lambda one: class_id is None or class_id in one.tags),
        ({"search": search}, lambda one: search.casefold() in one.name.casefold()),
    ]
    for stated, holds in conditions:
        found = index.find(**{"split": None, "group": None, "class_id": None, "search": ""} | stated)
        assert index.samples(found) == {at: one for at, one in enumerate(listed) if holds(one)}


def test_a_missing_index_is_written_and_only_that_of_the_latest_scan_is_kept(backend):
    home, row = backend.home, tables.Dataset(id=new_id(), name="cells", origin="uploaded")
    scan = Dataset(root=home.root, classes=[], samples=[Sample(name="a.png", size=(4, 3))])
    _, latest = (write_scan(home, row.id, scan) for _ in range(2))
    datasets.store_scan(row, latest, {})
    with backend.write() as session:
        session.add(row)
    index_of(scan_file := home.root / latest).unlink()
    assert stored_samples(home, row).samples([0]) == {0: scan.samples[0]}

    (scan_file.parent / ".cut-short.partial").touch()
    for path in scan_file.parent.iterdir():
        os.utime(path, (time.time() - 2 * housekeeping.GRACE_S,) * 2)
    housekeeping.tidy(backend)
    assert set(scan_file.parent.iterdir()) == {scan_file, index_of(scan_file)}
