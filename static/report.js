// The report holds plots.js, tables.js and this file as one script, so nothing is imported here.

const plots = JSON.parse(document.getElementById("plots").textContent);
for (const figure of document.querySelectorAll("[data-figure]")) {
  figure.querySelector(".plot").style.height = `${plots[figure.dataset.figure].layout.height}px`;
}
watchFigures((figure) => showPlot(figure, structuredClone(plots[figure.dataset.figure])));
