"""Functional coverage: how often a run has met each situation, counted from the ports in steps that passed."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from htmtwin.sim.result import Bin

MEANINGS = {
    "input_stalls": "clocks on which the design kept an input beat waiting",
    "output_stalls": "clocks on which a result beat had to wait",
    "reply_stalls": "clocks on which a reply had to wait",
    "paused_results": "results of steps in which the streams paused at random",
    "long_stalls": "times that results and replies had to wait for over a thousand clocks",
    "long_pauses": "frames or words whose source paused inside them for thousands of clocks",
    "long_runs": "runs of thousands of frames or words with no reset",
    "frames_without_reset": "frames or words in the long run",
    "whole_frames_without_reset": "those of them that were well formed",
    "full_queues": "times that results were held up until the design took no more input",
    "commands_during_matching": "commands while a frame was being matched",
    "commands_during_training": "commands while a frame was being learned",
    "commands_during_words": "commands while a word was being read",
    "racing_writes": "writes while a frame or word was under way",
    "refused_commands": "commands that the design refused",
    "refused_addresses": "different unmapped addresses that were written to",
    "loaded_states": "patterns written over the state, used and read back",
    "rewritten_arrays": "arrays of parameters that were given other values and then used",
    "clears": "clear commands",
    "resets": "resets while the design was busy",
    "long_resets": "resets of more than one clock",
    "resets_in_mid_frame": "resets while a frame was half sent",
    "resets_in_a_stalled_result": "resets while a result beat was waiting",
    "resets_in_a_stalled_reply": "resets while a reply was waiting",
    "resets_in_a_match": "resets at different clocks of a frame to match",
    "resets_in_training": "resets at different clocks of a training frame",
    "resets_in_a_long_frame": "resets at different clocks of a too-long frame, past its proper end",
    "resets_in_a_short_frame": "resets at different clocks of too-short frames",
    "resets_in_a_word": "resets at different clocks of a word",
    "resets_in_a_read": "resets at different clocks of a read",
    "resets_in_a_write": "resets at different clocks of a write",
    "resets_in_a_clear": "resets at different clocks of a clear",
    "frames_matched": "well-formed frames that were matched",
    "frames_trained": "well-formed training frames",
    "classes_trained": "different classes that were trained",
    "classes_that_won": "different classes that won a match",
    "kinds_of_bad_length": "which of too short and too long, to train and to match, were sent",
    "short_frames": "too-short frames",
    "long_frames": "too-long frames",
    "unknown_labels": "training frames with an unknown label",
    "first_unknown_label": "training frames with the lowest label that is unknown",
    "saturations": "counters that were clamped",
    "states_at_limits": "frames learned with the values that they move set to their limits",
    "score_ties": "matches in which the best score was shared",
    "close_scores": "matches that were won by 2, or by an eighth of the best score, at most",
    "inhibition_ties": "columns that tied in their inhibition block",
    "edge_blocks": "inhibition blocks cut by the image's edge",
    "saturated_high": "counters held at their highest value",
    "saturated_low": "counters held at their lowest value",
}


class Coverage:
    """Bins by name. One that has no goal is only counted."""

    def __init__(self) -> None:
        self.goals: dict[str, int] = {}
        self.hits: Counter[str] = Counter()
        self._seen: dict[str, set[Any]] = defaultdict(set)

    def count(self, hits: Mapping[str, Any]) -> None:
        self.hits.update({name: int(count) for name, count in hits.items()})

    def count_distinct(self, name: str, values: Iterable[Any]) -> None:
        self._seen[name].update(values)
        self.hits[name] = len(self._seen[name])

    def missing(self, names: Iterable[str]) -> int:
        """How many more hits these bins need."""
        return sum(max(0, self.goals[name] - self.hits[name]) for name in names)

    def bins(self) -> list[Bin]:
        names = dict.fromkeys([*self.goals, *self.hits])
        return [Bin(name, self.hits[name], self.goals.get(name, 0), MEANINGS.get(name, name)) for name in names]
