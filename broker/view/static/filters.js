// The form of filters, and its form in an address.

import { byId, element, fill, say, words } from "./dom.js";

const form = byId("filters");
// A menu lists the values of one field. Beside each is a box to keep only it, and perhaps one to leave it out.
const menus = [...form.querySelectorAll("details[data-only]")];
const namesOf = (menu) => [menu.dataset.only, menu.dataset.not].filter(Boolean);
const valuesOf = (query, name) => query.getAll(name).join(",").split(",").filter(Boolean);

export function readFilters() {
  const [data, query] = [new FormData(form), new URLSearchParams()];
  for (const name of new Set(data.keys())) {
    const value = data.getAll(name).join(",").trim();
    if (value) query.set(name, value);
  }
  return query;
}

export function writeFilters(query) {
  for (const menu of menus) offer(menu, namesOf(menu).flatMap((name) => valuesOf(query, name)));
  for (const field of form.elements) {
    if (field.type === "checkbox") field.checked = valuesOf(query, field.name).includes(field.value);
    else if (field.name) field.value = query.get(field.name) ?? "";
  }
  summarize();
}

export function offerChoices(choices) {
  for (const menu of menus) offer(menu, choices[menu.dataset.only] ?? []);
}

/** Say beside each field what is wrong with it. */
export function showProblems(problems) {
  for (const field of form.querySelectorAll("label.field, details")) {
    const input = field.matches("label") ? field.control : field.querySelector("summary");
    const names = field.matches("label") ? [input.name] : namesOf(field);
    const problem = names.map((name) => problems[name]).find(Boolean);
    input.ariaInvalid = Boolean(problem);
    input.title = problem ?? "";
  }
  const title = (name) => form.elements[name]?.labels?.[0]?.firstChild.textContent.trim() ?? words(name);
  const complaints = Object.entries(problems).map(([name, problem]) => `“${title(name)}” is ignored: ${problem}. `);
  say(byId("complaint"), complaints);
}

function offer(menu, values) {
  const list = menu.querySelector(".menu");
  const offered = new Set([...list.querySelectorAll("input")].map((box) => box.value));
  for (const value of new Set(values).difference(offered)) {
    const box = (name, ariaLabel) => element("input", { type: "checkbox", name, value, ariaLabel });
    const { only, not } = menu.dataset;
    const leaveOut = not && element("label", {}, box(not, `not ${words(value)}`), "not");
    list.append(element("div", {}, element("label", {}, box(only, words(value)), words(value)), leaveOut));
  }
  // A menu with nothing to choose from would only take up room.
  menu.parentElement.hidden = !list.hasChildNodes();
}

function summarize() {
  for (const menu of menus) {
    const chosen = [...menu.querySelectorAll(":checked")].map((box) => box.ariaLabel);
    fill(menu.querySelector("summary"), chosen.join(", ") || menu.dataset.none || "any");
    menu.classList.toggle("set", chosen.length > 0);
  }
  const set = [...readFilters().keys()].filter((name) => name !== "sort" && name !== "like").length;
  fill(byId("show-filters"), set ? `Filters (${set})` : "Filters");
}

form.addEventListener("change", summarize);
byId("show-filters").onclick = ({ target }) => (target.ariaExpanded = target.ariaExpanded !== "true");
for (const type of ["click", "focusin"]) {
  addEventListener(type, ({ target }) => {
    for (const menu of document.querySelectorAll("details[open]")) menu.open = menu.contains(target);
  });
}
