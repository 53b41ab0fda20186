// Laying out one frame: its first difference, magnified, and then every stage in every model.

const MAGNIFIED = { rows: 5, columns: 5, cell: 30 };

// The first difference of the run that failed or, failing that, of any run.
function firstDifference(columns) {
  const differing = columns.filter(column => !column.isGolden && column.frame?.first);
  const column = differing.find(each => !each.pack.passed) ?? differing[0];
  return column && { column, ...column.frame.first, index: column.frame.first.index ?? undefined };
}

function drawFirstDifference(box, view) {
  const { first, classes } = view;
  box.hidden = !first;
  if (!first) return;
  const { column, stage, index } = first, drawing = column.drawing(stage, column.frame.label);
  const hasCell = drawing?.golden && drawing.values && index < drawing.panel.shape[0] * drawing.panel.shape[1];
  const where = [drawing ? stageName(drawing.panel) : stage ?? "the handshake", hasCell && placeText(drawing.panel, index, classes)].filter(Boolean).join(", ");
  const text = values => valueText(drawing.panel, index, values[index], classes);
  const found = hasCell ? `Golden gives ${text(drawing.golden)}, and ${column.title.toLowerCase()} gives ${text(drawing.values)}` : `The check found: ${first.reason}`;
  const words = element("div", "", element("b", "", `First difference: ${where}${column.pack.window ? " of the tile" : ""}`), element("p", "", `${found}.`));
  box.className = column.tone;
  box.replaceChildren(words);
  if (!hasCell || drawing.panel.style === "numbers") return;
  const area = Area.around(drawing.panel, index, MAGNIFIED.rows, MAGNIFIED.columns), cell = { width: MAGNIFIED.cell, height: MAGNIFIED.cell };
  const marks = drawing.marks.filter(each => area.holds(each));
  const sides = { Golden: { values: drawing.golden, marks: [] }, [column.title]: { marks } };
  words.append(element("small", "", `Magnified: ${area}. The first difference is boxed in blue.`));
  box.append(element("div", "magnified", ...Object.entries(sides).map(([title, side]) => element("figure", "",
    probed(picture({ ...drawing, ...side, first: index }, area, cell), column, stage, view), element("figcaption", "", title)))));
}

function laneHeading({ pack, frame, isGolden, title, tone }) {
  if (isGolden) return element("div", "lane", element("b", "", title), element("small", "", "NumPy"));
  const [status, word] = !frame ? ["done", "not in this page"]
    : frame.mismatches ? [tone, pack.passed ? "differs, within its tolerance" : "differs"]
    : frame.unreached.length ? ["done", "not finished"] : ["passed", "agrees"];
  const where = pack.window ? element("div", "tile", `row ${pack.window[0]}, column ${pack.window[1]}`) : "";
  return element("div", "lane", element("b", "", title), element("span", `badge ${status}`, word),
    element("small", "", element("bdi", "", pack.run), where));
}

function drawStage(cell, column, stage, view) {
  const { first, classes, tile, zoomed } = view, whole = column.drawing(stage, view.label);
  if (!whole) return cell.append(element("small", "", column.isUnreached(stage) ? "the check stopped before this" : column.frame ? "not traced" : ""));
  if (!whole.values) return cell.append(element("small", `marked ${column.tone}`, "the record is missing"));
  const { panel } = whole, isNumbers = panel.style === "numbers", place = column === tile ? null : tile?.placeIn(panel);
  const area = zoomed && place ? place : new Area(panel);
  const marks = zoomed && place ? whole.marks.filter(index => area.holds(index)) : whole.marks;
  const isFirst = first?.stage === stage && (column === first.column || (column.isGolden && first.column !== tile));
  const drawing = { ...whole, marks, first: isFirst ? first.index : undefined, outline: zoomed ? null : place };
  const isImage = panel.axes.map(axis => axis[0]).join() === "row,column";
  const drawn = isNumbers ? chips(drawing, classes) : picture(drawing, area, cellSize(area, cell.clientWidth, isImage));
  const outside = whole.marks.length - marks.length;
  const notes = [
    marks.length && element("small", "marked", count(marks.length, "difference")),
    outside && element("small", `marked ${column.tone}`, `${count(outside, "difference")} outside the tile`),
    panel.tolerance && !column.isGolden && element("small", "", `ideal ± ${Number(panel.tolerance.toPrecision(2))} ${panel.unit}`),
    isNumbers && tile && element("small", "", column === tile ? "of the tile alone" : "of the whole frame"),
  ];
  if (marks.length) cell.classList.add("marked", column.tone);
  cell.append(probed(drawn, column, stage, view), ...notes.filter(Boolean));
}

function drawStages(grid, view) {
  const { columns, tile, zoomed } = view, [height, width] = columns[0].panel("input")?.shape ?? [1, 1];
  const shares = columns.map(column => (column === tile && !zoomed && width > 3 * height ? 0.42 : 1));
  grid.style.setProperty("--lanes", shares.map(share => `minmax(0, ${share}fr)`).join(" "));
  // The pack with the most panels has those of the others too.
  const { panels } = columns.map(column => column.pack).reduce((most, pack) => (pack.panels.length > most.panels.length ? pack : most));
  const pending = [], rows = panels.filter(panel => columns.some(column => column.drawing(panel.stage, view.label))).map(panel => {
    const { title, stage, note } = columns[0].panel(panel.stage) ?? panel;
    const cells = columns.map(column => {
      const cell = element("div", "cell", element("small", "whose", column.title));
      pending.push([cell, column, stage]);
      return cell;
    });
    const heading = element("div", "heading", element("b", "", stageName({ title, stage })), element("small", "", note));
    const row = element("div", `stage${view.first?.stage === stage ? " first" : ""}`, heading, ...cells);
    row.dataset.stage = stage;
    return row;
  });
  grid.replaceChildren(element("div", "stage lanes", element("div", "heading"), ...columns.map(laneHeading)), ...rows);
  // Only now do the cells have a width.
  for (const [cell, column, stage] of pending) drawStage(cell, column, stage, view);
}
