// The frame viewer. A scene is one or more reels of the same frames; the first one gives the golden column.

const { reels, scenes } = JSON.parse(document.getElementById("viewer-data").textContent);
const ui = Object.fromEntries([...document.querySelectorAll("#frames [id]")].map(each => [each.id, each]));
const LANE_TITLES = { hardware: "Hardware", analog: "Analog tile", mixed: "Mixed signal" };
const LABEL_WIDTH = 110, GAP = 18;
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
let scene, numbers, differing, latest;

async function unpack(reel, number) {
  // A trace whose frames are out of order has a number more than once.
  const entries = reel.frames.filter(entry => entry[0] === number), entry = entries.find(each => each[1]) ?? entries[0];
  if (!entry) return null;
  const bytes = Uint8Array.from(atob(entry[2]), character => character.charCodeAt(0));
  const inflated = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return { mismatches: entry[1], ...await new Response(inflated).json() };
}

const panelOf = (reel, stage) => reel.panels.find(panel => panel.stage === stage);
const toneOf = reel => (reel.passed ? "allowed" : "failed");
const tileReel = () => scene.slice(1).find(reel => reel.lane === "analog");

// Where the analog tile lies in a panel of the whole frame.
function tileIn(reel, stage) {
  const tile = tileReel();
  if (!tile || reel === tile) return null;
  const perCell = axis => (stage === "input" ? 1 : Math.ceil(panelOf(tile, "input").shape[axis] / panelOf(tile, stage).shape[axis]));
  return [tile.window[0] / perCell(0), tile.window[1] / perCell(1), ...panelOf(tile, stage).shape];
}

function stageCell({ reel, frame, isGolden, room }, stage) {
  const sides = frame?.stages[stage], panel = panelOf(reel, stage);
  if (!sides) return element("small", "", frame ? "not traced" : "");
  const golden = sides[0], values = isGolden ? golden : sides.at(-1), tone = toneOf(reel);
  if (!values) return element("small", `marked ${tone}`, "the record is missing");
  const marks = isGolden ? [] : differences(golden, values, panel.tolerance);
  const reading = index => `${isGolden ? "" : `${values[index] ?? "nothing"}, `}golden ${golden?.[index] ?? "nothing"}`;
  const tile = panel.style === "numbers" ? null : tileIn(reel, stage);
  const drawn = panel.style === "numbers" ? chips({ panel, values, marks, classes: scene[0].classes }) : picture({
    panel, values, golden, marks, tone, room, [ui.zoom.checked ? "crop" : "outline"]: tile,
    onPoint: index => { ui.reading.textContent = `${panel.title}, index ${index}: ${reading(index)}`; },
  });
  const cell = element("div", marks.length ? `marked ${tone}` : "", drawn);
  if (marks.length) cell.append(element("small", "marked", `${count(marks.length, "difference")}; index ${marks[0]} is ${reading(marks[0])}`));
  else if (panel.tolerance && !isGolden) cell.append(element("small", "", `volts; ideal ± ${(1000 * panel.tolerance).toFixed(1)} mV`));
  else if (reel === tileReel() && stage === "score") cell.append(element("small", "", "of the tile alone"));
  return cell;
}

function laneHeading({ reel, frame, isGolden }) {
  if (isGolden) return element("div", "lane", element("b", "", "Golden"), element("small", "", "NumPy"));
  const [tone, word] = !frame ? ["done", "not in this page"]
    : !frame.mismatches ? ["passed", "agrees"] : [toneOf(reel), reel.passed ? "differs in the dead band" : "differs"];
  const where = reel.lane === "analog" ? element("div", "tile", `row ${reel.window[0]}, column ${reel.window[1]}`) : "";
  return element("div", "lane", element("b", "", LANE_TITLES[reel.lane]), element("span", `badge ${tone}`, word),
    element("small", "", element("bdi", "", reel.run), where));
}

async function show(number) {
  const request = latest = {}, frames = await Promise.all(scene.map(reel => unpack(reel, number)));
  if (request !== latest) return;
  ui.number.value = number;
  ui.slider.value = numbers.findLastIndex(each => each <= number);
  ui.previous.disabled = number <= numbers[0];
  ui.next.disabled = number >= numbers.at(-1);
  ui.reading.textContent = "";
  const any = frames.find(Boolean);
  if (!any) {
    ui.caption.textContent = `Frame ${number} is not in this page. If the traces have it, add it with: htmtwin report --frames ${number}`;
    return ui.stages.replaceChildren();
  }
  const label = any.label === null ? [] : [" of class ", element("bdi", "", scene[0].classes[any.label] ?? String(any.label))];
  const first = frames.find(frame => frame?.first)?.first;
  ui.caption.replaceChildren(element("b", "", `Frame ${number}`), `, a ${any.trains ? "training" : "test"} frame`, ...label,
    first ? `. First difference: ${first}.` : ".", any.stages.input ? "" : " The run did not keep its input.");

  const lanes = scene.map((reel, index) => ({ reel, frame: frames[index] }));
  const columns = [{ ...lanes[0], isGolden: true }, ...lanes.filter(lane => lane.reel.lane)];
  const [height, width] = panelOf(scene[0], "input").shape;
  const weights = columns.map(({ reel }) => (reel === tileReel() && !ui.zoom.checked && width > 3 * height ? 0.42 : 1));
  const spare = ui.stages.clientWidth - LABEL_WIDTH - GAP * columns.length - 6, total = weights.reduce((a, b) => a + b);
  columns.forEach((column, index) => { column.room = spare * weights[index] / total; });
  ui.stages.style.gridTemplateColumns = `${LABEL_WIDTH}px ${weights.map(weight => `minmax(0, ${weight}fr)`).join(" ")}`;
  const rows = scene[0].panels.filter(panel => frames.some(frame => frame?.stages[panel.stage])).map(panel => [
    element("div", "", element("b", "", panel.title), element("small", "", panel.note)),
    ...columns.map(column => stageCell(column, panel.stage)),
  ]);
  ui.stages.replaceChildren(element("div", ""), ...columns.map(laneHeading), ...rows.flat());
}

function choose(index) {
  scene = scenes[index].map(position => reels[position]);
  const sorted = entries => [...new Set(entries.map(entry => entry[0]))].sort((a, b) => a - b);
  const entries = scene.flatMap(reel => reel.frames), lead = scene[0];
  numbers = sorted(entries);
  differing = sorted(entries.filter(entry => entry[1]));
  const failing = sorted(scene.filter(reel => !reel.passed).flatMap(reel => reel.frames).filter(entry => entry[1]));
  const lost = scene.reduce((sum, reel) => sum + reel.differing - reel.frames.filter(entry => entry[1]).length, 0);
  ui.scene.value = index;
  ui.slider.max = numbers.length - 1;
  ui.difference.disabled = !differing.length;
  ui.zooming.hidden = !tileReel();
  ui.kept.textContent = `This page holds ${lead.frames.length.toLocaleString("en")} of ${count(lead.traced, "traced frame")}; `
    + `${count(differing.length + lost, "frame")} with differences${lost ? `, of which the last ${lost} did not fit` : ""}.`
    + (scene.some(reel => reel.lane && !reel.passed && !reel.differing) ? " A run failed outside these frames: see its card." : "");
  show(failing[0] ?? numbers.at(-1));
}

const current = () => Number(ui.number.value);
ui.scene.append(...scenes.map((each, index) => new Option(each.map(position => reels[position].run).join(" + "), index)));
ui.scene.onchange = () => choose(Number(ui.scene.value));
ui.number.onchange = ui.zoom.onchange = window.onresize = () => show(current());
ui.slider.oninput = () => show(numbers[ui.slider.value]);
ui.previous.onclick = () => show(numbers.findLast(number => number < current()));
ui.next.onclick = () => show(numbers.find(number => number > current()));
ui.difference.onclick = () => show(differing.find(number => number > current()) ?? differing[0]);
choose(0);
