"""Walking a level's nodes and fetching each one's children."""

from amaranth.hdl import Cat, Module, Mux, Shape, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from htmtwin.design.hierarchy_integer import Layer
from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.pipeline import Position, Stages, held, named
from htmtwin.hdl.cores.hierarchy.pieces import place_layout

CHILD_STAGES = Stages(request=1, read=1, fetch=1, arrive=1)


def children_port(layer: Layer) -> wiring.Signature:
    """As the scanner sees it: `value` is a pixel or a strength, at the `arrive` stage of its request.

    `rows` counts the rows of children that are complete.
    """
    return wiring.Signature(
        {
            "en": Out(1),
            "place": Out(place_layout(layer.inputs)),
            "value": In(layer.child_bits),
            "rows": In(layer.inputs[0].bit_length()),
        }
    )


def window_layout(layer: Layer) -> data.StructLayout:
    """A node's children row by row, 0 beyond the edge; and the place of the first, which wraps round if negative."""
    children = data.ArrayLayout(layer.child_bits, layer.children)
    return data.StructLayout({"children": children, "corner": place_layout(layer.inputs)})


class Scanner(wiring.Component):
    """After `start`, offers every node in raster order, and says whether it is `blank`.

    Children that the node to the left had are kept, so a node takes 6 clocks and one for each new child. The
    children stay on the port for 5 clocks after the node is taken, and its corner until the next is taken. One port is
    enough for the children, since the next node is fetched while this one is matched, which takes longer.
    """

    def __init__(self, layer: Layer) -> None:
        self._layer = layer
        super().__init__(
            {
                "start": In(1),
                "children": Out(children_port(layer)),
                "nodes": Out(stream.Signature(window_layout(layer))),
                "blank": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        layer, level, children = self._layer, self._layer.level, self.children
        (top, left), (height, width) = layer.margins, layer.inputs
        kept = level.field - level.step // level.spacing if level.step % level.spacing == 0 else 0
        y_shape, x_shape = (
            Shape.cast(range(-max(margin, 1), (count - 1) * level.step + level.extent - margin))
            for margin, count in zip(layer.margins, layer.nodes, strict=True)
        )
        node_y, node_x = Signal(y_shape, init=-top), Signal(x_shape, init=-left)
        y, x = held("y", y_shape), held("x", x_shape)
        across = held("across", range(max(level.field, 2)))
        fetching, taken = Signal(), named(m, "taken", self.nodes.valid & self.nodes.ready)
        down = Position(m, "down", level.field, fetching)
        column = Position(m, "column", layer.nodes[1], taken)
        row = Position(m, "row", layer.nodes[0], taken & column.last)
        last_child = named(m, "last_child", fetching & down.last & (across == level.field - 1))
        fetched = CHILD_STAGES.delay(m, "last_child", last_child, "request", "arrive", reset=True)

        with m.FSM():
            with m.State("idle"), m.If(self.start):
                m.next = "wait"
            with m.State("wait"):
                skipped = Mux(column.value == 0, 0, kept * level.spacing)
                m.d.sync += [y.eq(node_y), x.eq(node_x + skipped), across.eq(Mux(column.value == 0, 0, kept))]
                with m.If((children.rows == height) | (children.rows >= node_y + level.extent)):
                    m.next = "fetch"
            with m.State("fetch"):
                m.d.comb += fetching.eq(1)
                m.d.sync += y.eq(y + level.spacing)
                with m.If(down.last):
                    m.d.sync += [y.eq(node_y), x.eq(x + level.spacing), across.eq(across + 1)]
                with m.If(last_child):
                    m.next = "settle"
            with m.State("settle"), m.If(fetched):
                m.next = "offer"
            with m.State("offer"):
                m.d.comb += self.nodes.valid.eq(1)
                with m.If(self.nodes.ready & column.last & row.last):
                    m.next = "idle"
                with m.Elif(self.nodes.ready):
                    m.next = "wait"

        corner = held("corner", place_layout(layer.inputs))
        with m.If(taken):
            m.d.sync += [corner.row.eq(node_y), corner.column.eq(node_x), node_x.eq(node_x + level.step)]
            with m.If(column.last):
                m.d.sync += [node_x.eq(-left), node_y.eq(Mux(row.last, -top, node_y + level.step))]

        inside = named(m, "inside", ~y[-1] & ~x[-1] & (y < height) & (x < width))
        m.d.comb += [children.en.eq(fetching & inside), children.place.row.eq(y), children.place.column.eq(x)]
        m.d.comb += self.nodes.payload.corner.eq(corner)
        self._shift_in(m, fetching, inside)
        return m

    def _shift_in(self, m: Module, fetching: Bits, inside: Bits) -> None:
        """Children arrive column by column."""
        layer, field = self._layer, self._layer.level.field
        arriving = CHILD_STAGES.delay(m, "fetching", fetching, "request", "arrive")
        value = named(
            m, "value", Mux(CHILD_STAGES.delay(m, "inside", inside, "request", "arrive"), self.children.value, 0)
        )
        window = [held(f"window{at}", layer.child_bits) for at in range(layer.children)]
        inked = held("inked", layer.children)
        with m.If(arriving):
            m.d.sync += [child.eq(later) for child, later in zip(window, [*window[1:], value], strict=True)]
            m.d.sync += inked.eq(Cat(inked[1:], value >= layer.threshold))
        by_rows = [window[across * field + down] for down in range(field) for across in range(field)]
        m.d.comb += [self.nodes.payload.children.eq(Cat(by_rows)), self.blank.eq(~inked.any())]
