"""Training, scoring and using a model of any design."""

from htmtwin.models.drawing import draw_evaluation, draw_learned, draw_readings
from htmtwin.models.evaluation import Evaluation, evaluate, load_further, model_workload
from htmtwin.models.hardware import hardware_workload, model_from_hardware
from htmtwin.models.reading import read_files
from htmtwin.models.training import train, train_further
from htmtwin.pages.reading import Character, Reading

__all__ = [
    "Character",
    "Evaluation",
    "Reading",
    "draw_evaluation",
    "draw_learned",
    "draw_readings",
    "evaluate",
    "hardware_workload",
    "load_further",
    "model_from_hardware",
    "model_workload",
    "read_files",
    "train",
    "train_further",
]
