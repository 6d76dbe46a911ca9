import numpy as np
import pytest

from keras_rgbd.errors import UserError
from keras_rvtaf.inference.completion.point_files import read_known_points


def read_text(tmp_path, text):
    (tmp_path / "points.csv").write_bytes(text.encode())
    return read_known_points(tmp_path / "points.csv")


@pytest.mark.parametrize(
    "text",
    [
        "320,240,2.5\n10,20,1.25\n",
        "320 240 2.5\n10 20 1.25",
        "\ufeffx,y,metres\r\n320,240,2.5\r\n10,20,1.25\r\n,,\r\n",
        "X;Y;Tiefe\n320;240;2,5\n10;20;1,25\n",
        'x,y,metres\n320,240,"2,5"\n10,20,"1,25"\n',
        "depth\ty\tx\n2.5 m\t240\t320\n1.25 m\t20\t10\n",
        "Survey 2026\n\nid,x (px),y (px),depth (mm),note\n1,320,240,2500,door\n2,10,20,1250,wall\n",
        "x,y,z,u,v\n0.1,0.2,2.5,320,240\n-1,0.3,1.25,10,20\n",
        "row,col,depth_cm\n240,320,250\n20,10,125\n",
        "# x y depth\n3.2e+02 2.4e+02 2.5e+00\n1.0e+01 2.0e+01 1.25e+00\n",
    ],
)
def test_files_as_spreadsheets_and_scripts_save_them_are_read(tmp_path, text):
    np.testing.assert_allclose(read_text(tmp_path, text), [[320, 240, 2.5], [10, 20, 1.25]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y,metres\n", "no points"),
        ("1,320,240,2.5\n", "4 columns"),
        ("320,240,2,5\n", "4 columns"),
        ("x,y,metres\n320,240,2,5\n", "line 2"),
        ("x,y,metres\n320,240,2.5\n10,20,far\n", "line 3"),
        ("x,y,depth_lidar,depth_stereo\n320,240,2.5,2.6\n", "could each be depth"),
        ("x;y;metres\n1.200;240;2,5\n", "'1.200' is ambiguous"),
        ("0.5,0.5,2.5\n", "in pixels"),
        ("x (m),y (m),z (m)\n1.5,2,2.5\n", "in pixels"),
    ],
)
def test_an_ambiguous_file_raises_an_error_that_names_the_cause(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read_text(tmp_path, text)
