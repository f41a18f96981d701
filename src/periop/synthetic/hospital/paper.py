"""Tables 1 and 2 of Bihorac et al. Its four kinds of general surgery are one here, as their codes would make them."""

from typing import NamedTuple


class Surgery(NamedTuple):
    """``complications`` are in the order of ``columns.COMPLICATIONS``. The codes are our choice."""

    patients: int
    complications: tuple[int, ...]
    codes: str


SIZE, SURGEONS = 51_457, 520
SURGERIES = {
    "cardiothoracic": Surgery(
        6890, (4171, 4654, 1841, 970, 462, 1228, 491, 305),
        "36.12 36.13 35.22 32.49 36.11 35.21 36.14 35.12 32.29 35.24 34.51 32.59 37.33 37.31",
    ),
    "general": Surgery(
        14_561, (6245, 4756, 2233, 1863, 599, 955, 1103, 488),
        "51.23 45.73 47.01 45.62 45.76 54.11 44.39 48.63 54.59 52.7 53.61 50.22 46.52 43.7 51.22 41.5 42.41 45.75",
    ),
    "vascular": Surgery(
        2789, (1305, 919, 358, 506, 173, 286, 162, 157),
        "39.29 38.12 38.44 39.71 39.25 38.18 39.49 38.08",
    ),
    "transplant": Surgery(
        3406, (1627, 780, 307, 652, 98, 238, 238, 90), "55.69 50.59 52.82 33.52 37.51"
    ),
    "neurological": Surgery(
        8422, (2580, 3270, 1528, 755, 2157, 583, 408, 283),
        "01.59 03.09 01.31 02.34 01.24 01.51 03.4 02.93 01.39 04.01",
    ),
    "urological": Surgery(
        2659, (1312, 426, 107, 369, 71, 123, 107, 42), "60.5 55.51 57.71 55.4 60.29 57.49"
    ),
    "orthopaedic": Surgery(
        7495, (1649, 517, 133, 326, 351, 272, 116, 59),
        "81.54 81.51 79.35 81.52 79.36 81.02 81.08 84.15 81.53 81.80 84.17",
    ),
    "gynaecological and obstetric": Surgery(
        2439, (398, 113, 49, 236, 23, 67, 65, 26), "68.49 65.61 68.59 68.29 68.69 71.5"
    ),
    "ear nose and throat": Surgery(
        2147, (606, 926, 434, 283, 129, 130, 138, 43), "30.4 25.2 76.31 28.2 26.32 29.33"
    ),
    "other": Surgery(649, (132, 132, 41, 127, 23, 35, 26, 9), "86.74 85.43 86.69 14.74 06.4"),
}  # fmt: skip
DEATHS = (1786, 3422, 4798, 6589, 8759)
WITHOUT_END_STAGE_DISEASE = 0.97
"""Roughly: its 20,025 kidney injuries are 40% of those at risk."""
