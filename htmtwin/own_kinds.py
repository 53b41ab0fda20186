"""htmtwin's own kinds of design, which pyproject.toml registers as any package would."""

from dataclasses import replace

from htmtwin.kinds import Kind, lazy

BLOCK = Kind(
    marks={"pooler.kind": "block"},
    design=lazy("htmtwin.design.block:BlockDesign"),
    golden=lazy("htmtwin.golden.block:BlockPipeline"),
    core=lazy("htmtwin.hdl.cores.block.core:BlockCore"),
    trainer=lazy("htmtwin.models.block"),
    panels=lazy("htmtwin.report.panels.block:panels"),
    circuit=lazy("htmtwin.circuits.paper"),
)

RECOGNIZER = Kind(
    marks={"pooler.kind": "coincidence"},
    design=lazy("htmtwin.design.recognizer:RecognizerDesign"),
    golden=lazy("htmtwin.golden.recognizer.pipeline:RecognizerPipeline"),
    core=lazy("htmtwin.hdl.cores.recognizer.core:RecognizerCore"),
    trainer=lazy("htmtwin.models.recognizer"),
    panels=lazy("htmtwin.report.panels.recognizer:panels"),
    training_stream=lazy("htmtwin.golden.recognizer.views:training_stream"),
    circuit=lazy("htmtwin.circuits.crossbar"),
)

COUNTING = replace(
    RECOGNIZER,
    marks={"pooler.kind": "coincidence", "memory.kind": "counting"},
    design=lazy("htmtwin.design.counting:CountingDesign"),
    golden=lazy("htmtwin.golden.recognizer.counting:CountingPipeline"),
    core=lazy("htmtwin.hdl.cores.counting.core:CountingCore"),
    panels=lazy("htmtwin.report.panels.recognizer:counting_panels"),
)

HIERARCHY = Kind(
    marks={"hierarchy": ...},
    design=lazy("htmtwin.design.hierarchy:HierarchyDesign"),
    trainer=lazy("htmtwin.models.hierarchy"),
)

INTEGER_HIERARCHY = Kind(
    marks={"hierarchy": ..., "integer": ...},
    design=lazy("htmtwin.design.hierarchy_integer:IntegerHierarchyDesign"),
    golden=lazy("htmtwin.golden.hierarchy.integer.pipeline:HierarchyPipeline"),
    core=lazy("htmtwin.hdl.cores.hierarchy.core:HierarchyCore"),
    trainer=lazy("htmtwin.models.hierarchy_integer"),
    panels=lazy("htmtwin.report.panels.hierarchy:panels"),
    host_trainer=lazy("htmtwin.golden.hierarchy.integer.training:train_state"),
    random_state=lazy("htmtwin.golden.hierarchy.integer.random_state:random_state"),
)

NORMALISER = Kind(
    marks={"normaliser": ...},
    is_front_end=True,
    design=lazy("htmtwin.design.normaliser:RawDesign"),
    golden=lazy("htmtwin.golden.normaliser:RawPipeline"),
    core=lazy("htmtwin.hdl.cores.normaliser.core:NormalisedCore"),
    trainer=lazy("htmtwin.models.normaliser"),
    panels=lazy("htmtwin.report.panels.normaliser:panels"),
    training_stream=lazy("htmtwin.models.normaliser:training_stream"),
    host_trainer=lazy("htmtwin.models.normaliser:host_trainer"),
    random_state=lazy("htmtwin.models.normaliser:random_state"),
)

SEQUENCE = Kind(
    marks={"encoder": ...},
    design=lazy("htmtwin.design.sequence:SequenceDesign"),
    golden=lazy("htmtwin.golden.sequence.pipeline:SequencePipeline"),
    core=lazy("htmtwin.hdl.cores.sequence.core:SequenceCore"),
    inputs=lazy("htmtwin.models.sequence"),
    trainer=lazy("htmtwin.models.sequence"),
    panels=lazy("htmtwin.report.panels.sequence:panels"),
)
