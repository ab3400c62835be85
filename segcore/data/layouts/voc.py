"""PASCAL VOC and the exports that copy it, such as CVAT's and LabelMe's: masks, or only XML objects."""

from collections import Counter, defaultdict
from xml.etree.ElementTree import ParseError

from defusedxml import DefusedXmlException, ElementTree

from ...errors import InputError
from ..class_files import declared_classes
from ..listing import ImageIndex, Item, Listing, Vocabulary, add_unlabelled
from ..masks import read_mask
from ..options import DeclaredClass
from ..tree import Tree, fold, folder_of, matches, stem_of
from .pairs import pair_files

_MOST_FILES_TO_NAME_BY = 3000


def read_voc(tree: Tree) -> Listing | None:
    masks = tree.rasters_with("/segmentationclass/") + tree.rasters_with("/segmentationclasspng/")
    if not masks:
        return None
    listing = pair_files(tree, _photographs(tree), masks)
    if listing:
        listing.declared = declared_classes(tree) or _names_from_xml(tree, listing.items)
    return listing


def read_voc_tags(tree: Tree) -> Listing | None:
    if not tree.annotations(".xml"):
        return None
    images = _photographs(tree)
    index, vocabulary = ImageIndex(images), Vocabulary(tree)
    listing, strays = Listing("tags", []), []
    for path in tree.annotations(".xml"):
        if (names := _object_names(tree, path)) is None:
            continue
        if image := index.one(stem_of(path), path):
            listing.items.append(Item(image, tags=[vocabulary.value(name) for name in names]))
        else:
            strays.append(path)
    if not any(item.tags for item in listing.items):
        return None
    tree.report_files("warning", "no_image", "Annotations with no image are left out", strays)
    listing.classes = vocabulary.classes()
    add_unlabelled(tree, listing, images)
    return listing


def _photographs(tree: Tree) -> list[str]:
    images = [path for path in tree.images if not matches(folder_of(path), ["Segmentation[CO]*"])]
    return [path for path in images if matches(path, ["JPEGImages"])] or images


def _object_names(tree: Tree, path: str) -> set[str] | None:
    try:
        root = ElementTree.fromstring(tree.annotation_bytes(path))
    except (ParseError, DefusedXmlException, InputError, ValueError, LookupError) as error:
        tree.report("warning", "unreadable", f"{path} is not usable XML ({error}).", [path])
        return None
    names = {(element.text or "").strip() for element in root.findall("object/name")} - {""}
    return names if root.tag == "annotation" else None


def _names_from_xml(tree: Tree, items: list[Item]) -> list[DeclaredClass]:
    """An index takes the name of the object that the XML files list in just the images that show it."""
    xml = {fold(stem_of(path)): path for path in tree.with_suffix(".xml")}
    together: dict[int, Counter[str]] = defaultdict(Counter)
    shown: Counter[int] = Counter()
    listed: Counter[str] = Counter()
    for item in [item for item in items if item.masks][:_MOST_FILES_TO_NAME_BY]:
        path = xml.get(fold(stem_of(item.image)))
        if not path or not (names := _object_names(tree, path)):
            continue
        try:
            mask = read_mask(tree.read(item.masks[0].path))
        except InputError:
            continue  # The scan names it later.
        listed.update(names)
        for value in set(mask.runs.values.tolist()) - {0, 255} if mask.stored_as != "color" else ():
            shown[value] += 1
            together[value].update(names)
    classes = []
    for value, counts in sorted(together.items()):
        agreement = {name: both / (shown[value] + listed[name] - both) for name, both in counts.items()}
        best = [name for name, share in agreement.items() if share == max(agreement.values()) > 0.6]
        classes += [DeclaredClass(name=best[0], value=value)] if len(best) == 1 else []
    if classes:
        tree.report("info", "class_file", "Classes are named by the objects that the XML files list.")
    return classes
