import csv
import random

import numpy as np
import pytest

from keras_rgbd.datasets.tables import is_number, read_table
from keras_rgbd.errors import UserError

POINTS = [[320, 240, 2.5], [1200.5, 8, 0.75]]


def read_points(directory, text):
    (directory / "points.csv").write_bytes(text.encode())
    return read_table(directory / "points.csv", is_number, lambda field: field.lower() in ("x", "y", "depth"))


@pytest.mark.parametrize(
    "text",
    [
        "320,240,2.5\n1200.5,8,0.75",
        "320 240  2.5\n1200.5\t8 .75\n",
        "320 240 2,5\n1200,5 8 0,75\n",
        "\ufeffsep=;\r\nx;y;depth\r\n320;240;2,5\r\n;;\r\n1.200,5;8;0,75\r\n",
        'Survey,2027\n\nx,y,depth,\npx,px,m,\n320, 240, 2.5 m\n"1,200.5" ,8,7.5e-1,\n',
        '"x" "y" "depth"\n"1" 320 240 2.5\n"2" 1200.5 8 0.75\n',
        "# x|y|depth\r320|240|2.5\r1 200.5|8|0.75\r",
        'x,y,depth,note\n320,240,2.5,"two\n# lines"\nx,y,depth,note\n1200.5,8,0.75,a, b\n',
    ],
)
def test_table_dialects_give_the_same_numbers(tmp_path, text):
    table = read_points(tmp_path, text)
    first = table.header.index("x") if "x" in table.header else 0
    columns = [table.parse_numbers(first + index, unit="m") for index in range(3)]
    np.testing.assert_array_equal(np.transpose(columns), POINTS)


@pytest.mark.parametrize(
    ("fields", "maximum", "expected"),
    [(["2,500", "0,75"], 1e6, [2.5, 0.75]), (["2,500", "NA"], 100, [2.5, np.nan]), (["1,234,567"], 1e7, [1234567])],
)
def test_a_comma_is_resolved_by_the_column_or_the_range(tmp_path, fields, maximum, expected):
    table = read_points(tmp_path, "".join(f"1\t{field}\n" for field in fields))
    np.testing.assert_array_equal(table.parse_numbers(1, 0, maximum), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('x,y,depth\n1,2,"2,500"', r"line 2: '2,500' in column 'depth' could be 2\.5 or 2500"),
        ("x,y,depth\n1,2,3\n\n1,2,far", "line 4: 'far'"),
        ("x,y,depth\n1,2,inf", "line 2: 'inf'"),
        ("x,y,depth\n320,240,2,5", "line 2: has 4 fields"),
        ('x,y,depth,note\n1,2,3,"5 inch\n4,5,6,a\n', "line 2: invalid CSV"),
        ("x,y,depth,note\n1,2,3," + "a" * 200_000, "line 2: exceeds the limit"),
        ('x,y,depth,note\n1,2,3\n1,2,3,"' + "a\n" * 100_000 + '"', "line 3: invalid CSV .*limit"),
    ],
    ids=lambda value: value[:30],
)
def test_an_invalid_table_names_the_line_and_the_cause(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read_points(tmp_path, text).parse_numbers(2)


@pytest.mark.parametrize("seed", range(20))
def test_whatever_the_csv_module_writes_is_read_back(tmp_path, seed):
    generator = random.Random(seed)
    notes = ["a" + "".join(generator.choices('b ,;|"\t\n#', k=8)) + "z" for _ in range(5)]
    rows = [[str(generator.randrange(640)), note, str(generator.random())] for note in notes]
    with (tmp_path / "points.csv").open("w", newline="") as file:
        quoting = generator.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
        csv.writer(file, delimiter=generator.choice(",;\t|"), quoting=quoting).writerows([["x", "note", "y"], *rows])
    table = read_table(tmp_path / "points.csv", is_number, lambda field: field in ("x", "y"))
    assert (table.header, [row.fields for row in table.rows]) == (["x", "note", "y"], rows)
