// Who gets a key: the page's shortcuts, or the control that has the focus.

import { byId } from "./dom.js";

const MENU_KEYS = ["ArrowDown", "ArrowUp", "Home", "End", "PageDown", "PageUp"];
let held = null; // keys that wait for a new list
let isPointing = false;
let isStepping = false; // whether the arrows are moving through a closed menu
let shortcuts = {};

export function useShortcuts(actions) {
  shortcuts = actions;
}

/** Keys that come before the list that was asked for are meant for that list. They wait, and keep their order. */
export function holdKeys() {
  held ??= [];
}

export function releaseKeys() {
  const events = held ?? [];
  held = null;
  for (const event of events) {
    if (held) held.push(event);
    else if (document.activeElement === byId("note")) type(event);
    else act(event);
  }
}

function type({ key }) {
  if (key === "Enter" || key === "Escape") leaveControl();
  else if (key === "Backspace") document.execCommand("delete");
  else if ([...key].length === 1) document.execCommand("insertText", false, key);
}

function act(event) {
  if (!shortcuts[event.key]) return;
  leaveControl();
  shortcuts[event.key](event);
}

/** A control that kept the focus would take Space, Enter and the arrows, perhaps when another alert is open. */
function leaveControl() {
  if (document.activeElement !== byId("list")) document.activeElement.blur();
  for (const menu of document.querySelectorAll("details[open]")) menu.open = false;
}

addEventListener("keydown", (event) => {
  const { target, key } = event;
  [isPointing, isStepping] = [false, MENU_KEYS.includes(key) && !event.altKey];
  // The limits of the plot's axes are edited in place.
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || target.isContentEditable) return;
  const isText = target.matches("input:not([type=checkbox])");
  if (key === "Escape" || (key === "Enter" && (isText || target.matches("select")))) {
    event.preventDefault();
    leaveControl();
    if (target === document.body) held?.push(event);
    return;
  }
  const isOwn = key === " " ? target.matches("button, input, summary, select") : isStepping && target.matches("select");
  if (isText || isOwn || !(shortcuts[key] || held?.length)) return;
  event.preventDefault();
  if (!held) return act(event);
  leaveControl();
  held.push(event);
});
addEventListener("pointerdown", () => (isPointing = true));
addEventListener("click", () => {
  if (isPointing && document.activeElement.matches("a, button, summary, [type=checkbox]")) document.activeElement.blur();
});
addEventListener("change", ({ target }) => target.matches("select") && !isStepping && target.blur());
