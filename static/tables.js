// Score tables sort by a click on a heading: best first, then the other way.

const sortedBy = new Map();

function sortRows(button, reversed) {
  const heading = button.closest("th");
  const table = heading.closest("table");
  const ascending = (button.dataset.sort !== "higher") !== reversed;
  const value = (row) => {
    const number = Number(row.cells[heading.cellIndex].dataset.value);
    return button.dataset.sort === "nearer zero" ? Math.abs(number) : number;
  };
  const compare = (a, b) =>
    heading.cellIndex ? value(a) - value(b) : a.cells[0].textContent.localeCompare(b.cells[0].textContent);
  const rows = [...table.tBodies[0].rows];
  const scored = rows.filter((row) => !heading.cellIndex || !Number.isNaN(value(row)));
  scored.sort((a, b) => (ascending ? compare(a, b) : compare(b, a)));
  table.tBodies[0].prepend(...scored);
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.ariaSort = ascending ? "ascending" : "descending";
}

export function restoreSorting() {
  for (const { id, reversed } of sortedBy.values()) sortRows(document.getElementById(id), reversed);
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-sort]");
  if (!button) return;
  const table = button.closest("table").id;
  const earlier = sortedBy.get(table);
  const reversed = earlier?.id === button.id && !earlier.reversed;
  sortedBy.set(table, { id: button.id, reversed });
  sortRows(button, reversed);
});
