"""The stages of a design that learns sequences, joined as a `Pipeline`."""

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.bits import to_bits
from htmtwin.data.steps import unpack_steps
from htmtwin.design.sequence import SequenceDesign
from htmtwin.golden.checks import check_frames
from htmtwin.golden.sequence import alarm, encoder, memory, pooler
from htmtwin.golden.state import ZeroedState


class SequencePipeline(ZeroedState):
    """Bit for bit what the hardware does. `train` takes steps with learning on, and `match` with it off."""

    def __init__(self, design: SequenceDesign) -> None:
        super().__init__(design.state_layout)
        self.design, self._rule = design, memory.rule_of(design)
        # Narrow types keep the synapses in the processor's cache, and the pool lies as the overlaps read it.
        for name in ("sources", "permanences"):
            self.state[name] = self.state[name].astype(np.int32)
        if design.pooler:
            self._runs = pooler.pool_runs(design)
            self.state["pool"] = np.zeros_like(self._runs).T

    def train(self, images: Ints, labels: Ints | None = None) -> dict[str, Ints]:
        return self._steps(images, learn=True) | {"saturations": np.zeros((len(images), 1), dtype=np.int64)}

    def match(self, images: Ints) -> dict[str, Ints]:
        """Nothing is learned, but the memory follows the sequence and the alarm its anomaly."""
        return self._steps(images, learn=False)

    def _steps(self, images: Ints, *, learn: bool) -> dict[str, Ints]:
        design, stages = self.design, dict[str, Ints]()
        check_frames(design, images)
        values, times, ends = unpack_steps(images)
        buckets = encoder.buckets(design.encoder, values)
        columns = encoder.encode(design.encoder, buckets, times)
        if design.pooler:
            stages["encoding"] = encoder.dense(design.encoder, columns)
            columns = pooler.pool(design, self._runs, self.state, columns, learn)
        steps = memory.remember(self._rule, self.state, columns, buckets, ends, design.encoder.symbols, learn)
        stages |= steps._asdict() | {"columns": columns, "active": to_bits(steps.active, design.memory.cells)}
        stages["alarm"] = alarm.sound(design, self.state, steps.anomaly[:, 0], values, learn)[:, None]
        return stages
