"""Training, scoring and using a model of any design."""

from htmtwin.models.drawing import draw_evaluation, draw_learned
from htmtwin.models.evaluation import Evaluation, evaluate, model_workload
from htmtwin.models.reading import Character, Reading, read_files
from htmtwin.models.training import train, train_further

__all__ = [
    "Character",
    "Evaluation",
    "Reading",
    "draw_evaluation",
    "draw_learned",
    "evaluate",
    "model_workload",
    "read_files",
    "train",
    "train_further",
]
