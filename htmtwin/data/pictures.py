"""Pictures of frames, of a confusion matrix and of a page as it was read."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font
from PIL import Image, ImageDraw, ImageFont, ImageOps

from htmtwin.arrays import Bytes, Ints
from htmtwin.data.dataset import Dataset, stratified_order
from htmtwin.data.frames import learns_words, make_workload
from htmtwin.data.preprocess import to_windows
from htmtwin.design import Design, PipelineDesign, require_kind
from htmtwin.files import atomic_path
from htmtwin.plots import save_figure

MOST_CLASSES_WITH_COUNTS = 40
LONGEST_NAME = 12
MOST_DRAWN = 50  # templates, or errors
MOST_FRAMES = 1000
MOST_WORDS = 20
LEAST_PAGE_SIDE = 800


def printable(class_names: Sequence[str]) -> list[str]:
    """The names as they can be drawn. One with a letter that the font lacks is replaced by its class's number."""
    letters = get_font(findfont("DejaVu Sans")).get_charmap()
    return [
        name[:LONGEST_NAME] if all(ord(letter) in letters for letter in name) else f"#{number}"
        for number, name in enumerate(class_names)
    ]


def draw_dataset(path: Path, dataset: Dataset, design: Design, count: int = 100, seed: int = 0) -> Path:
    """A sample of the training frames, class by class, exactly as the design will get them."""
    if learns_words(design, dataset):
        workload = make_workload(require_kind(design, PipelineDesign), dataset, min(count, MOST_WORDS), 0, seed)
        frames, labels, names = workload.train.images(), workload.train.labels, workload.class_names
    else:
        sample = stratified_order(dataset.train.labels, np.random.default_rng(seed))[: min(count, MOST_FRAMES)]
        glyphs = dataset.train.take(sample[np.argsort(dataset.train.labels[sample], kind="stable")])
        frames, labels, names = to_windows(glyphs, design)[0], glyphs.labels, dataset.class_names
    image, captions = design.image, printable(names)
    title = f"What the model sees: {image.height}×{image.width} pixels of {image.bits} bits"
    return draw_frames(path, title, frames, [captions[label] for label in labels], image.max_pixel)


def draw_frames(path: Path, title: str, frames: Ints, captions: Sequence[str], white: int, columns: int = 10) -> Path:
    """Frames in rows, each under its caption."""
    _, height, width = frames.shape
    shape = min(max(width / height, 0.5), 10)
    columns = max(1, min(round(columns / max(shape, 1)), len(frames)))
    rows = max(1, -(-len(frames) // columns))
    figure = Figure(figsize=(max(columns * shape * 0.9, 5), rows * 1.1 + 0.5))
    axes = figure.add_axes((0.02, 0, 0.96, 1 - 0.5 / figure.get_figheight()))
    axes.set(xlim=(0, columns * (shape + 0.1)), ylim=(rows * 1.35, 0), aspect="equal")
    axes.set_axis_off()
    for number, (frame, caption) in enumerate(zip(frames, captions, strict=True)):
        left, top = number % columns * (shape + 0.1), number // columns * 1.35 + 0.25
        extent = (left, left + shape, top + 1, top)
        axes.imshow(frame, cmap="gray", vmin=0, vmax=white, extent=extent, interpolation="nearest")
        axes.text(left + shape / 2, top - 0.05, caption, ha="center", fontsize=8, parse_math=False)
    figure.suptitle(title, y=1 - 0.15 / figure.get_figheight(), fontsize=11, parse_math=False)
    return _save(figure, path)


def draw_confusion(path: Path, confusion: Ints, class_names: Sequence[str], rows: Ints, columns: Ints) -> Path:
    """Counts for these true classes and answers, shaded by their share of the true class."""
    confusion, side = confusion[np.ix_(rows, columns)], min(4 + 0.25 * len(columns), 14)
    figure = Figure(figsize=(side, side), layout="constrained")
    axes = figure.add_subplot(xlabel="answer", ylabel="true class")
    shade = np.sqrt(confusion / np.maximum(confusion.sum(axis=1, keepdims=True), 1))
    axes.imshow(shade, cmap="Blues", vmin=0, vmax=1)
    names, every = np.array(printable(class_names)), -(-len(columns) // MOST_CLASSES_WITH_COUNTS)
    turn = 90 * (max(map(len, names)) > 3)
    axes.set_xticks(range(0, len(columns), every), names[columns[::every]], parse_math=False, rotation=turn)
    axes.set_yticks(range(0, len(rows), every), names[rows[::every]], parse_math=False)
    if every == 1:
        for row, column in np.argwhere(confusion):
            colour = "white" if shade[row, column] > 0.6 else "black"
            axes.text(column, row, str(confusion[row, column]), ha="center", va="center", fontsize=8, color=colour)
    return _save(figure, path)


def draw_boxes(path: Path, image: Bytes, boxes: Sequence[tuple[Sequence[float], str, float]]) -> Path:
    """An image with a label above each box. Green is a confidence of 0.9 or more, and red is under 0.5."""
    picture = Image.fromarray(image).convert("RGB")
    if max(picture.size) < LEAST_PAGE_SIDE:
        picture = ImageOps.contain(picture, (LEAST_PAGE_SIDE, LEAST_PAGE_SIDE))
    draw, size = ImageDraw.Draw(picture), max(picture.size) // 45
    font = ImageFont.truetype(findfont("DejaVu Sans"), size)
    for box, label, confidence in boxes:
        left, top, right, bottom = (share * side for share, side in zip(box, picture.size * 2, strict=True))
        colour = "green" if confidence >= 0.9 else "darkorange" if confidence >= 0.5 else "red"
        draw.rectangle((left, top, right, bottom), outline=colour, width=1 + size // 16)
        draw.text((left, max(top - 1.25 * size, 0)), label, colour, font, stroke_width=2, stroke_fill="white")
    with atomic_path(path) as partial:
        picture.save(partial)
    return path


def _save(figure: Figure, path: Path) -> Path:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        return save_figure(figure, path, dpi=110)
