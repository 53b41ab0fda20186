// One cell's value in every model, shown at the pointer.

const probe = document.getElementById("probe");
const PROBE_OFFSET = 14;

// Make a drawn stage answer the pointer. `view` gives the columns, the classes' names and the chosen template.
function probed(drawn, source, stage, view) {
  drawn.onpointermove = drawn.onpointerdown = event => {
    const index = drawn.indexAt(event);
    probe.hidden = index < 0;
    if (probe.hidden) return;
    event.stopPropagation();
    probe.replaceChildren(...probeLines(source, stage, index, view));
    const fitted = (at, size, room) => Math.max(4, at + PROBE_OFFSET + size < room ? at + PROBE_OFFSET : at - PROBE_OFFSET - size);
    const { clientWidth, clientHeight } = document.documentElement;
    probe.style.left = `${fitted(event.clientX, probe.offsetWidth, clientWidth)}px`;
    probe.style.top = `${fitted(event.clientY, probe.offsetHeight, clientHeight)}px`;
  };
  // A finger leaves as it lifts, so after a tap the probe stays until the next one.
  drawn.onpointerleave = event => { probe.hidden ||= event.pointerType === "mouse"; };
  return drawn;
}

function probeLines(source, stage, index, { columns, classes, label }) {
  const whole = columns[0].panel(stage) ?? source.panel(stage), tileOf = column => column.pack !== columns[0].pack && column.placeIn(whole);
  const own = new Area(source.panel(stage)), place = tileOf(source) ? tileOf(source).indexAt(own.rowOf(index), own.columnOf(index)) : index;
  const lines = columns.flatMap(column => {
    const drawing = column.drawing(stage, label), tile = tileOf(column);
    if (!drawing) return [];
    if (tile && !tile.holds(place)) return [element("div", "", element("span", "", column.title), "outside the tile")];
    const at = tile ? tile.rowOf(place) * tile.columns + tile.columnOf(place) : place;
    const text = values => valueText(drawing.panel, at, values?.[at], classes);
    const ideal = drawing.panel.tolerance && !column.isGolden ? `, ideal ${text(drawing.golden)}` : "";
    const alone = drawing.panel.style === "numbers" && column.pack.window && columns.some(other => !other.pack.window);
    const tone = drawing.marks.includes(at) ? `marked ${column.tone}` : "";
    return [element("div", tone, element("span", "", column.title), element("bdi", "", text(drawing.values) + ideal + (alone ? ", of the tile alone" : "")))];
  });
  return [element("b", "", [stageName(whole), placeText(whole, place, classes)].filter(Boolean).join(", ")), ...lines];
}

for (const type of ["pointerdown", "scroll"]) addEventListener(type, () => { probe.hidden = true; });
