"""How the normaliser's stages are drawn, before those of the core behind it."""

from htmtwin.design.normaliser import PLACEMENT, RawDesign
from htmtwin.report.panels import Panel, stage_panels


def panels(design: RawDesign) -> dict[str, Panel]:
    core = design.core
    note = "ink pixels, then in 256ths of a pixel: top, left, step down, step across, slant"
    return {
        "placement": Panel("Placement", (1, len(PLACEMENT)), "numbers", note=note),
        "normalised": Panel("Normalised", core.image.shape, "ink", core.image.max_pixel),
        **stage_panels(core),
    }
