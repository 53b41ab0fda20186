"""What is counted for each class as a whole: its frames and its hits."""

from amaranth.hdl import Array, Module, Mux
from amaranth.lib.fifo import SyncFIFO

from htmtwin.design.counting import DRAW_BITS, DRAW_FACTOR, DRAW_SHIFT
from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.memories import StateRegister
from htmtwin.hdl.blocks.pipeline import named, register, tree, tree_depth
from htmtwin.hdl.cores.counting.geometry import CountingGeometry


def count_lessons(
    m: Module, geometry: CountingGeometry, lessons: StateRegister, began: Bits, label: Bits, ended: Bits
) -> Bits:
    """Count each training frame that `began`, unless its class is full. Gives the lesson of the oldest not `ended`.

    A lesson is ready 10 clocks after its frame began, which is before the pooler gives anything.
    """
    capacity = geometry.design.memory.capacity
    m.d.comb += lessons.load.eq(register(m, "lesson_began", began, reset=True))
    for at, count in enumerate(lessons.value):
        m.d.comb += lessons.next[at].eq(count + register(m, f"lesson_of{at}", (label == at) & (count < capacity)))

    count = register(m, "lessons_before", Array(lessons.value)[label[: geometry.class_bits]])
    product = _times_factor(m, "product", count)
    phase = _times_factor(m, "phase", named(m, "folded", product ^ product.shift_right(DRAW_SHIFT)))
    clocks = 2 * tree_depth(DRAW_FACTOR.bit_count())
    m.submodules.lesson_queue = queue = SyncFIFO(width=geometry.lesson.size, depth=geometry.places)
    lesson = geometry.lesson(queue.w_data)
    m.d.comb += [
        queue.w_en.eq(register(m, "lesson_ready", lessons.load, clocks, reset=True)),
        lesson.label.eq(register(m, "lesson_label", label, 1 + clocks)),
        lesson.full.eq(register(m, "lesson_full", count >= capacity, clocks)),
        lesson.phase.eq(phase),
        queue.r_en.eq(ended),
    ]
    return geometry.lesson(queue.r_data)


def _times_factor(m: Module, name: str, value: Bits) -> Bits:
    terms = [value.shift_left(bit)[:DRAW_BITS] for bit in range(DRAW_BITS) if DRAW_FACTOR >> bit & 1]
    return tree(m, name, terms, lambda left, right: (left + right)[:DRAW_BITS])


def count_hits(m: Module, totals: StateRegister, hits: Bits, lesson: Bits) -> None:
    """Add the bits of `hits` that are set to the total of the lesson's class, unless it is full. No total wraps."""
    count, clocks = tree(m, "hits", list(hits)), tree_depth(len(hits))
    label = register(m, "hits_label", lesson.label, clocks)
    m.d.comb += totals.load.eq(register(m, "hits_counted", hits.any() & ~lesson.full, clocks + 1, reset=True))
    for at, total in enumerate(totals.value):
        raised = named(m, f"raised{at}", total + register(m, f"hits_of{at}", Mux(label == at, count, 0)))
        m.d.comb += totals.next[at].eq(raised | raised[-1].replicate(len(total)))
