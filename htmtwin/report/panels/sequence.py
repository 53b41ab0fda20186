"""The stages of a design that learns sequences."""

from htmtwin.design.sequence import STEP_BYTES, SequenceDesign
from htmtwin.report.panels import Panel


def panels(design: SequenceDesign) -> dict[str, Panel]:
    places, lengths = design.active_columns, design.stage_lengths
    shown = {
        "input": Panel("Step", (1, STEP_BYTES), "numbers", note="its word's bytes, the lowest first"),
        "encoding": Panel("Encoding", (1, design.encoder.inputs), "bits"),
        "columns": Panel("Active columns", (1, places), "numbers"),
        "active": Panel("Active cells", (places, design.memory.cells), "bits", note="a full row has burst"),
        "winners": Panel("Winner cells", (1, places), "numbers"),
        "segments": Panel("Learning segments", (1, places), "numbers", note="a slot in each active column"),
        "predicted": Panel("Predicted symbols", (1, design.encoder.symbols), "bits"),
        "anomaly": Panel("Anomaly", (1, 1), "numbers", note=f"columns that burst, of {places}"),
        "alarm": Panel("Alarm", (1, 1), "numbers", note="1 unexpected, 2 out of range"),
    }
    return {stage: shown[stage] for stage in ("input", *lengths)}
