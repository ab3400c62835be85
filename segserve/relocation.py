"""A scan names its folder in full, but an uploaded folder moves with its home."""

from segcore.data import Dataset

from .home import Home


def relocated(scan: Dataset, home: Home) -> Dataset:
    """Point the scan, and those that it merges, at this home's copy of their uploaded files."""
    uploaded = home.upload_dir(scan.root.parent.name)
    if scan.root.name == uploaded.name and uploaded.is_dir():
        scan.root = scan.boundary = uploaded
    for source in scan.sources.values():
        relocated(source.dataset, home)
    return scan
