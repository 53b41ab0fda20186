"""What the golden model says a step must give."""

import itertools
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.golden.pipeline import build_pipeline
from htmtwin.hdl.interface import Interface, Operation
from htmtwin.sim.observed import StageRows, Stages
from htmtwin.sim.steps import Commands, FrameBatch, Step


@dataclass(frozen=True)
class Expectation:
    """A step's records, and for each command its reply's value and whether it is refused."""

    stages: Stages
    replies: Ints


class Oracle:
    """Follows the steps that the hardware is given. With `state` it starts from that, and reset keeps what it holds."""

    def __init__(self, interface: Interface, state: Mapping[str, Ints] | None = None) -> None:
        self._interface, self._reset_clears = interface, state is None
        self.pipeline = build_pipeline(interface.design, state)
        self._places = {
            address: (array, index)
            for array in interface.state
            for index, address in enumerate(array.addresses.ravel().tolist())
        }

    def expect(self, step: Step) -> Expectation:
        if step.reset_cycles and self._reset_clears:
            self.pipeline.clear()
        stages = self._frames(step.frames) if step.frames and not step.cut_after else {}
        replies = self._commands(step.commands) if step.commands and not step.cut_after else []
        return Expectation(stages, np.array(replies, dtype=np.int64).reshape(-1, 2))

    def _frames(self, batch: FrameBatch) -> Stages:
        malformed = batch.malformed(self._interface)
        parts: dict[str, list[tuple[Ints, Ints]]] = defaultdict(list)
        for (dropped, train), run in itertools.groupby(range(len(batch)), lambda i: (malformed[i], batch.train[i])):
            frames = np.array(list(run))
            images, labels = batch.images[frames[0] : frames[-1] + 1], batch.labels[frames]
            if dropped:
                results: dict[str, Ints] = {"saturations": np.zeros((len(frames), 1), dtype=np.int64)}
            elif train:
                results = self.pipeline.train(images, labels)
            else:
                results = self.pipeline.match(images)
                results |= {"trace_score": results["score"], "trace_winner": results["winner"]}
            checked = ("saturations", "trace_score", "trace_winner", *self._interface.design.frame_stages(bool(train)))
            for stage in results.keys() & set(checked):
                parts[stage].append((frames, results[stage]))
        stages = {"flags": StageRows(np.arange(len(batch)), batch.flags(self._interface)[:, None])}
        for stage, runs in parts.items():
            stages[stage] = StageRows(*(runs[0] if len(runs) == 1 else map(np.concatenate, zip(*runs, strict=True))))
        return stages

    def _commands(self, commands: Commands) -> list[tuple[int, bool]]:
        replies = []
        for operation, address, value in zip(*(part.tolist() for part in vars(commands).values()), strict=True):
            array, index = self._places.get(address, (None, 0))
            reply = (0, False)
            if operation == Operation.CLEAR:
                self.pipeline.clear()
            elif array is None or operation == Operation.RESERVED:
                reply = (0, True)
            elif operation == Operation.READ:
                reply = (int(self.pipeline.state[array.name].flat[index]), False)
            else:
                self.pipeline.state[array.name].flat[index] = (value - array.lowest) % (1 << array.bits) + array.lowest
            replies.append(reply)
        return replies
