"""Create and save figures in mplhep's style, without a display or changes to global state."""

import io
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import matplotlib as mpl
import mplhep
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from hepfit.errors import InputError
from hepfit.files import FilePath, write_atomically
from hepfit.formatting import format_name_list

DEFAULT_PANEL_INCHES = (7.5, 5.6)

_STYLE = {
    **mplhep.style.ROOT,
    "font.size": 15,
    "font.family": ["TeX Gyre Heros", "DejaVu Sans"],
    # The style's own math fonts include a font that few machines have.
    "mathtext.fontset": "stixsans",
    "text.usetex": False,
}
# Without a date or random identifiers, the same result gives the same file.
_METADATA_BY_FORMAT = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
_SVG_HASH_SALT = "hepfit"
_DEFAULT_DPI = 150.0
_MAX_SIDE_PIXELS = 12_000
_IMAGE_FORMATS = sorted(FigureCanvasBase.get_supported_filetypes().keys() - {"pgf", "raw", "rgba"})


@contextmanager
def create_figure(
    size_inches: Sequence[float], *, constrained_layout: bool = True
) -> Generator[Figure]:
    """Yield a new figure while the style is active. A constrained layout is slow for many axes."""
    width, height = size_inches
    layout: Literal["constrained"] | None = "constrained" if constrained_layout else None
    with mpl.rc_context(_STYLE):
        figure = Figure(figsize=(width, height), layout=layout)
        yield figure
        # Matplotlib creates ticks on demand, by copying the first tick, so the first tick is
        # created while the style is active.
        for ax in figure.axes:
            for axis in (ax.xaxis, ax.yaxis):
                axis.get_major_ticks(1)
                axis.get_minor_ticks(1)


@contextmanager
def create_panels(
    row_count: int, column_count: int, panel_inches: Sequence[float] = DEFAULT_PANEL_INCHES
) -> Generator[list[Axes]]:
    """Yield the axes of a new figure, row by row."""
    panel_width, panel_height = panel_inches
    with create_figure((panel_width * column_count, panel_height * row_count)) as figure:
        axes = figure.subplots(row_count, column_count, squeeze=False)
        yield list(axes.flat)


@contextmanager
def ensure_axes(
    ax: Axes | None, size_inches: Sequence[float] = DEFAULT_PANEL_INCHES
) -> Generator[Axes]:
    """Yield `ax` with the caller's style unchanged, or the axes of a new figure if it is None."""
    if ax is not None:
        yield ax
        return
    with create_panels(1, 1, size_inches) as (new_ax,):
        yield new_ax


def get_image_format(path: FilePath) -> str:
    """Return the image format that the suffix of `path` names."""
    image_format = Path(path).suffix.lower().removeprefix(".")
    if image_format not in _IMAGE_FORMATS:
        choices = format_name_list(_IMAGE_FORMATS, max_count=len(_IMAGE_FORMATS))
        raise InputError(f"cannot draw {path}: the suffix must be one of {choices}")
    return image_format


def render_image(ax: Axes, image_format: str) -> bytes:
    """Render the whole figure that contains `ax`."""
    figure = ax.get_figure(root=True)
    assert figure is not None
    dpi = min(_DEFAULT_DPI, _MAX_SIDE_PIXELS / max(figure.get_size_inches()))
    metadata = _METADATA_BY_FORMAT.get(image_format)
    buffer = io.BytesIO()
    with mpl.rc_context({"svg.hashsalt": _SVG_HASH_SALT}):
        figure.savefig(buffer, format=image_format, dpi=dpi, metadata=metadata)
    return buffer.getvalue()


def save(ax: Axes, path: FilePath) -> None:
    """Write the figure that contains `ax`. The same plot always gives the same bytes.

    Args:
        ax: The axes returned by a plot function.
        path: The output file. Its suffix selects the format, such as `.pdf`, `.png` or `.svg`.

    Raises:
        InputError: The suffix names no image format, or the file cannot be written.
    """
    image = render_image(ax, get_image_format(path))
    write_atomically(path, image)
