"""Class lists, tag tables and split lists, as people really save them."""

import pytest

from segcore.errors import InputError
from tests.data.trees import COLORS, assert_labels, classes, named, photo, scan, truth, write, write_pairs

TRUTHS = [truth(n) for n in range(3)]
NAMES = {0: "sky", 1: "red disc", 2: "box 2"}
SAVED_AS = {
    "clean": lambda text: text,
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "empty rows": lambda text: "\n" + text.replace("\n", "\n\n,,\n" if "," in text else "\n\n"),
    "title": lambda text: "Our labels, by hand:\n\n" + text,
    "upper-case header": lambda text: text.replace("name", "NAME").replace("tags", "Tags"),
    "padded": lambda text: text.replace(",", " , ").replace("\n", " \n"),
}
COLOR_LISTS = {
    "class_dict.csv": "name,r,g,b\nsky,0,0,0\nred disc,200,30,30\nbox 2,30,60,220\n",
    "colors.csv": "0,0,0,sky,checked\n2E+02,30,30,red disc,new\n30,60,220,box 2,\n",
    "classes.csv": "id,name,color\n0,sky,#000000\n1,red disc,#C81E1E\n2,box 2,#1e3cdc\n",
    "palette.csv": "sky,0,0,0\nred disc,200,30,30\nbox 2,30,60,220\n",
    "label_colors.txt": "0 0 0\tsky\n200 30 30\tred disc\n30 60 220\tbox 2\n",
    "labels.txt": "0 0 0 sky\n200 30 30 red disc\n30 60 220 box 2\n",
    "labelmap.txt": "# label:color_rgb:parts:actions\nsky:0,0,0::\nred disc:200,30,30::\nbox 2:30,60,220::\n",
}
INDEX_LISTS = {
    "classes.txt": "sky\nred disc\nbox 2\n",
    "_classes.csv": "Pixel Value, Class\n0, sky\n1, red disc\n2, box 2\n",
    "labels.txt": "2: box 2\n0: sky\n1: red disc\n",
    "objectInfo150.txt": "Idx\tRatio\tName\n0\t0.5\tsky\n1\t0.2\tred disc\n2\t0.1\tbox 2\n",
}


@pytest.mark.parametrize("saved_as", SAVED_AS)
def test_class_lists_give_the_clean_result(tmp_path, saved_as):
    for masks, lists in (([COLORS[ids] for ids in TRUTHS], COLOR_LISTS), (TRUTHS, INDEX_LISTS)):
        write_pairs(tmp_path, masks)
        for name, text in lists.items():
            dataset = scan(write(tmp_path, {name: SAVED_AS[saved_as](text)}))
            assert classes(dataset) == NAMES, name
            assert_labels(dataset, TRUTHS)
            (tmp_path / name).unlink()


@pytest.mark.parametrize(
    "files",
    [
        {"classes.json": list(NAMES.values())},
        {"id2label.json": NAMES},
        {"labels.json": {name: number for number, name in NAMES.items()}},
        {"data.yaml": "names: [sky, red disc, box 2]"},
    ],
)
def test_structured_class_lists(tmp_path, files):
    assert classes(scan(write_pairs(tmp_path, TRUTHS, files))) == NAMES


def test_a_list_may_leave_out_background(tmp_path):
    dataset = scan(write_pairs(tmp_path, TRUTHS, {"classes.txt": "grade 1\ngrade 2"}))
    assert classes(dataset) == {0: "background", 1: "grade 1", 2: "grade 2"}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"labels.txt": "0 0 0 sky\n200 30 disc\n1 2 3 box"}, "labels.txt, line 2"),
        ({"labels.txt": "0 0 0 sky\n200 30 300 disc"}, "labels.txt, line 2"),
        ({"labels.txt": "sky\ndisc".encode("utf-16")}, "save it as UTF-8"),
        ({"labels.json": "[1,"}, "not valid JSON"),
        ({"labels.txt": "a\nb\nc", "classes.txt": "x\ny\nz"}, "class_file"),
    ],
)
def test_a_faulty_class_list_names_its_cause(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        scan(write_pairs(tmp_path, TRUTHS, files))


def tags_of(dataset):
    return [[classes(dataset)[tag].lower() for tag in sample.tags] for sample in dataset.samples]


@pytest.mark.parametrize("saved_as", SAVED_AS)
def test_tag_tables_give_the_clean_result(tmp_path, saved_as):
    write(tmp_path, {f"images/00{n}.jpg": photo(n) for n in range(4)})
    for table in (
        "image,tags\n000.jpg,cat dog\n001.jpg,Cat\n002.jpg,\n003.jpg,dog\n",
        'tags,file\n"cat, dog",images\\000.JPG\ncat,001.jpg\n,002.jpg\ndog,003.jpg\n',
        "id,tags\n0,cat|dog\n1,cat\n2,\n3,dog\n",
        "image,cat,dog\n000,1,1\n001,TRUE,0\n002,0,\n003,0,1E+00\n",
        "image,label\n000.jpg,cat\n000.jpg,dog\n001.jpg,cat\n002.jpg,none\n003.jpg,dog\n",
        "000.jpg,cat,dog\n001.jpg,cat\n002.jpg\n003.jpg,dog\n",
    ):
        dataset = scan(write(tmp_path, {"tags.csv": SAVED_AS[saved_as](table)}))
        assert (dataset.kind, tags_of(dataset)) == ("tags", [["cat", "dog"], ["cat"], [], ["dog"]]), table


def test_tags_may_hold_spaces(tmp_path):
    write(tmp_path, {f"{n}.jpg": photo(n) for n in range(3)})
    table = "image,label,split\n0.jpg,potted plant,train\n1.jpg,cat,Test\n9.jpg,cat,train"
    dataset = scan(write(tmp_path, {"a.csv": table}))
    assert (tags_of(dataset), dataset.splits) == ([["potted plant"], ["cat"]], {"train": 1, "test": 1})
    assert (named(dataset, "no_image"), named(dataset, "no_labels")) == (["9.jpg"], ["2.jpg"])


def test_a_flag_that_is_not_0_or_1_is_named(tmp_path):
    write(tmp_path, {f"{n}.jpg": photo(n) for n in range(3)})
    with pytest.raises(InputError, match="line 3: 'maybe' under cat"):
        scan(write(tmp_path, {"a.csv": "image,cat,dog\n0.jpg,1,0\n1.jpg,maybe,1\n2.jpg,0,1"}))


@pytest.mark.parametrize(
    "files",
    [
        {"test.txt": "2.png\n"},
        {"TEST.TXT": "\ufeffHeld out\r\n\r\n2.PNG \r\n"},
        {"lists/test.txt": "/home/x/images/2.png /home/x/masks/2.png"},
        {"annotations/test.txt": "2 1 1 0", "annotations/trainval.txt": "0 1 1 1\n1 2 1 1"},
        {"test.csv": "image,mask\nimages\\2.png,masks\\2.png"},
        {"splits.csv": "image;split\n0.png;train\n2.png;test"},
    ],
)
def test_split_lists(tmp_path, files):
    dataset = scan(write_pairs(tmp_path, TRUTHS, files))
    assert [sample.split or "train" for sample in dataset.samples] == ["train", "train", "test"]


def test_a_listed_image_that_is_missing_is_named(tmp_path):
    assert named(scan(write_pairs(tmp_path, TRUTHS, {"val.txt": "1\n7"})), "split_list") == ["7"]
