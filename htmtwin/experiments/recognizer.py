"""The learning recognizer's accuracy on the official test sets."""

import statistics

from htmtwin.data import load_dataset
from htmtwin.design import RecognizerDesign, load_design, require_kind
from htmtwin.errors import InputError
from htmtwin.experiments.outcome import Reproduction, Request, Row
from htmtwin.models import evaluate, train

CASES = (("digits", "mnist"), ("digits", "hoda-digits"), ("digits-up5k", "mnist"), ("letters", "ahcd"))
PUBLISHED = (
    "Published MNIST figures, on other devices: a convolutional Tsetlin machine 97.6% and SPOON 95.3%, both learning "
    "on chip; Zyarah and Kudithipudi's HTM 91.16%; ULEEN 98.46%, inference only."
)


def reproduce(request: Request) -> Reproduction:
    """Train and score each preset on its data, or the one design and data set that are asked for."""
    seeds = request.seeds()
    rows, accuracies = [], {}
    for name, data in _cases(request):
        design, found = require_kind(load_design(name), RecognizerDesign), []
        for seed in seeds:
            model, _ = train(design, load_dataset(data, seed), request.train, seed, calibrate=False)
            accuracy = evaluate(model, data, request.test, seed).accuracy
            if accuracy is None:
                raise InputError(f"{data} has one class, so there is no accuracy to measure")
            found.append(100 * accuracy)
        accuracies[f"{name} on {data}"] = found
        rows.append(Row(f"{name} on {data}", None, statistics.fmean(found)))
    notes = [
        f"Test accuracy of the golden model, whose bits are the hardware's; mean of {len(seeds)} seed(s).",
        PUBLISHED,
    ]
    return Reproduction("The learning recognizer", rows, notes, {"by_seed": accuracies})


def _cases(request: Request) -> list[tuple[str, str]]:
    matching = [(name, data) for name, data in CASES if request.design in (None, name) and request.data in (None, data)]
    return matching or [(request.design or "digits", request.data or "mnist")]
