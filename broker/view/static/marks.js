// The buttons and the note with which the open record is judged.
//
// Each change goes into a log at once, and is sent from there until the server has it. The log outlives a reload.
// An entry's state goes from draft (a note being typed) to waiting and saved, and perhaps to undoing and undone.

import { byId, fill, say, time } from "./dom.js";
import { Refusal, tell } from "./server.js";

const MOST_UNDOS = 200;
const UNSENT = ["draft", "waiting", "undoing"];
const note = byId("note");
const buttons = [...document.querySelectorAll("#marking [data-label]")];

export class Marking {
  user; // null for a visitor who may only read
  #row = null; // the open record
  #stored = null; // its mark, as the server last told it
  #log = JSON.parse(sessionStorage.getItem("marks") ?? "[]");
  #sending = Promise.resolve();
  #hooks;

  /** `touched()` comes with each change, `saved()` when one is stored, and `undone(id)` with each undoing. */
  constructor(hooks) {
    this.#hooks = hooks;
    for (const button of buttons) button.onclick = () => this.toggle(button.dataset.label);
    byId("undo").onclick = () => this.undo();
    note.oninput = () => this.#record({ note: note.value }, "draft");
    note.onblur = () => this.#finishDraft();
    addEventListener("beforeunload", (event) => this.#unsent.length && event.preventDefault());
    this.#finishDraft();
  }

  get isTyping() {
    return document.activeElement === note;
  }

  /** The entries that the server has. Once it has been asked again, pass them to `confirm`. */
  get sent() {
    return this.#log.filter(({ state }) => !UNSENT.includes(state)).map((entry) => [entry, entry.state]);
  }

  /** What the server tells now includes these entries, unless they were undone meanwhile. */
  confirm(entries) {
    for (const [entry, state] of entries) entry.isTold = entry.state === state;
    const isSpent = ({ isTold, state }, index, { length }) => isTold && (state === "undone" || index < length - MOST_UNDOS);
    this.#log = this.#log.filter((...entry) => !isSpent(...entry));
    this.#draw();
  }

  show(row, stored) {
    if (row?.id !== this.#row?.id) this.#finishDraft();
    [this.#row, this.#stored] = [row, stored];
    this.#draw();
  }

  /** Give the open record a label, or take it off again. */
  toggle(label) {
    this.#record({ label: this.#mark.label === label ? null : label }, "waiting");
    this.send();
  }

  undo() {
    const entry = this.#log.findLast(({ state }) => !state.startsWith("undo"));
    if (!entry) return say(byId("failure"), "Nothing is left to undo in this tab.");
    Object.assign(entry, { state: "undoing", isTold: false, problem: null });
    this.#hooks.undone(entry.id);
    this.send();
  }

  /** Send what waits, one entry at a time. The latest undoing goes first, and then the changes in their order. */
  send() {
    this.#draw();
    return (this.#sending = this.#sending.then(async () => {
      const stuck = new Set(); // Records whose later changes must wait for one that failed.
      const isNext = (state) => (entry) => entry.state === state && !stuck.has(entry.id);
      for (let entry; (entry = this.#log.findLast(isNext("undoing")) ?? this.#log.find(isNext("waiting"))); ) {
        try {
          await (entry.state === "undoing" ? this.#takeBack(entry) : this.#store(entry));
          this.#hooks.saved();
        } catch (error) {
          stuck.add(entry.id);
          entry.problem = error instanceof Refusal ? error.message : "the viewer cannot be reached";
        }
        this.#draw();
      }
    }));
  }

  async #store(entry) {
    const { id, spectrum_id, change, before } = entry;
    // Only what changes is sent, so that a label never overwrites a colleague's fresh note.
    Object.assign(entry, await tell("mark", { id, spectrum_id: spectrum_id ?? "", ...change, over: before.note }));
    if (entry.state === "waiting") entry.state = "saved";
    entry.problem = null;
  }

  async #takeBack(entry) {
    try {
      if (entry.number === null) throw new Refusal("it was so already, and that change stored nothing");
      if (entry.number) await tell("undo", { id: entry.id, number: entry.number });
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      say(byId("failure"), `Not undone: ${error.message}.`);
    }
    entry.state = "undone";
  }

  #record(change, state) {
    if (this.user === null) return say(byId("failure"), "Not marked: this page is read-only.");
    if (!this.#row) return say(byId("failure"), "Not marked: no alert is open.");
    say(byId("failure"));
    const draft = state === "draft" && this.#log.find((entry) => entry.state === "draft");
    const { id, subject, spectrum_id } = this.#row;
    const before = Object.fromEntries(Object.keys(change).map((field) => [field, this.#mark[field]]));
    if (draft) draft.change = change;
    else this.#log.push({ id, subject, spectrum_id, change, before, state });
    this.#hooks.touched();
    this.#draw();
  }

  #finishDraft() {
    const draft = this.#log.find((entry) => entry.state === "draft");
    if (!draft) return;
    draft.state = "waiting";
    if (draft.change.note === draft.before.note) this.#log.splice(this.#log.indexOf(draft), 1);
    this.send();
  }

  get #unsent() {
    return this.#log.filter((entry) => UNSENT.includes(entry.state));
  }

  /** The open record's mark, with the changes that the server has not yet told back. */
  get #mark() {
    const own = this.#log.filter(({ id, isTold }) => id === this.#row?.id && !isTold);
    const [undone, live] = [true, false].map((is) => own.filter(({ state }) => state.startsWith("undo") === is));
    const changes = [...undone.reverse().map(({ before }) => before), ...live.map(({ change }) => change)];
    return Object.assign({ label: null, note: "" }, this.#stored, ...changes);
  }

  #draw() {
    sessionStorage.setItem("marks", JSON.stringify(this.#log));
    const [mark, isReadOnly] = [this.#mark, this.user === null];
    for (const button of buttons) {
      button.ariaPressed = button.dataset.label === mark.label;
      button.disabled = isReadOnly;
    }
    if (note.value !== mark.note) note.value = mark.note;
    note.readOnly = isReadOnly;
    note.placeholder = isReadOnly ? "Read-only" : "Note (n)";
    const isUnsaved = this.#unsent.some(({ id }) => id === this.#row?.id);
    byId("marking").classList.toggle("unsaved", isUnsaved);
    byId("undo").disabled = this.#log.every(({ state }) => state.startsWith("undo"));
    fill(byId("marked"), isUnsaved ? "not saved yet" : mark.user && `${mark.user}, ${time(mark.marked_at)}`);
    const problem = this.#unsent.find((entry) => entry.problem)?.problem;
    const told = this.#unsent.map(({ subject, change, state }) => {
      const what = "note" in change ? `the note “${change.note}”` : (change.label ?? "no mark");
      return `${state === "undoing" ? "the undoing of " : ""}${what} on ${subject}`;
    });
    const words = problem && `Not saved yet, since ${problem}: ${told.join("; ")}.`;
    if (byId("unsaved").textContent !== (words || "")) say(byId("unsaved"), words);
  }
}
