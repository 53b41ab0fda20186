// The frame viewer's controls. The address ends in #run=NAME&frame=NUMBER, so that a frame can be linked to.

const { packs, groups } = JSON.parse(document.getElementById("viewer-data").textContent);
const ui = Object.fromEntries([...document.querySelectorAll("#frames [id]")].map(each => [each.id, each]));
const NO_FRAME = -1;
const state = { group: [], numbers: [], differing: [], number: 0, columns: [] };

function captionOf({ columns, classes, tile, zoomed }) {
  const { number, group } = state, frame = columns.find(column => column.frame)?.frame;
  if (number === NO_FRAME) return ["The failure is in none of these frames. Step to the right to see them."];
  if (!frame) {
    const traced = group.some(pack => pack.spans.some(([from, to]) => from <= number && number <= to));
    return [traced ? `Frame ${number} is not in this page. Add it with: htmtwin report --frames ${number}` : `The traces have no frame ${number}.`];
  }
  const label = frame.label === null ? [] : [" of class ", element("bdi", "", classes[frame.label] ?? String(frame.label))];
  const part = zoomed ? ` Only the tile is shown: ${tile.placeIn(columns[0].panel("input"))} of the input.` : "";
  const missing = columns[0].panel("input") && !frame.stages.input ? " The run did not keep its input." : "";
  return [element("b", "", `Frame ${number}`), `, a ${frame.trains ? "training" : "test"} frame`, ...label, `.${part}${missing}`];
}

function draw() {
  const { columns, group } = state, tile = columns.find(column => column.pack.window && column.pack !== group[0]);
  const view = { columns, tile, classes: group[0].classes, label: ui.template.value, zoomed: Boolean(tile) && ui.zoom.checked, first: firstDifference(columns) };
  ui.zooming.hidden = !tile;
  probe.hidden = true;
  ui.caption.replaceChildren(...captionOf(view));
  drawFirstDifference(ui.first, view);
  ui.stages.hidden = !columns.some(column => column.frame);
  drawStages(ui.stages, view);
  ui.stages.dataset.frame = state.number;
}

async function show(number, { linked = true } = {}) {
  const { group, numbers } = state;
  if (!Number.isInteger(number)) return;
  state.number = number;
  const columns = await columnsOf(group, number);
  if (number !== state.number || group !== state.group) return;
  state.columns = columns;
  ui.number.value = number === NO_FRAME ? "" : number;
  ui.slider.value = numbers.findLastIndex(each => each <= number);
  ui.previous.disabled = number <= numbers[0];
  ui.next.disabled = number >= numbers.at(-1);
  ui.link.href = `#${new URLSearchParams({ run: group[0].run, frame: number })}`;
  if (linked) history.replaceState(null, "", ui.link.href);
  const frame = columns.find(column => column.frame?.templates)?.frame, labels = Object.keys(frame?.templates ?? {});
  ui.template.replaceChildren(...labels.map(label => new Option(group[0].classes[label] ?? label, label, false, Number(label) === frame.label)));
  ui.templating.hidden = labels.length < 2;
  draw();
}

// Turn to a group, and give the frame that it opens on.
function choose(index) {
  const group = groups[index].map(position => packs[position]), lead = group[0];
  const sorted = chosen => [...new Set(chosen.map(entry => entry[0]))].sort((a, b) => a - b);
  const differingIn = chosen => sorted(chosen.flatMap(pack => pack.frames).filter(entry => entry[1]));
  Object.assign(state, { group, numbers: sorted(group.flatMap(pack => pack.frames)), differing: differingIn(group) });
  const lost = group.reduce((sum, pack) => sum + pack.differing - pack.frames.filter(entry => entry[1]).length, 0);
  ui.group.value = index;
  ui.slider.max = state.numbers.length - 1;
  ui.difference.disabled = !state.differing.length;
  ui.kept.textContent = `This page holds ${lead.frames.length.toLocaleString("en")} of ${count(lead.traced, "traced frame")}, and `
    + `${count(state.differing.length + lost, "frame differs", "frames differ")}${lost ? `, of which the last ${lost} did not fit` : ""}.`;
  for (const note of ui.notes.children) note.hidden = !groups[index].includes(Number(note.dataset.pack));
  // A frame that agrees must not be the first thing seen of a run that failed.
  const failed = group.filter(pack => !pack.passed);
  const shared = state.numbers.findLast(number => group.every(pack => pack.frames.some(entry => entry[0] === number)));
  return failed.length ? failed[0].failed ?? differingIn(failed)[0] ?? NO_FRAME : shared ?? state.numbers.at(-1);
}

async function followLink() {
  const asked = new URLSearchParams(location.hash.slice(1));
  if (!asked.has("frame")) return false;
  choose(Math.max(0, groups.findIndex(group => group.some(position => packs[position].run === asked.get("run")))));
  await show(Number(asked.get("frame")));
  ui.caption.closest("section").scrollIntoView();
  return true;
}

// Only a link scrolls the page, so that the verdict is the first thing seen.
async function open() {
  if (!await followLink()) await show(choose(0), { linked: false });
}

const stepBack = () => show(state.numbers.findLast(number => number < state.number));
const stepOn = () => show(state.numbers.find(number => number > state.number));
ui.group.append(...groups.map((each, index) => new Option(each.map(position => packs[position].run).join(" + "), index)));
ui.group.onchange = () => show(choose(Number(ui.group.value)));
ui.number.onchange = () => show(ui.number.valueAsNumber);
ui.slider.oninput = () => show(state.numbers[ui.slider.value]);
ui.previous.onclick = stepBack;
ui.next.onclick = stepOn;
ui.difference.onclick = () => show(state.differing.find(number => number > state.number) ?? state.differing[0]);
ui.zoom.onchange = ui.template.onchange = window.onresize = () => { if (state.columns.length) draw(); };
window.onhashchange = followLink;
document.onkeydown = event => {
  const taken = event.altKey || event.ctrlKey || event.metaKey || event.target.matches("select, input:not([type=checkbox])");
  if (!taken) ({ ArrowLeft: stepBack, ArrowRight: stepOn })[event.key]?.();
};
open();
