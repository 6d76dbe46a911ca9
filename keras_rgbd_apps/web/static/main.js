// Connects the controls to the state, and keeps the server's results up to date with it.

import * as api from "./api.js";
import { ARROW_DIRECTIONS, select, selectAll } from "./dom.js";
import { MeshViewer } from "./mesh-viewer.js";
import { renderPanel } from "./panel.js";
import { Stage } from "./stage.js";
import { ImageState } from "./state.js";

const MIN_BOX_SIDE = 4; // in pixels, as the detector requires

const stage = new Stage({ selectPoint, selectBox, moveMarker });
const meshViewer = new MeshViewer(select("#mesh"), select("#zoom"));
let state = null;
let isLoading = false;
let taskCount = 0;

/** Await `task` while the page shows that it is busy. If it fails, show its message. */
async function runTask(task) {
  taskCount++;
  document.body.ariaBusy = true;
  try {
    await task();
  } catch (error) {
    showError(error.message);
  } finally {
    document.body.ariaBusy = --taskCount > 0;
  }
}

function showError(message) {
  Object.assign(select("#error"), { textContent: message, hidden: !message });
}

function render() {
  const { settings, report } = state;
  const tool = state.getTool();
  const isMeasuring = tool === "read" || tool === "known";
  const isReportCurrent = state.reportKey === state.getKey("report");
  const markers = [];
  if (isMeasuring) {
    settings.points.forEach((point, index) => {
      const symbol = "AB"[index];
      const reading = isReportCurrent && report.readings[symbol];
      const remove = () => update({ points: settings.points.toSpliced(index, 1) });
      markers.push({ point, kind: "reading", symbol, name: `Point ${symbol}`, reading, remove });
    });
    settings.known.forEach((point, index) => {
      const remove = () => removeKnownPoint(index);
      markers.push({ point, kind: "known", symbol: index + 1, name: `Known point ${index + 1}`, remove });
    });
  } else if (tool === "focus") {
    const point = settings.focusPoint ?? { ...report.focusPoint };
    markers.push({ point, kind: "focus", symbol: "", name: "Focus", remove: () => update({ focusPoint: null }) });
  }
  const line = isMeasuring && settings.points.length === 2 ? settings.points : null;
  const showsBox = tool === "box" || (state.view === "cutout" && !settings.isCropped);
  stage.render({ tool, markers, line, box: showsBox ? settings.boundingBox : null });
  renderPanel(state);
}

/** Apply `changes` to the settings, and load what is then out of date. */
function update(changes = {}) {
  Object.assign(state.settings, changes);
  showError("");
  render();
  if (!isLoading) runTask(loadStaleResults);
}

/** Load one result at a time, so that a quick series of changes queues no obsolete work on the server. */
async function loadStaleResults() {
  isLoading = true;
  for (let name; (name = state.findStaleResult());) {
    const owner = state;
    await loadResult(owner, name).catch((error) => owner === state && showError(error.message));
    render();
  }
  isLoading = false;
}

async function loadResult(owner, name) {
  const key = (owner.requestedKeys[name] = owner.getKey(name));
  const response = await api.fetchResult(owner.image, name === "report" ? name : `views/${name}`, owner.settings);
  if (name === "report") Object.assign(owner, { report: await response.json(), reportKey: key });
  else if (name === "mesh") await meshViewer.load(await response.arrayBuffer(), owner.report.verticalTangent);
  else {
    const url = URL.createObjectURL(await response.blob());
    URL.revokeObjectURL(owner.viewUrls[name]);
    owner.viewUrls[name] = url;
  }
}

/** Open `file`, or without one the sample. If that fails, the current image stays. */
function openImage(file) {
  runTask(async () => {
    const image = await api.openImage(file);
    if (state) {
      api.closeImage(state.image);
      Object.values(state.viewUrls).forEach(URL.revokeObjectURL);
    }
    state = new ImageState(image);
    stage.reset(image);
    meshViewer.clear();
    select("#image-name").textContent = image.name;
    select("#credit").textContent = image.credit;
    select("#fov").value = "";
    select("#is-room").checked = select("#is-cropped").checked = false;
    select("#start").hidden = true;
    select("#workspace").hidden = select("#open-another").hidden = false;
    update();
  });
}

function selectPoint(point) {
  document.activeElement.closest("input")?.blur(); // applies a number that is still being typed
  const { points, known } = state.settings;
  const tool = state.getTool();
  if (tool === "read") update({ points: points.length < 2 ? [...points, point] : [point] });
  if (tool === "focus") update({ focusPoint: point });
  if (tool === "known") {
    state.pendingTool = null;
    update({ known: [...known, { ...point, text: "" }] });
    select("#known-points li:last-child input").focus();
  }
}

function selectBox(box) {
  if (Math.min(box[2] - box[0], box[3] - box[1]) < MIN_BOX_SIDE) return render();
  state.pendingTool = null;
  update({ boundingBox: box });
}

function moveMarker(isFinal, point) {
  if (state.getTool() === "focus") state.settings.focusPoint = point;
  if (isFinal) update();
  else render();
}

function removeKnownPoint(index) {
  update({ known: state.settings.known.toSpliced(index, 1) });
}

function selectView(view) {
  Object.assign(state, { view, pendingTool: null });
  update();
}

function toggleTool(tool) {
  state.pendingTool = state.pendingTool === tool ? null : tool;
  render();
  if (state.pendingTool) select("#stage").focus();
}

/** The file's name comes from a report of the same settings, because it tells whether the depth is in metres. */
async function downloadFile(button) {
  const [name, image, settings] = [button.dataset.download, state.image, structuredClone(state.settings)];
  const file = await (await api.fetchResult(image, `downloads/${name}`, settings)).blob();
  const report = await (await api.fetchResult(image, "report", settings)).json();
  const link = Object.assign(document.createElement("a"), {
    href: URL.createObjectURL(file),
    download: report.downloads[name].filename,
  });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

function handleFileChoice(input, handleFile) {
  input.onchange = () => {
    if (input.files[0]) handleFile(input.files[0]);
    input.value = ""; // so that choosing the same file again is a change
  };
}

// Opening an image
for (const button of selectAll(".open-image")) button.onclick = () => select("#image-file").click();
handleFileChoice(select("#image-file"), openImage);
select("#open-sample").onclick = () => openImage();
document.ondragover = (event) => event.preventDefault();
document.ondrop = document.onpaste = (event) => {
  const [file] = (event.dataTransfer ?? event.clipboardData).files;
  if (!file) return;
  event.preventDefault();
  openImage(file);
};
window.onpagehide = (event) => state && !event.persisted && api.closeImage(state.image);

// Views
for (const tab of selectAll("[role=tab]")) {
  tab.onclick = () => selectView(tab.dataset.view);
  tab.onkeydown = (event) => {
    const tabs = selectAll("[role=tab]:enabled");
    const step = ARROW_DIRECTIONS[event.key]?.[0];
    if (!step) return;
    const nextTab = tabs.at((tabs.indexOf(tab) + step) % tabs.length);
    selectView(nextTab.dataset.view);
    nextTab.focus();
  };
}
document.onkeydown = (event) => {
  if (event.key === "Escape" && state?.pendingTool) toggleTool(state.pendingTool);
};
select("#reset-focus").onclick = () => update({ focusPoint: null });
select("#reset-view").onclick = () => meshViewer.resetView();

// The scale
select("#fov").onchange = ({ target }) => update({ fov: target.value });
select("#is-room").onchange = ({ target }) => update({ isRoom: target.checked });
select("#add-known").onclick = () => toggleTool("known");
select("#known-points").onchange = ({ target }) => {
  state.settings.known[target.closest("li").dataset.index].text = target.value;
  update();
};
select("#known-points").onclick = ({ target }) => {
  if (!target.matches("button")) return;
  select("#add-known").focus();
  removeKnownPoint(Number(target.closest("li").dataset.index));
};

// The cut-out
select("#select-box").onclick = () => toggleTool("box");
select("#remove-box").onclick = () => update({ boundingBox: null });
select("#is-cropped").onchange = ({ target }) => update({ isCropped: target.checked });
select("#colour").onchange = ({ target }) => update({ background: target.value });
for (const radio of selectAll("[name=background]")) {
  radio.onchange = () => update({ background: radio.value === "colour" ? select("#colour").value : radio.value });
}
select("#choose-background").onclick = () => select("#background-file").click();
handleFileChoice(select("#background-file"), (file) =>
  runTask(async () => {
    await api.uploadBackground(state.image, file);
    update({ background: "image", backgroundVersion: state.settings.backgroundVersion + 1 });
  }),
);

// Downloads
select("aside").addEventListener("click", async ({ target }) => {
  if (!target.dataset.download || target.ariaBusy === "true") return;
  target.ariaBusy = true;
  await runTask(() => downloadFile(target));
  target.ariaBusy = false;
});
