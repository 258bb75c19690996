// Keeps the list and the open record in step with what the user asks for, with the server, and with the address.

import { describe, headline } from "./detail.js";
import { byId, count, fill, pointAtAlert, say } from "./dom.js";
import { offerChoices, readFilters, showProblems, writeFilters } from "./filters.js";
import { holdKeys, releaseKeys, useShortcuts } from "./keys.js";
import { List } from "./list.js";
import { Marking } from "./marks.js";
import { Plot } from "./plot.js";
import { Refusal, ask, download } from "./server.js";

const POLL_MS = 1000;
const TYPING_MS = 250;
const PAGE_ROWS = 10;

let filters = ""; // what the user asks for, as a query
let filtersBeforeLike = "";
let listed = { filters: null, epoch: "", revision: "" }; // what the list shows
let shown = null; // the server's account of the record that was opened last
let isStale = false; // whether that may have changed since
let isMissing = false; // whether the server does not have the selected record
let chosen = null; // the record that the user picked or worked on. Without one, the first of the list is opened.
let isFiltering = false; // whether the user has changed the filters, and the new list is to decide what is open
let isSettled = false; // false while a backlog is being read, when the top of the list keeps changing
let nextPosition = null; // where to go on from, if a mark takes the open record out of its place
let lastAction = null;
let typing; // the timer that waits for a pause
let turns = Promise.resolve();
let nextTurn = null;
const drawn = {};

const list = new List();
const plot = new Plot();
const marking = new Marking({ touched: () => (chosen = list.selected), saved: sync, undone: select });

/** Catch up with the server. Calls take turns, because each builds on the rows before it. */
function sync() {
  return (nextTurn ??= turns =
    turns.then(async () => {
      nextTurn = null;
      const [sent, asked] = [marking.sent, filters];
      const reached = await reaching(syncList);
      if (asked === filters) releaseKeys();
      if (reached && (await open())) marking.confirm(sent);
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
      if (isSettled) chosen = list.selected;
      isSettled = false;
      list.clear();
    }
    const [position, label] = [list.position, list.selectedMark?.label ?? null];
    list.arrange(news, isSettled && !isNewList, new URLSearchParams(asked).get("sort") === "newest");
    // A label may take the record out of the list, or send it to the end. The next step then goes to the best left.
    if (!isNewList && position >= 0) {
      if (list.position < 0) nextPosition = position;
      else if (list.position > position && list.selectedMark?.label && !label && asked.includes("sort=for_you")) nextPosition = 0;
    }
    listed = { filters: asked, epoch: news.epoch, revision: news.revision };
    isStale = true;
    showList(news);
  }
  settle(isNewList, news.source.state !== "reading");
}

/** Decide which record is open. That never changes while a note is typed, nor by news once the backlog is read. */
function settle(isNewList, isComplete) {
  const [before, first] = [list.selected, list.idAt(0)];
  if (marking.isTyping) chosen = before;
  else if (isFiltering && isNewList) list.selected = list.has(chosen) ? chosen : (first ?? chosen);
  else if (!chosen && !isSettled) list.selected = first ?? null;
  else if (isMissing && shown?.row.id === before) {
    // The source was replaced. A new model gives the same spectrum another id.
    const namesake = list.rows.find(({ spectrum_id }) => spectrum_id && spectrum_id === shown.row.spectrum_id);
    chosen = list.selected = list.row(before) ? before : (namesake?.id ?? ((isComplete && first) || before));
  }
  isFiltering &&= listed.filters !== filters;
  if (isNewList || !isSettled || list.selected !== before) list.reveal();
  if (list.selected !== before) [isMissing, isStale] = [false, true];
  if (list.selected !== before) remember();
  isSettled = (isSettled || isComplete) && Boolean(list.selected);
  show();
}

function showList({ order, alerts, cut, choices, problems }) {
  const query = new URLSearchParams(listed.filters);
  const hasScores = ["verdict", "name", "like"].some((name) => query.has(name)) || order.length > alerts;
  const total = order.length < alerts ? ` of ${count(alerts)}` : "";
  const amount = hasScores
    ? `${count(order.length)} ${order.length === 1 ? "spectrum" : "spectra"}`
    : `${count(order.length)}${total} alert${alerts === 1 ? "" : "s"}`;
  fill(byId("count"), amount);
  const limit = query.has("like") ? "the nearest" : "the lowest p-values";
  say(byId("cut"), cut && `There may be more: only ${limit} are listed.`);
  byId("liking").hidden = !query.has("like");
  fill(byId("liking").firstChild, `Most like ${list.row(query.get("like"))?.subject ?? "it"}`);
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

/** Fetch the selected record unless it is on display and fresh, and say whether the server could be asked. */
async function open() {
  const id = list.selected;
  if (!id || (shown?.row.id === id && !isStale)) return true;
  isStale = false;
  let detail = null;
  const reached = await reaching(async () => {
    try {
      detail = await ask("alert", { id });
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
    }
  });
  if (id !== list.selected) return false; // The user has moved on.
  [shown, isMissing] = [detail ?? shown, reached && !detail];
  isStale ||= !detail;
  show();
  return reached;
}

/** The selected record's name and mark show at once. What was on display stays if the server loses it. */
function show() {
  const detail = shown?.row.id === list.selected ? shown : null;
  const row = detail?.row ?? list.row(list.selected);
  const frame = plot.observed ? "observed" : "rest";
  const empty = listed.epoch ? (list.rows.length ? "Nothing passes these filters." : "No alerts yet.") : "Loading…";
  const missing = detail ? "The viewer no longer has this alert." : "No alert with this address has arrived here.";
  say(byId("nothing"), isMissing ? missing : !row && (list.selected ? "Loading…" : empty));
  Object.assign(byId("alert"), { hidden: !row, ariaBusy: !detail });
  marking.show(row, list.position >= 0 ? list.selectedMark : detail?.mark);
  if (row) redraw("headline", [row, detail?.spectrum?.summary, frame], headline);
  if (!detail) return;
  const { mark, spectrum, ...words } = detail;
  byId("like").disabled = !detail.comparable;
  redraw("scroll", [row.id], () => (byId("main").scrollTop = 0));
  redraw("words", [words], describe);
  redraw("plot", [spectrum, row.id], () => plot.show(spectrum, detail.record));
}

/** Draw only what differs from what is on display, so that news disturbs no zoom, click or selection of text. */
function redraw(part, content, draw) {
  if (drawn[part] !== (drawn[part] = JSON.stringify(content))) draw(...content);
}

function select(id, action = Symbol()) {
  if (!id) return;
  [chosen, nextPosition, isFiltering] = [id, null, false];
  if (id === list.selected) return;
  [list.selected, isMissing, isStale] = [id, false, true];
  say(byId("failure"));
  remember(action);
  list.reveal();
  show();
  open();
}

function step(rows) {
  const from = nextPosition === null ? list.position : nextPosition - (rows > 0);
  select(list.idAt(from + rows), "step");
}

/** Put the filters, the frame and the record in the address. A run of one action is one step of the history. */
function remember(action = lastAction) {
  const query = new URLSearchParams(filters);
  if (plot.observed) query.set("frame", "observed");
  if (list.selected) query.set("alert", list.selected);
  history[action === lastAction ? "replaceState" : "pushState"](null, "", `?${query}`);
  lastAction = action;
  document.querySelectorAll("a[data-alert]").forEach(pointAtAlert);
}

function recall() {
  const query = new URLSearchParams(location.search);
  writeFilters(query);
  filters = `${readFilters()}`;
  chosen = list.selected = query.get("alert");
  [isStale, isMissing, isSettled, isFiltering, nextPosition, lastAction] = [true, false, false, false, null, null];
  if (filters !== listed.filters) holdKeys();
  setFrame(query.get("frame") === "observed");
  return sync();
}

function applyFilters(action) {
  clearTimeout(typing);
  if (`${readFilters()}` === filters) return;
  [filters, nextPosition, isFiltering] = [`${readFilters()}`, null, true];
  holdKeys();
  remember(action);
  sync();
}

/** The filters that found a record would hide its likes, so they are put aside until the user comes back. */
function showLike() {
  if (!list.selected) return;
  const query = new URLSearchParams(filters);
  if (!query.has("like")) filtersBeforeLike = filters;
  chosen = list.selected;
  replaceFilters({ like: chosen, include: query.get("include") ?? "" });
}

function replaceFilters(query) {
  writeFilters(new URLSearchParams(query));
  applyFilters(Symbol());
}

function setFrame(observed) {
  plot.observed = observed;
  plot.draw();
  show();
  remember();
}

useShortcuts({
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
  i: ({ repeat }) => repeat || marking.toggle("interesting"),
  d: ({ repeat }) => repeat || marking.toggle("dull"),
  a: ({ repeat }) => repeat || marking.toggle("artefact"),
  n: () => byId("note").focus(),
  m: () => (shown?.row.id === list.selected && !shown.comparable) || showLike(),
  u: () => marking.undo(),
  " ": ({ shiftKey }) => byId("main").scrollBy(0, (shiftKey ? -0.8 : 0.8) * byId("main").clientHeight),
});

addEventListener("click", (event) => {
  const link = event.target.closest("a[data-alert], #export a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (link.dataset.alert) return select(link.dataset.alert);
  byId("export").open = false;
  say(byId("failure"), "Preparing the file…");
  marking
    .send()
    .then(() => download(link))
    .then(
      () => say(byId("failure")),
      (error) => say(byId("failure"), `Not exported: ${error.message}.`),
    );
});
addEventListener("input", ({ target }) => {
  if (!target.form) return;
  clearTimeout(typing);
  if (target.type === "text") typing = setTimeout(applyFilters, TYPING_MS, target.name);
  else applyFilters(target.name);
});
addEventListener("change", ({ target }) => target.form && applyFilters(target.name));
addEventListener("popstate", recall);
byId("like").onclick = showLike;
byId("liking").lastChild.onclick = () => replaceFilters(filtersBeforeLike);
byId("rest").onclick = () => setFrame(false);
byId("observed").onclick = () => setFrame(true);
byId("reset").onclick = () => plot.zoomTo(-1);

await recall();
while (true) {
  await new Promise((resume) => setTimeout(resume, POLL_MS));
  marking.send();
  await sync();
}
