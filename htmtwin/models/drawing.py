"""Pictures of what a model has learned, of where it goes wrong and of what it reads."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from htmtwin.data.formats.images import read_image
from htmtwin.data.formats.listing import file_entry
from htmtwin.kinds import kind_of
from htmtwin.model_file import Model
from htmtwin.models.evaluation import Evaluation
from htmtwin.pages.reading import Reading


def draw_learned(model: Model, folder: Path) -> list[Path]:
    """A hierarchy's coincidences and temporal groups, or a block design's templates."""
    return kind_of(model.design).trainer.draw(model, folder)


def draw_evaluation(found: Evaluation, white: int, folder: Path) -> list[Path]:
    """The confusion matrix, and the errors that the model was surest of."""
    from htmtwin.data.pictures import MOST_DRAWN, draw_confusion, draw_frames, printable

    names, (frames, winners, confidence) = printable(found.class_names), found.answers
    worst = found.worst_errors[:MOST_DRAWN]
    # The left-to-right marks keep Arabic names on their own sides of the arrow.
    captions = [f"\u200e{names[found.labels[i]]}\u200e → {names[winners[i]]}\u200e {confidence[i]:.0%}" for i in worst]
    title = "The most confident errors: true class → answer" if len(worst) else "No errors"
    return [
        draw_confusion(folder / "confusion.png", found.confusion, found.class_names, *found.occurring),
        draw_frames(folder / "worst-errors.png", title, frames[worst], captions, white),
    ]


def draw_readings(readings: Sequence[Reading], folder: Path) -> list[Path]:
    """Each image with its characters' boxes and labels, as folder/NAME-read.png."""
    from htmtwin.data.pictures import draw_boxes

    pictures = []
    uses: Counter[str] = Counter()
    for reading in readings:
        stem = Path(reading.image).stem
        uses[stem.casefold()] += 1
        path = folder / f"{stem}-read{'' if uses[stem.casefold()] == 1 else uses[stem.casefold()]}.png"
        boxes = [(each.box, each.label, each.confidence) for each in reading.characters]
        pictures.append(draw_boxes(path, read_image(file_entry(Path(reading.image))), boxes))
    return pictures
