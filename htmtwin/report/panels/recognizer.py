"""How the learning recognizer's stages are drawn."""

from htmtwin.design import RecognizerDesign
from htmtwin.report.panels import Panel


def panels(design: RecognizerDesign) -> dict[str, Panel]:
    pixels, leaves = design.image.shape, design.pooler.coincidences
    windows = design.code_bits // leaves
    return {
        "codebook": Panel("Codebook", pixels, "names", note="the entry that each pixel moved"),
        "coincidence": Panel("Coincidences", pixels, "names", note="each pixel's best match"),
        "sdr": Panel("Code", (windows, leaves), "bits", note="a row for each window"),
        "rival": Panel(
            "Rival",
            (1, 2),
            "numbers",
            note="the best other class",
            fields=("class", "label leads it by"),
            class_values=(0,),
        ),
        "counters": Panel(
            "Counters",
            (2 * windows, leaves),
            "signed",
            note="those moved: the class's, then its rival's",
            unit="counts",
        ),
    }


def counting_panels(design: RecognizerDesign) -> dict[str, Panel]:
    shared = {stage: panel for stage, panel in panels(design).items() if stage != "rival"}
    counters = Panel("Counters", shared["sdr"].shape, "signed", note="the class's, at the active bits", unit="steps")
    return shared | {"counters": counters}
