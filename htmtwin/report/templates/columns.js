// A pack is the frames of one run, and a group is the packs that are shown side by side.
// A column is what one model gave for one frame.

const LANE_TITLES = { hardware: "Hardware", analog: "Circuit", mixed: "Mixed signal" };

// A rectangle of a panel's cells.
class Area {
  constructor(panel, top = 0, left = 0, rows = panel.shape[0], columns = panel.shape[1]) {
    Object.assign(this, { stride: panel.shape[1], top, left, rows, columns });
  }

  static around(panel, index, rows, columns) {
    const whole = new Area(panel), size = [Math.min(rows, whole.rows), Math.min(columns, whole.columns)];
    const start = (at, axis) => Math.max(0, Math.min(panel.shape[axis] - size[axis], at - (size[axis] >> 1)));
    return new Area(panel, start(whole.rowOf(index), 0), start(whole.columnOf(index), 1), ...size);
  }

  rowOf(index) { return Math.floor(index / this.stride) - this.top; }
  columnOf(index) { return index % this.stride - this.left; }
  indexAt(row, column) { return (this.top + row) * this.stride + this.left + column; }
  indexes() { return Array.from({ length: this.rows * this.columns }, (_, at) => this.indexAt(Math.floor(at / this.columns), at % this.columns)); }

  holds(index) {
    const row = this.rowOf(index), column = this.columnOf(index);
    return row >= 0 && row < this.rows && column >= 0 && column < this.columns;
  }

  toString() {
    const span = (noun, start, length) => (length > 1 ? `${noun}s ${start} to ${start + length - 1}` : `${noun} ${start}`);
    return `${span("row", this.top, this.rows)}, ${span("column", this.left, this.columns)}`;
  }
}

class Column {
  constructor(pack, frame, isGolden = false) {
    Object.assign(this, { pack, frame, isGolden, tone: pack.passed ? "allowed" : "failed" });
    this.title = isGolden ? "Golden" : pack.window ? "Analog tile" : LANE_TITLES[pack.lane];
  }

  panel(stage) { return this.pack.panels.find(panel => panel.stage === stage); }

  // Whether the check stopped before this model had given the stage.
  isUnreached(stage) { return !this.isGolden && Boolean(this.frame?.unreached.includes(stage === "template" ? "counters" : stage)); }

  // What to draw of a stage, or null if it is not traced. `label` picks a class's template.
  drawing(stage, label) {
    const sides = stage === "template" && this.frame?.templates ? this.frame.templates[label] : this.frame?.stages[stage];
    if (!sides || (!this.isGolden && stage !== "input" && !this.pack.gives.includes(stage))) return null;
    if (this.isUnreached(stage)) return null;
    const panel = this.panel(stage), golden = sides[0], values = this.isGolden ? golden : sides.at(-1), marks = [];
    for (let index = 0; sides.length > 1 && !this.isGolden && index < Math.max(golden?.length ?? 0, values?.length ?? 0); index++) {
      const wanted = golden?.[index], got = values?.[index];
      // An unknown value, such as "x", equals nothing. A reading that was not taken is null on both sides.
      const known = typeof wanted === "number" && typeof got === "number", untaken = panel.tolerance && wanted === null;
      if (panel.tolerance === null) break;
      if (known ? Math.abs(wanted - got) > panel.tolerance : !untaken) marks.push(index);
    }
    return { panel, golden, values, marks, tone: this.tone };
  }

  // Where this column's tile lies in the whole frame's panel.
  placeIn(panel) {
    const own = this.panel(panel.stage);
    if (!this.pack.window || this.isGolden || !own || own.style === "numbers") return null;
    const pixelsInCell = axis => Math.ceil(this.panel("input").shape[axis] / own.shape[axis]);
    return new Area(panel, this.pack.window[0] / pixelsInCell(0), this.pack.window[1] / pixelsInCell(1), ...own.shape);
  }
}

async function unpack(pack, number) {
  // A trace whose frames are out of order has a number more than once.
  const entries = pack.frames.filter(entry => entry[0] === number), entry = entries.find(each => each[1]) ?? entries[0];
  if (!entry) return null;
  const bytes = Uint8Array.from(atob(entry[2]), character => character.charCodeAt(0));
  const inflated = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return { mismatches: entry[1], ...await new Response(inflated).json() };
}

async function columnsOf(group, number) {
  const frames = await Promise.all(group.map(pack => unpack(pack, number)));
  const others = group.map((pack, index) => new Column(pack, frames[index])).filter(column => column.pack.lane);
  return [new Column(group[0], frames[0], true), ...others];
}

const stageName = panel => (panel.title.toLowerCase().startsWith(panel.stage) ? panel.title : `${panel.title} (${panel.stage})`);

// An index by the panel's axes, such as "row 3, column 7".
function placeText(panel, index, classes) {
  if (panel.style === "numbers") return panel.stage === "score" ? `class ${classes[index] ?? index}` : panel.fields[index] ?? "";
  const byAxis = axes => axes.map(([name, size], at) => {
    const step = axes.slice(at + 1).reduce((product, axis) => product * axis[1], 1);
    return `${name} ${at ? Math.floor(index / step) % size : Math.floor(index / step)}`;
  }).join(", ");
  const drawn = byAxis([["row", panel.shape[0]], ["column", panel.shape[1]]]), meant = byAxis(panel.axes);
  return meant && meant !== drawn ? `${drawn} (${meant})` : drawn;
}
