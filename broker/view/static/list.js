// The list of alerts. Only the rows in sight exist, so its length does not matter.

import { alertLink, badge, byId, element, fill, pValue } from "./dom.js";

const ROW_PIXELS = 70;
const SPARE_ROWS = 5;

export class List {
  rows = []; // every alert that the server has, by its number
  order = []; // the numbers of those that pass the filter
  suspects = new Set();
  selected = null; // an alert_id
  #window = byId("list");

  constructor() {
    this.#window.addEventListener("scroll", () => this.draw());
    new ResizeObserver(() => this.draw()).observe(this.#window);
  }

  /** Where the selected alert is in the list, or -1. */
  get position() {
    return this.order.findIndex((number) => this.rows[number].alert_id === this.selected);
  }

  /** The alert at a position, or at the nearer end. */
  idAt(position) {
    return this.rows[this.order[Math.max(0, Math.min(position, this.order.length - 1))]]?.alert_id;
  }

  /** Take a new order. In a scrolled list, the rows in sight stay put while others arrive above them. */
  arrange(order, suspects) {
    const scrolled = this.#window.scrollTop;
    const top = Math.floor(scrolled / ROW_PIXELS);
    const moved = order.indexOf(this.order[top]);
    Object.assign(this, { order, suspects: new Set(suspects) });
    byId("rows").style.height = `${order.length * ROW_PIXELS}px`;
    if (scrolled > 0 && moved >= 0) this.#window.scrollTop = scrolled + (moved - top) * ROW_PIXELS;
    this.draw();
  }

  reveal() {
    const top = Math.max(0, this.position) * ROW_PIXELS;
    const { scrollTop, clientHeight } = this.#window;
    this.#window.scrollTop = Math.min(top, Math.max(scrollTop, top + ROW_PIXELS - clientHeight));
    this.draw();
  }

  draw() {
    const { scrollTop, clientHeight } = this.#window;
    const first = Math.max(0, Math.floor(scrollTop / ROW_PIXELS) - SPARE_ROWS);
    const last = Math.ceil((scrollTop + clientHeight) / ROW_PIXELS) + SPARE_ROWS;
    fill(
      byId("rows"),
      this.order.slice(first, last).map((number, index) => this.#row(number, first + index)),
    );
  }

  #row(number, position) {
    const row = this.rows[number];
    const suspect = this.suspects.has(number);
    const link = alertLink(
      row.alert_id,
      element("span", { className: "name" }, row.subject),
      element("span", { className: "p" }, pValue(row.p_value)),
      element(
        "span",
        { className: "story", title: row.summary },
        badge(row.kind),
        suspect && badge("suspect"),
        row.purpose !== "science" && badge(row.purpose),
        row.summary,
      ),
      element("span", { className: "z" }, row.redshift !== null && `z ${row.redshift.toFixed(3)}`),
    );
    link.className = suspect ? "row blamed" : "row";
    link.ariaCurrent = row.alert_id === this.selected;
    Object.assign(link.style, { top: `${position * ROW_PIXELS}px`, height: `${ROW_PIXELS}px` });
    return link;
  }
}
