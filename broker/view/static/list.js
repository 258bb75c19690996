// The list of alerts. Only the rows in sight exist, so its length does not matter.

import { alertLink, badgesOf, byId, count, element, fill, pValue, say, time } from "./dom.js";

const ROW_PIXELS = 86;
const SPARE_ROWS = 5;
const REDSHIFT = { minimumFractionDigits: 3, signDisplay: "negative" }; // A star's is never "-0.000".
const SIGNS = { interesting: "★", dull: "○", artefact: "✕", note: "✎" };

export class List {
  rows = []; // every record that the server has told of, by its number
  order = []; // the numbers of those that pass the filter
  selected = null; // a record's id
  #suspects = new Set();
  #marks = {};
  #byIssue = false; // whether the order is that in which the alerts were issued
  #drawn = new Map(); // A row keeps its element, so that a click survives news between press and release.
  #pointerY = null;
  #release = Promise.resolve();
  #unseen = 0; // rows that have arrived above those in sight
  #window = byId("list");

  constructor() {
    const node = this.#window;
    node.addEventListener("scroll", () => this.#draw());
    node.addEventListener("pointermove", ({ clientY }) => (this.#pointerY = clientY - node.getBoundingClientRect().top));
    node.addEventListener("pointerleave", () => (this.#pointerY = null));
    node.addEventListener("pointerdown", () => (this.#release = nextRelease()));
    new ResizeObserver(() => this.#draw()).observe(node);
    byId("unseen").onclick = () => (node.scrollTop = 0);
  }

  /** Resolves once no button is held down on the list. */
  get released() {
    return this.#release;
  }

  /** Where the selected record is in the list, or -1. */
  get position() {
    return this.order.findIndex((number) => this.rows[number].id === this.selected);
  }

  row(id) {
    return this.rows.find((row) => row.id === id);
  }

  /** Whether a record passes the filter. */
  has(id) {
    return this.order.some((number) => this.rows[number].id === id);
  }

  get selectedMark() {
    return this.#marks[this.order[this.position]];
  }

  /** The record at a position, or at the nearer end. */
  idAt(position) {
    return this.rows[this.order[Math.max(0, Math.min(position, this.order.length - 1))]]?.id;
  }

  /** Start the numbering again. */
  clear() {
    Object.assign(this, { rows: [], order: [] });
    this.#drawn.forEach((row) => row.remove());
    this.#drawn.clear();
  }

  /** Take the server's news. With `steady`, what the reader is looking at stays where it is. */
  arrange({ rows, order, suspects, marks }, steady, byIssue) {
    const { scrollTop } = this.#window;
    const anchor = this.#anchors().find((position) => {
      const number = this.order[position];
      return order.includes(number) && marks[number]?.label === this.#marks[number]?.label; // A new mark may send a row far away.
    });
    const moved = steady && anchor !== undefined ? order.indexOf(this.order[anchor]) - anchor : 0;
    const arrivedAbove = order.slice(0, anchor + moved).filter((number) => number >= this.rows.length).length;
    this.#unseen = steady ? this.#unseen + arrivedAbove : 0;
    Object.assign(this, { rows: this.rows.concat(rows), order });
    this.#suspects = new Set(suspects);
    [this.#marks, this.#byIssue] = [marks, byIssue];
    byId("rows").style.height = `${order.length * ROW_PIXELS}px`;
    this.#window.scrollTop = scrollTop + moved * ROW_PIXELS;
    this.#draw();
  }

  reveal() {
    const top = Math.max(0, this.position) * ROW_PIXELS;
    const { scrollTop, clientHeight } = this.#window;
    this.#window.scrollTop = Math.min(top, Math.max(scrollTop, top + ROW_PIXELS - clientHeight));
    this.#draw();
  }

  /** The positions that the reader may be looking at, likeliest first. */
  #anchors() {
    const { scrollTop, clientHeight } = this.#window;
    const at = (y) => Math.floor((scrollTop + y) / ROW_PIXELS);
    const likely = [this.#pointerY === null ? -1 : at(this.#pointerY), this.position, at(0), at(0) + 1];
    return likely.filter((position) => at(0) <= position && position <= at(clientHeight));
  }

  #draw() {
    const { scrollTop, clientHeight } = this.#window;
    const first = Math.max(0, Math.floor(scrollTop / ROW_PIXELS) - SPARE_ROWS);
    const inSight = this.order.slice(first, Math.ceil((scrollTop + clientHeight) / ROW_PIXELS) + SPARE_ROWS);
    for (const [number, row] of this.#drawn) {
      if (!inSight.includes(number)) this.#drawn.delete(number) && row.remove();
    }
    const parent = byId("rows");
    inSight.forEach((number, index) => {
      const row = this.#row(number);
      row.style.top = `${(first + index) * ROW_PIXELS}px`;
      if (parent.children[index] !== row) parent.insertBefore(row, parent.children[index] ?? null);
    });
    if (scrollTop === 0) this.#unseen = 0;
    say(byId("unseen"), this.#unseen > 0 && `↑ ${count(this.#unseen)} new`);
  }

  #row(number) {
    const record = this.rows[number];
    const [suspect, mark] = [this.#suspects.has(number), this.#marks[number] && (this.#marks[number].label ?? "note")];
    const event = record.issued_at && (this.#byIssue || !record.observed_at) ? "issued" : "observed";
    // The list is one stop for the Tab key, and the arrows move within it.
    const row = this.#drawn.get(number) ?? Object.assign(alertLink(record.id), { tabIndex: -1 });
    const className = ["row", event, suspect && "blamed", mark].filter(Boolean).join(" ");
    if (row.className !== className) {
      const [when, file] = [time(record[`${event}_at`]), record.file.split("/").at(-1)];
      fill(
        Object.assign(row, { className }),
        element("span", { className: "name" }, record.subject),
        element("span", { className: "p" }, pValue(record.p_value)),
        element("span", { className: "story", title: record.summary }, badgesOf(record, suspect), record.summary),
        element("span", { className: "z" }, record.redshift !== null && `z ${record.redshift.toLocaleString("en", REDSHIFT)}`),
        element("span", { className: "origin" }, element("span", { title: record.file }, file), when && `${event} ${when}`),
        mark && element("span", { className: "sign", title: mark }, SIGNS[mark]),
      );
      row.style.height = `${ROW_PIXELS}px`;
    }
    row.ariaCurrent = record.id === this.selected;
    this.#drawn.set(number, row);
    return row;
  }
}

/** Resolves just after the click that the next release makes. */
function nextRelease() {
  const listening = new AbortController();
  return new Promise((resolve) => {
    for (const type of ["pointerup", "pointercancel", "contextmenu", "blur"]) {
      addEventListener(type, () => setTimeout(resolve), { signal: listening.signal });
    }
  }).finally(() => listening.abort());
}
