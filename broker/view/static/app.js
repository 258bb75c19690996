// Ties the list, the filters and the open alert to the server and to the page's address.

import { describe } from "./detail.js";
import { byId, count, element, fill } from "./dom.js";
import { List } from "./list.js";
import { Plot } from "./plot.js";

const POLL_MS = 1000;
const TYPING_MS = 250;
const PAGE_ROWS = 10;

const form = byId("filters");
const list = new List();
const vocabulary = await (await fetch("api/vocabulary")).json();
const plot = new Plot(vocabulary.lines);

let filters = new URLSearchParams(); // the last that the server accepted
let epoch = "";
let shown = null; // the alert on display
let following = true; // until the user picks an alert, the first in the list is shown
let requests = Promise.resolve();

/** Fetch what is new, or apply other filters. Requests take turns, because each builds on the rows before it. */
function refresh(wanted) {
  return (requests = requests.then(() => update(wanted)).catch(() => showSource({ state: "disconnected" })));
}

async function update(wanted) {
  const query = [...(wanted ?? filters), ["epoch", epoch], ["has", list.rows.length], ...(wanted ? [["select", 1]] : [])];
  const response = await fetch(`api/list?${new URLSearchParams(query)}`);
  if (wanted) {
    byId("complaint").hidden = response.ok;
    if (!response.ok) return fill(byId("complaint"), await response.text());
    filters = wanted;
    byId("export").href = `alerts.csv?${filters}`;
  }
  const news = await response.json();
  showSource(news.source);
  if (!news.order) return;

  const wasSuspect = list.suspects.has(list.order[list.position]);
  list.rows = (news.epoch === epoch ? list.rows : []).concat(news.rows);
  epoch = news.epoch;
  list.arrange(news.order, news.suspects);
  const total = list.order.length < list.rows.length ? ` of ${count(list.rows.length)}` : "";
  fill(byId("count"), `${count(list.order.length)}${total} alert${list.rows.length === 1 ? "" : "s"}`);

  if (following || (wanted && shown && list.position < 0)) list.selected = list.idAt(0) ?? null;
  // While a backlog is being read the top of the list keeps changing. After that, nothing moves under the reader.
  following = !list.selected || (following && news.source.state === "reading");
  if (wanted || list.selected !== shown) list.reveal();
  if (list.selected !== shown || !shown || wasSuspect !== list.suspects.has(list.order[list.position])) await open();
  remember();
}

function showSource({ name, state, unreadable }) {
  const words = [state === "file" ? null : state, name, unreadable && `${count(unreadable)} unreadable`];
  fill(byId("status"), words.filter(Boolean).join(" · "));
  byId("status").dataset.state = state;
}

async function open() {
  const id = list.selected;
  const response = id && (await fetch(`api/alert?${new URLSearchParams({ id })}`));
  const detail = response?.ok && (await response.json());
  if (id !== list.selected) return; // The user has moved on.
  shown = detail ? id : null;
  byId("alert").hidden = !detail;
  byId("nothing").hidden = Boolean(detail);
  if (detail) {
    describe(detail);
    plot.show(detail.spectrum, detail.alert);
  } else if (id) {
    fill(byId("nothing"), "No alert with this address has arrived here.");
  } else {
    fill(byId("nothing"), list.rows.length ? "No alert passes these filters." : "No alerts yet.");
  }
}

function select(id, step = "replaceState") {
  if (!id || (id === list.selected && !following)) return;
  list.selected = id;
  following = false;
  remember(step);
  list.reveal();
  open();
}

/** Put the filters, the frame and the alert in the address, so that it can be shared. */
function remember(step = "replaceState") {
  const query = new URLSearchParams(filters);
  if (plot.observed) query.set("frame", "observed");
  if (list.selected && !following) query.set("alert", list.selected);
  history[step](null, "", `?${query}`);
}

function recall() {
  const query = new URLSearchParams(location.search);
  for (const field of form.elements) {
    const value = query.get(field.name) ?? "";
    if (field.type === "checkbox") field.checked = Boolean(value);
    else if (field.options && ![...field.options].some((option) => option.value === value)) offer(field, [value]);
    if (field.type !== "checkbox") field.value = value;
  }
  plot.observed = query.get("frame") === "observed";
  list.selected = query.get("alert");
  following = !list.selected;
  shown = null;
  return applyFilters();
}

function applyFilters() {
  return refresh(new URLSearchParams([...new FormData(form)].filter(([, value]) => value.trim())));
}

function offer(menu, values) {
  menu.append(...values.map((value) => element("option", { value }, value.replaceAll("_", " "))));
}

function setFrame(observed) {
  plot.observed = observed;
  plot.draw();
  remember();
}

const step = (rows) => () => select(list.idAt(list.position + rows));
const KEYS = {
  ArrowDown: step(1),
  ArrowUp: step(-1),
  j: step(1),
  k: step(-1),
  PageDown: step(PAGE_ROWS),
  PageUp: step(-PAGE_ROWS),
  Home: step(-Infinity),
  End: step(Infinity),
  z: () => plot.zoomToNext(),
  0: () => plot.zoomTo(-1),
  f: () => setFrame(!plot.observed),
};

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input:not([type=checkbox]), select")) {
    if (event.key === "Enter" || event.key === "Escape") event.target.blur();
  } else if (KEYS[event.key]) {
    event.preventDefault();
    KEYS[event.key]();
  }
});
addEventListener("click", (event) => {
  const link = event.target.closest("a[data-alert]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  select(link.dataset.alert, "pushState");
});
let typing;
addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(applyFilters, TYPING_MS);
});
// A menu that kept the focus would take the arrow keys that are meant for the list.
addEventListener("change", ({ target }) => target.matches("select") && target.blur());
addEventListener("popstate", recall);
byId("rest").onclick = () => setFrame(false);
byId("observed").onclick = () => setFrame(true);
byId("reset").onclick = () => plot.zoomTo(-1);

offer(form.elements.kind, vocabulary.kinds);
offer(form.elements.flag, vocabulary.flags);
await recall();
while (true) {
  await new Promise((resume) => setTimeout(resume, POLL_MS));
  await refresh();
}
