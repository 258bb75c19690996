// The buttons and the note with which the open record is judged.

import { byId, fill, time } from "./dom.js";
import { Refusal, tell } from "./server.js";

const note = byId("note");
const buttons = [...document.querySelectorAll("#marking [data-label]")];

export class Marking {
  #id = null;
  #mark = null;
  #user = null;
  #undoable = []; // this page's marks, as [number, id]
  #drafts = new Map(); // notes that could not be saved, by id
  #writes = Promise.resolve();
  #hooks;

  /** `saved(id)` follows each mark, `undone(id)` each undoing, and `failed(words)` what could not be written. */
  constructor(hooks) {
    this.#hooks = hooks;
    for (const button of buttons) button.onclick = () => this.toggle(button.dataset.label);
    byId("undo").onclick = () => this.undo();
    note.oninput = () => this.#drafts.set(this.#id, note.value);
    note.onblur = () => this.#drafts.has(this.#id) && this.#save({ note: note.value });
  }

  /** Null for a visitor who may only read. */
  set user(name) {
    this.#user = name;
    this.#draw();
  }

  show(id, mark) {
    this.#id = id;
    this.#mark = mark;
    this.#draw();
  }

  /** Give the open record a label, or take it off again. */
  toggle(label) {
    this.#save({ label: this.#mark?.label === label ? null : label });
  }

  undo() {
    this.#write(async () => {
      if (!this.#undoable.length) return;
      const [number, id] = this.#undoable.at(-1);
      await tell("undo", { number });
      this.#undoable.pop();
      await this.#hooks.undone(id);
    });
  }

  /** Only what changes is sent, so that a label never overwrites a colleague's fresh note. */
  #save(change) {
    const id = this.#id;
    if (!id) return;
    this.#write(async () => {
      const { number } = await tell("mark", { id, ...change });
      this.#undoable.push([number, id]);
      if (this.#drafts.get(id) === change.note) this.#drafts.delete(id);
      if (id === this.#id) this.#mark = { ...this.#mark, ...change };
      this.#hooks.saved(id);
    });
  }

  /** Writes take turns, so that they are stored, and undone, in the order of the keys. */
  #write(action) {
    const why = (error) => (error instanceof Refusal ? error.message : "the viewer cannot be reached");
    this.#writes = this.#writes
      .then(action)
      .catch((error) => this.#hooks.failed(`Not saved: ${why(error)}.`))
      .then(() => this.#draw());
  }

  #draw() {
    const mark = this.#mark;
    for (const button of buttons) {
      button.ariaPressed = button.dataset.label === mark?.label;
      button.disabled = !this.#user;
    }
    const text = this.#drafts.get(this.#id) ?? mark?.note ?? "";
    if (note.value !== text) note.value = text;
    note.readOnly = !this.#user;
    note.placeholder = this.#user ? "Note (n)" : "Read-only";
    byId("undo").disabled = !this.#undoable.length;
    fill(byId("marked"), mark?.user && `${mark.user}, ${time(mark.marked_at)}`);
  }
}
