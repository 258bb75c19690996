// Keeps the list and the open record in step with what the user asks for, with the server, and with the address.

import { describe, showSummary } from "./detail.js";
import { byId, count, fill, pointAtAlert, say } from "./dom.js";
import { offerChoices, readFilters, setLike, showProblems, writeFilters } from "./filters.js";
import { List } from "./list.js";
import { Marking } from "./marks.js";
import { Plot } from "./plot.js";
import { Refusal, ask, download } from "./server.js";

const POLL_MS = 1000;
const TYPING_MS = 250;
const PAGE_ROWS = 10;

const list = new List();
const plot = new Plot();
const marking = new Marking({ saved: afterMark, undone: afterUndo, failed: (words) => say(byId("failure"), words) });

let filters = ""; // what the user asks for, as a query
let listed = { filters: null, epoch: "", revision: "" }; // what the list shows
let shown = null; // the server's account of the record on display
let isStale = false; // whether that may have changed since
let isChosen = false; // whether the user picked the record. If not, the first of a new list is opened.
let isSettled = false; // false while a backlog is being read, when the top of the list keeps changing
let lost = null; // the chosen record's subject, while a file that took its place is being read
let nextPosition = null; // where to go on from, if a mark takes the open record out of its place
let lastAction = null;
let turns = Promise.resolve();

/** Catch up with the server. Calls take turns, because each builds on the rows before it. */
function sync() {
  return (turns = turns.then(async () => {
    if ((await reaching(syncList)) && (isStale || shown?.id !== list.selected)) await open();
  }));
}

/** Run something that needs the server, and say so if that fails. */
async function reaching(action) {
  try {
    await action();
    return true;
  } catch (error) {
    const isOffline = !(error instanceof Refusal);
    say(byId("trouble"), isOffline ? "Offline: the viewer cannot be reached. This page will catch up." : error.message);
    if (isOffline) showSource({ state: "offline" });
    return false;
  }
}

async function syncList() {
  const asked = filters;
  const isNewList = asked !== listed.filters;
  const held = { epoch: listed.epoch, has: list.rows.length, seen: isNewList ? "" : listed.revision };
  const news = await ask("list", `${asked}&${new URLSearchParams(held)}`);
  await list.released;
  say(byId("trouble"));
  showSource(news.source);
  marking.user = news.user;
  if (news.order) {
    if (news.epoch !== listed.epoch) {
      lost ??= isChosen ? list.rows.find((row) => row.id === list.selected)?.subject : null;
      isSettled = false;
      list.clear();
    }
    const [position, mark] = [list.position, list.selectedMark];
    list.arrange(news, isSettled && !isNewList);
    // A mark may take the record out of the list, or send it to the end. The next step then goes to the best left.
    if (!isNewList && position >= 0 && list.position < 0) nextPosition = position;
    if (!isNewList && position >= 0 && list.selectedMark !== mark && asked.includes("sort=for_you")) nextPosition = 0;
    listed = { filters: asked, epoch: news.epoch, revision: news.revision };
    isStale = true;
    showList(news);
  }
  if (news.order || !isSettled) settle(isNewList, news.source.state !== "reading");
}

/** Decide which record is open. Once the backlog is read, news never changes that. */
function settle(isNewList, isComplete) {
  const before = list.selected;
  // A new model gives the same spectrum another id.
  const namesakes = lost ? list.rows.filter((row) => row.subject === lost) : [];
  const successor = namesakes.find((row) => row.id === list.selected) ?? namesakes[0];
  if (successor) [list.selected, lost] = [successor.id, null];
  else if (lost && isComplete && list.rows.length) [isChosen, lost] = [false, null];
  if (!isChosen && (isNewList || !isSettled)) list.selected = list.idAt(0) ?? null;
  if (isNewList || !isSettled || list.selected !== before) list.reveal();
  if (successor || list.selected !== before) remember();
  isSettled = (isSettled || isComplete) && Boolean(list.selected) && !lost;
}

function showList({ order, alerts, cut, choices, problems }) {
  const query = new URLSearchParams(listed.filters);
  const hasScores = ["verdict", "name", "like"].some((name) => query.has(name)) || order.length > alerts;
  const total = order.length < alerts ? ` of ${count(alerts)}` : "";
  const amount = hasScores
    ? `${count(order.length)} ${order.length === 1 ? "spectrum" : "spectra"}`
    : `${count(order.length)}${total} alert${alerts === 1 ? "" : "s"}`;
  fill(byId("count"), amount);
  byId("cut").hidden = !cut;
  byId("liking").hidden = !query.has("like");
  fill(byId("liking").firstChild, `Most like ${list.rows.find((row) => row.id === query.get("like"))?.subject ?? "it"}`);
  offerChoices(choices);
  showProblems(problems);
  for (const name of Object.keys(problems)) query.delete(name);
  for (const link of document.querySelectorAll("#export [data-listed]")) link.search = query;
}

function showSource({ name, state, unreadable }) {
  const words = [state === "file" ? null : state, name, unreadable && `${count(unreadable)} unreadable`];
  fill(byId("status"), words.filter(Boolean).join(" · "));
  byId("status").dataset.state = state;
}

async function open() {
  const id = list.selected;
  isStale = false;
  let detail = null;
  let absent = list.rows.length ? "Nothing passes these filters." : "No alerts yet.";
  const reached = await reaching(async () => {
    try {
      detail = id && (await ask("alert", { id }));
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      absent = "No alert with this address has arrived here.";
    }
  });
  if (id !== list.selected) return; // The user has moved on.
  isStale ||= !reached;
  if (reached || shown?.id !== id) show(detail, reached ? absent : "This will open when the viewer is back.");
}

/** Draw only what differs from what is on display, so that news disturbs no zoom, click or selection of text. */
function show(detail, absent) {
  const before = shown;
  const differs = (part) => !before || JSON.stringify(part(before)) !== JSON.stringify(part(detail));
  shown = detail;
  byId("alert").hidden = !detail;
  say(byId("nothing"), !detail && absent);
  marking.show(detail?.id, detail?.mark);
  if (!detail) return;
  byId("like").disabled = !detail.comparable;
  if (detail.id !== before?.id) byId("main").scrollTop = 0;
  if (differs(({ mark, spectrum, ...words }) => words)) describe(detail, plot.observed);
  if (differs(({ id, spectrum, record }) => [id, spectrum, record.features])) plot.show(detail.spectrum, detail.record);
}

function select(id, action = null) {
  if (!id || (id === list.selected && isChosen)) return;
  [list.selected, isChosen, lost, nextPosition] = [id, true, null, null];
  say(byId("failure"));
  remember(action ?? Symbol());
  list.reveal();
  return open();
}

function step(rows) {
  const from = nextPosition === null ? list.position : nextPosition - (rows > 0);
  select(list.idAt(from + rows), "step");
}

function afterMark(id) {
  say(byId("failure"));
  isChosen ||= id === list.selected;
  sync();
}

async function afterUndo(id) {
  await sync();
  nextPosition = null;
  await select(id);
}

/** Put the filters, the frame and the record in the address. A run of one action is one step of the history. */
function remember(action = lastAction) {
  const query = new URLSearchParams(filters);
  if (plot.observed) query.set("frame", "observed");
  if (isChosen) query.set("alert", list.selected);
  history[action === lastAction ? "replaceState" : "pushState"](null, "", `?${query}`);
  lastAction = action;
  document.querySelectorAll("a[data-alert]").forEach(pointAtAlert);
}

function recall() {
  const query = new URLSearchParams(location.search);
  writeFilters(query);
  filters = `${readFilters()}`;
  list.selected = query.get("alert");
  [isChosen, isSettled, lost, nextPosition, lastAction] = [Boolean(list.selected), false, null, null, null];
  isStale = true;
  setFrame(query.get("frame") === "observed");
  return sync();
}

function applyFilters(action) {
  if (`${readFilters()}` === filters) return;
  [filters, nextPosition] = [`${readFilters()}`, null];
  remember(action);
  sync();
}

function showLike(id) {
  isChosen = Boolean(list.selected);
  setLike(id);
  applyFilters(Symbol());
}

function setFrame(observed) {
  plot.observed = observed;
  plot.draw();
  if (shown) showSummary(shown, observed);
  remember();
}

const KEYS = {
  ArrowDown: () => step(1),
  ArrowUp: () => step(-1),
  j: () => step(1),
  k: () => step(-1),
  PageDown: () => step(PAGE_ROWS),
  PageUp: () => step(-PAGE_ROWS),
  Home: () => step(-Infinity),
  End: () => step(Infinity),
  z: () => plot.zoomToNext(),
  0: () => plot.zoomTo(-1),
  f: () => setFrame(!plot.observed),
  i: ({ repeat }) => repeat || mark("interesting"),
  d: ({ repeat }) => repeat || mark("dull"),
  a: ({ repeat }) => repeat || mark("artefact"),
  n: () => byId("note").focus(),
  m: () => byId("like").click(),
  u: () => marking.undo(),
  " ": ({ shiftKey }) => byId("main").scrollBy(0, (shiftKey ? -0.8 : 0.8) * byId("main").clientHeight),
};

/** A quick hand may press the key before the record has come, and it must not mark the one before. */
async function mark(label) {
  const id = list.selected;
  if (shown?.id !== id) await open();
  if (shown?.id === id) marking.toggle(label);
  else say(byId("failure"), "Not marked: the alert had not opened.");
}

addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (key === "Escape") document.querySelector("details[open]")?.removeAttribute("open");
  // The limits of the plot's axes are edited in place.
  if (target.isContentEditable) return;
  if (target.matches("input:not([type=checkbox]), select")) {
    if (key === "Escape" || (key === "Enter" && target.matches("input"))) target.blur();
  } else if (KEYS[key] && !(key === " " && target.matches("button, input, summary"))) {
    event.preventDefault();
    KEYS[key](event);
  }
});
addEventListener("click", (event) => {
  const link = event.target.closest("a[data-alert], #export a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (link.dataset.alert) return select(link.dataset.alert);
  byId("export").open = false;
  say(byId("failure"), "Preparing the file…");
  download(link).then(
    () => say(byId("failure")),
    (error) => say(byId("failure"), `Not exported: ${error.message}.`),
  );
});
let typing;
addEventListener("input", ({ target }) => {
  if (!target.form) return;
  clearTimeout(typing);
  typing = setTimeout(applyFilters, target.type === "text" ? TYPING_MS : 0, target.name);
});
// A menu that kept the focus after a click would take the arrow keys that are meant for the list.
let isPointing = false;
addEventListener("pointerdown", () => (isPointing = true));
addEventListener("keydown", () => (isPointing = false));
addEventListener("change", ({ target }) => isPointing && target.matches("select") && target.blur());
addEventListener("popstate", recall);
byId("like").onclick = () => showLike(list.selected);
byId("liking").lastChild.onclick = () => showLike("");
byId("rest").onclick = () => setFrame(false);
byId("observed").onclick = () => setFrame(true);
byId("reset").onclick = () => plot.zoomTo(-1);

await recall();
while (true) {
  await new Promise((resume) => setTimeout(resume, POLL_MS));
  await sync();
}
