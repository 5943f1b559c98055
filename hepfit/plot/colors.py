"""The colors that the plots share."""

GREEN = "#3fb950"
YELLOW = "#ffe135"
GRAY = "#d0d0d0"
RED = "#c1121f"
BLUE = "#3f90da"
ORANGE = "#e76300"
LIGHT_BLUE = "#92dadd"

LINE_COLORS = (
    "black",
    BLUE,
    ORANGE,
    "#832db6",
    "#2a9d5c",
    "#a96b59",
    "#b9ac70",
    "#717581",
    LIGHT_BLUE,
    "#bd1f01",
)
BAND_COLORS_BY_SIGMA = {1: GREEN, 2: YELLOW}
