// Renders everything around the stage from an ImageState.

import { createElement, resizeList, select, selectAll, showReading } from "./dom.js";

const HINTS = {
  read: "Select a point for its depth, and a second for the distance between them. Markers can be dragged.",
  known: "Select the point whose depth you know.",
  box: "Drag a box around the object, or select two opposite corners.",
  focus: "Select where to focus.",
  mesh: "Drag to rotate.",
  none: "If this is the wrong object, select another with a box.",
};

export function renderPanel(state) {
  const { view, settings, report } = state;
  for (const tab of selectAll("[role=tab]")) {
    const name = tab.dataset.view;
    tab.ariaSelected = name === view;
    tab.tabIndex = name === view ? 0 : -1;
    tab.disabled = name !== "cutout" && !state.hasView(name);
    setSource(tab.querySelector("img"), state.hasView(name) && state.viewUrls[name]);
  }
  for (const element of selectAll("[data-views]")) element.hidden = !element.dataset.views.split(" ").includes(view);
  setSource(select("#image"), state.viewUrls[state.getStageView()]);
  select("#stage").hidden = view === "mesh";
  select("#mesh").hidden = view !== "mesh";
  select("#hint").textContent = HINTS[state.getTool()];
  select("#add-known").ariaPressed = state.pendingTool === "known";
  select("#select-box").ariaPressed = state.pendingTool === "box";
  select("#remove-box").disabled = !settings.boundingBox;
  select("#reset-focus").disabled = !settings.focusPoint;
  select("#no-object").hidden = !report || state.hasView("cutout");
  select("[name=background][value=image]").disabled = !settings.backgroundVersion;
  const backgroundChoice = settings.background.startsWith("#") ? "colour" : settings.background;
  select(`[name=background][value=${backgroundChoice}]`).checked = true;

  for (const element of selectAll("[data-reading]"))
    showReading(element.lastElementChild, report?.readings[element.dataset.reading]);
  select("#interval-note").hidden = !report?.isMetric;
  select("#scale").textContent = report?.scale ?? "";
  select("#room-option").hidden = !report?.canDeclareRoom;
  select("#fov").placeholder = report?.camera ?? "";
  renderKnownPoints(settings.known);
  for (const element of selectAll("[data-error]")) {
    const message = report?.errors[element.dataset.error] ?? "";
    if (element.textContent !== message) element.textContent = message;
  }
  for (const input of selectAll("[data-field]")) input.ariaInvalid = Boolean(report?.errors[input.dataset.field]);
  if (report) renderLegend(report.legend);
  renderDownloads(report?.downloads ?? {}, view === "image" ? "depth" : view);
}

function setSource(image, url) {
  if (!url) image?.removeAttribute("src");
  else if (image.src !== url) image.src = url;
}

function renderKnownPoints(points) {
  resizeList(select("#known-points"), points.length, "#known-template").forEach((row, index) => {
    const input = row.querySelector("input");
    row.dataset.index = index;
    row.querySelector("span").textContent = `Known depth ${index + 1}`;
    row.querySelector("button").ariaLabel = `Remove known point ${index + 1}`;
    input.dataset.field = row.querySelector("p").dataset.error = `known-${index}`;
    if (input !== document.activeElement) input.value = points[index].text;
  });
}

function renderLegend({ labels, colours }) {
  const [near, bar, far] = select("#legend").children;
  [near.textContent, far.textContent] = labels;
  bar.style.background = `linear-gradient(to right, ${colours.map((colour) => `rgb(${colour})`)})`;
}

function renderDownloads(downloads, mainName) {
  const mainButton = select("#download");
  mainButton.hidden = !downloads[mainName];
  mainButton.dataset.download = mainName;
  mainButton.textContent = `Download the ${downloads[mainName]?.label.toLowerCase()}`;

  const list = select("#downloads");
  const names = Object.keys(downloads);
  if (list.dataset.names !== String(names)) {
    list.dataset.names = names;
    list.replaceChildren(...names.map((name) => createElement("button", downloads[name].label)));
  }
  names.forEach((name, index) => {
    const type = downloads[name].filename.split(".").at(-1).toUpperCase();
    Object.assign(list.children[index].dataset, { download: name, type });
  });
}
