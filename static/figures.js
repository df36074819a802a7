// A job's figures: which matrices and which gene they show, fetched when they come near the screen.

import { byId, call, offer } from "./api.js";
import { showMessage, showPlot, watchFigures } from "./plots.js";

const PANEL_WIDTH = 300;
const api = `/jobs/${byId("job-head").dataset.job}`;
const state = byId("figure-state").dataset;
const ticks = new Map(); // the user's own choices; other matrices follow the server's
const requests = new WeakMap();
const near = watchFigures((figure) => draw(figure, true));
let gene = "";
let plotly;
let activePanel;

const matrices = () => JSON.parse(state.matrices);
const isShown = (name) => ticks.get(name) ?? JSON.parse(state.first).includes(name);

// Plotly sets a few style attributes, which our security policy blocks. Through the style object they are allowed.
SVGElement.prototype.setAttribute = function (name, value) {
  if (name === "style") this.style.cssText = value;
  else Element.prototype.setAttribute.call(this, name, value);
};

function loadPlotly() {
  const src = `${document.documentElement.dataset.assets}/plotly.min.js`;
  plotly ??= new Promise((onload, onerror) => {
    document.head.append(Object.assign(document.createElement("script"), { src, onload, onerror }));
  });
  return plotly;
}

async function draw(figure, force = false) {
  const shown = matrices().map(([name]) => name).filter(isShown);
  const columns = Math.max(1, Math.min(4, Math.floor(figure.clientWidth / PANEL_WIDTH)));
  const query = new URLSearchParams({ columns });
  if ("perMatrix" in figure.dataset) shown.forEach((name) => query.append("matrix", name));
  if ("needsGene" in figure.dataset) query.append("gene", gene);
  const request = { key: `${query} ${state.revision}` };
  if (!force && requests.get(figure)?.key === request.key) return;
  requests.set(figure, request);
  if ("perMatrix" in figure.dataset && !shown.length) return showMessage(figure, "Tick a matrix to draw.");

  const isWanted = () => requests.get(figure) === request && near.has(figure);
  try {
    const [plot] = await Promise.all([call("GET", `${api}/figures/${figure.dataset.figure}?${query}`), loadPlotly()]);
    if (isWanted()) await (plot.message ? showMessage(figure, plot.message) : showPlot(figure, plot));
  } catch (error) {
    if (isWanted()) showMessage(figure, error.message ?? "The figure could not be drawn.");
  }
}

const redraw = () => near.forEach((figure) => draw(figure));

function showTicks() {
  const list = byId("panels").querySelector("span");
  const boxes = new Map([...list.querySelectorAll("input")].map((box) => [box.value, box]));
  for (const [place, [name, label]] of matrices().entries()) {
    if (!boxes.has(name)) {
      const tick = document.createElement("label");
      boxes.set(name, Object.assign(document.createElement("input"), { type: "checkbox", value: name }));
      tick.append(boxes.get(name), label);
      list.insertBefore(tick, list.children[place] ?? null);
    }
    boxes.get(name).checked = isShown(name);
  }
}

// One set of controls serves all tabs, so that a choice holds across them.
export function showControlsIn(panel) {
  activePanel = panel;
  const controls = byId("controls");
  const slot = panel.querySelector(".controls-slot");
  if (slot && controls.parentElement !== slot) slot.append(controls);
  controls.hidden = !panel.querySelector("[data-per-matrix]:not([hidden])");
  byId("gene-search").hidden = !panel.querySelector("[data-needs-gene]:not([hidden])");
}

export function updateFigures() {
  const available = state.figures.split(" ");
  for (const figure of document.querySelectorAll("[data-figure]")) figure.hidden = !available.includes(figure.dataset.figure);
  showTicks();
  showControlsIn(activePanel);
  redraw();
}

byId("panels").addEventListener("change", ({ target }) => {
  ticks.set(target.value, target.checked);
  redraw();
});
byId("gene").addEventListener("input", async ({ target }) => {
  const typed = target.value;
  const names = await call("GET", `${api}/genes?${new URLSearchParams({ q: typed })}`).catch(() => []);
  if (typed !== target.value) return;
  offer(byId("gene-names"), names);
  if (names.includes(typed)) byId("gene-search").requestSubmit();
});
byId("gene-search").addEventListener("submit", (event) => {
  event.preventDefault();
  gene = byId("gene").value;
  redraw();
});
addEventListener("resize", redraw);
