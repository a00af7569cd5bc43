import re

import pytest

from qoemon.errors import UserError
from qoemon.training.picture.rated import read_rated


def folder(tmp_path, table, images=("images/a.jpg", "images/b.jpg")):
    for image in images:
        (tmp_path / image).parent.mkdir(exist_ok=True)
        (tmp_path / image).touch()
    (tmp_path / "labels.csv").write_bytes(table.encode() if isinstance(table, str) else table)
    return tmp_path


@pytest.mark.parametrize(
    "table",
    [
        "image,mos\na.jpg,3.5\nb.jpg,2\n",
        "\ufeffImage;MOS\r\na.jpg;3,500\r\n;\r\nb.jpg;2\r\n",
        "My ratings\n\nMOS \t Image Name\n 3.5\tA.JPG \n2\timages\\b.jpg",
        'sep=,\nfile,note,rating,\na.jpg, "soft, dark","3,5",\nb.jpg,,2\n',
        "image,mos\ra.jpg,3.5\rimage,mos\rb.jpg,2\r",
        "image,mos_0_100\na.jpg,62.5\nb.jpg,25\n",
        "image,mos\na.jpg,62.5\nb.jpg,25\n",
    ],
)
def test_tables_as_people_save_them_read_alike(tmp_path, table):
    rated = read_rated(folder(tmp_path, table))
    assert [(each.path.name, each.mos) for each in rated] == [("a.jpg", 3.5), ("b.jpg", 2)]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("image,stars\na.jpg,3\n", "no column named mos or"),
        ("image,mos\n", "no rows under the header"),
        ("image,mos,MOS\na.jpg,3,4\n", "line 1: two columns are named 'mos'"),
        ("image,mos\na.jpg,3,5\n", "line 2: 3 cells under 2 headings"),
        ("image,mos\n\na.jpg,nan\n", "line 3: mos is 'nan', which is not a plain number"),
        ("image,mos\na.jpg\n", "line 2: mos is empty"),
        ("image,mos\na.jpg,3\nb.jpg,35\n", "line 3: the rating is 35"),
        ("image,mos\na.jpg,7\nb.jpg,9\n", "line 2: the rating is 7"),
        ("image,mos\na.jpg,101\n", "line 2: mos is 101, outside 0 to 100"),
        ("image,mos\nc.jpg,3\n", "line 2: no picture 'c.jpg'"),
        ("image,mos\na.jpg,3\na.jpg,4\n", "line 3: 'a.jpg' is rated twice"),
        ("image,mos,set\na.jpg,3,spare\n", "line 2: the set is 'spare'"),
        ("image,mos\né.jpg,3\n".encode("cp1252"), "not UTF-8"),
    ],
)
def test_a_faulty_table_is_refused_with_its_line_and_cause(tmp_path, table, message):
    with pytest.raises(UserError, match=rf"labels\.csv.*{re.escape(message)}"):
        read_rated(folder(tmp_path, table))


def test_koniq_gives_its_votes_its_split_and_its_full_size_pictures(tmp_path):
    table = (
        "image_name,c1,c2,c3,c4,c5,c_total,MOS,SD,set\n"
        "1.jpg,0.0,0.0,0.25,0.75,0.0,104,77.3,0.52,training\n"
        "2.jpg,0.5,0.5,0.0,0.0,0.0,96,12.1,0.61,test\n"
    )
    images = [f"{size}/{name}.jpg" for size in ("512x384", "1024x768") for name in (1, 2)]
    rated = read_rated(folder(tmp_path, table, images))
    assert [(each.path, each.mos, each.split) for each in rated] == [
        (tmp_path / "1024x768/1.jpg", 3.75, "training"),
        (tmp_path / "1024x768/2.jpg", 1.5, "test"),
    ]


def test_versions_of_one_source_share_a_split(tmp_path):
    images = [f"{index}.jpg" for index in range(100)]
    rows = "".join(f"{image},scene{index // 4},3\n" for index, image in enumerate(images))
    splits = [
        each.split for each in read_rated(folder(tmp_path, f"image,source,mos\n{rows}", images))
    ]
    assert splits == [split for split in splits[::4] for _ in range(4)]
    assert {"training", "test"} <= set(splits)
