"use strict";
// Drawing one stage of one frame. Text from a run only ever goes into the page as text nodes.

const MARK_COLOURS = { failed: "#e2233c", allowed: "#f59a00" };
const MOST_RINGS = 60;
const TALLEST = 170, WIDEST_TILE = 240;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

// The indexes at which two records differ. An unknown value, such as "x", equals nothing.
function differences(golden, other, tolerance) {
  const found = [];
  for (let index = 0; index < Math.max(golden?.length ?? 0, other?.length ?? 0); index++) {
    const a = golden?.[index], b = other?.[index];
    if (typeof a !== "number" || typeof b !== "number" || Math.abs(a - b) > tolerance) found.push(index);
  }
  return found;
}

function blend(from, to, share) {
  return from.map((channel, index) => channel + (to[index] - channel) * Math.min(1, Math.max(0, share)));
}

function colour(style, value, high) {
  const paper = [255, 255, 255];
  if (typeof value !== "number") return [170, 170, 170];
  if (style === "ink") return blend(paper, [20, 26, 38], value / high);
  if (style === "heat") return blend([245, 249, 255], [8, 78, 160], value / high);
  if (style === "bits") return value === 1 ? [52, 68, 96] : value === 0 ? [238, 242, 247] : [170, 170, 170];
  if (style === "signed") return blend(paper, value < 0 ? [122, 104, 190] : [0, 128, 118], Math.abs(value) / high);
  return value ? [0, 2.1, 4.2].map(phase => 135 + 75 * Math.cos(value * 2.4 + phase)) : paper;
}

// A white edge keeps a line visible on any cells.
function haloed(pen, stroke) {
  pen.save();
  Object.assign(pen, { strokeStyle: "#fff", lineWidth: pen.lineWidth + 2 });
  stroke();
  pen.restore();
  stroke();
}

// `crop` and `outline` are [top, left, rows, columns], in the panel's cells.
function picture({ panel, values, golden, marks, tone, crop, outline, room, onPoint }) {
  const stride = panel.shape[1], [top, left, rows, columns] = crop ?? [0, 0, ...panel.shape];
  const indexAt = (row, column) => (top + row) * stride + left + column;
  const high = panel.high ?? (golden ?? values).reduce((most, value) => Math.max(most, Math.abs(value) || 0), 1e-9);
  const cells = new ImageData(columns, rows);
  for (let cell = 0; cell < rows * columns; cell++) {
    cells.data.set([...colour(panel.style, values[indexAt(Math.floor(cell / columns), cell % columns)], high), 255], 4 * cell);
  }
  const small = Object.assign(document.createElement("canvas"), { width: columns, height: rows });
  small.getContext("2d").putImageData(cells, 0, 0);

  const side = Math.min(room / columns, (columns > 64 ? 1.5 * TALLEST : TALLEST) / rows,
    columns > 8 ? Infinity : WIDEST_TILE / Math.max(columns, 4));
  const density = Math.max(2, devicePixelRatio), canvas = document.createElement("canvas");
  canvas.width = Math.ceil(columns * side * density);
  canvas.height = Math.ceil(rows * side * density);
  canvas.style.width = `${columns * side}px`;
  const pen = canvas.getContext("2d");
  pen.scale(density, density);
  pen.imageSmoothingEnabled = side * density < 1;
  pen.drawImage(small, 0, 0, columns * side, rows * side);

  pen.fillStyle = pen.strokeStyle = MARK_COLOURS[tone];
  pen.lineWidth = side < 12 ? 2 : 3;
  for (const index of marks) {
    const x = (index % stride - left) * side, y = (Math.floor(index / stride) - top) * side;
    if (side >= 12) pen.strokeRect(x + 1.5, y + 1.5, side - 3, side - 3);
    else pen.fillRect(x, y, Math.max(side, 1), Math.max(side, 1));
    if (side < 12 && marks.length <= MOST_RINGS) {
      pen.beginPath();
      pen.arc(x + side / 2, y + side / 2, side / 2 + 6, 0, 2 * Math.PI);
      haloed(pen, () => pen.stroke());
    }
  }
  if (outline) {
    Object.assign(pen, { strokeStyle: "#c026d3", lineWidth: 2 });
    haloed(pen, () => pen.strokeRect(outline[1] * side - 1, outline[0] * side - 1, outline[3] * side + 2, outline[2] * side + 2));
  }
  if (side >= 28) {
    Object.assign(pen, { font: "12px sans-serif", textAlign: "center", textBaseline: "middle" });
    for (let cell = 0; cell < rows * columns; cell++) {
      const row = Math.floor(cell / columns), column = cell % columns, value = values[indexAt(row, column)];
      const shown = typeof value === "number" && !Number.isInteger(value) ? value.toFixed(3) : String(value ?? "");
      pen.fillStyle = cells.data[4 * cell + 1] < 145 ? "#fff" : "#1b2433";
      pen.fillText(shown, (column + 0.5) * side, (row + 0.5) * side, side - 6);
    }
  }
  canvas.onpointermove = event => {
    const scale = canvas.clientWidth / columns, within = (at, count) => Math.max(0, Math.min(count - 1, Math.floor(at / scale)));
    onPoint(indexAt(within(event.offsetY, rows), within(event.offsetX, columns)));
  };
  return canvas;
}

function chips({ panel, values, marks, classes }) {
  const name = label => classes[label] ?? String(label);
  return element("div", "chips", ...values.map((value, index) => {
    const whose = panel.stage === "score" && values.length > 1 ? element("bdi", "", name(index)) : "";
    const shown = element("b", "", panel.stage === "winner" ? name(value) : String(value));
    return element("span", marks.includes(index) ? "marked" : "", whose, shown);
  }));
}
