"use strict";

// The first number in a cell. "<0.001%" sorts just below 0.001%, and an empty cell counts as 0.
function parseNumber(text) {
  const number = Number(text.replace(/,(?=\d{3})/g, "").match(/[-+]?\d*\.?\d+(e[-+]?\d+)?/)?.[0] ?? 0);
  return number * (text.startsWith("<") ? 1 - 1e-9 : text.startsWith(">") ? 1 + 1e-9 : 1);
}

function sortTable(heading) {
  const body = heading.closest("table").tBodies[0];
  const isNumeric = heading.classList.contains("number");
  const order = heading.getAttribute("aria-sort");
  const isDescending = order ? order === "ascending" : isNumeric;
  const compare = isNumeric ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
  const keyed = Array.from(body.rows, (row) => {
    const text = row.cells[heading.cellIndex]?.textContent ?? "";
    return { row, key: isNumeric ? parseNumber(text) : text };
  });
  keyed.sort((a, b) => (isDescending ? -1 : 1) * compare(a.key, b.key));
  body.replaceChildren();
  for (const { row } of keyed) body.append(row);
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", isDescending ? "descending" : "ascending");
}

// Event delegation also covers fragments that are replaced after loading.
document.addEventListener("click", (event) => {
  const heading = event.target.closest("th");
  if (heading) sortTable(heading);
});

// A slider recolours the nodes of its figure from their data-annotations attribute.
document.addEventListener("input", ({ target: slider }) => {
  if (!slider.dataset.frameLabels) return;
  const figure = slider.closest("figure");
  const label = slider.dataset.frameLabels.split("|")[slider.value];
  figure.querySelector("output").textContent = label;
  slider.setAttribute("aria-valuetext", label);
  for (const node of figure.querySelectorAll("[data-annotations]")) {
    const annotation = node.dataset.annotations.split("|")[slider.value];
    node.querySelector(".annotation").textContent = annotation;
    node.querySelector(".heat").setAttribute("fill-opacity", parseNumber(annotation) / 100);
  }
});
