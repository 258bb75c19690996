// Building the page. Senders' text only ever goes in as text nodes, so it cannot become markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  fill(node, ...children);
  return node;
}

/** Replace a node's children, leaving out those that are null, false or empty. */
export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
}

/** Fill a node, and show it only if that gave it something to say. */
export function say(node, ...children) {
  fill(node, ...children);
  node.hidden = !node.hasChildNodes();
}

export function badge(word) {
  const node = element("span", { className: "badge" }, words(word));
  node.dataset.word = word;
  return node;
}

export function badgesOf({ kind, purpose, doubtful }, suspect) {
  return [kind, suspect && "suspect", doubtful && "doubtful", purpose !== "science" && purpose].filter(Boolean).map(badge);
}

export function alertLink(id, ...children) {
  const link = element("a", {}, ...children);
  link.dataset.alert = id;
  return pointAtAlert(link);
}

/** Give a link the page's present address, with its own alert in it. */
export function pointAtAlert(link) {
  const query = new URLSearchParams(location.search);
  query.set("alert", link.dataset.alert);
  return Object.assign(link, { href: `?${query}` });
}

export function table(headings, rows) {
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  const grid = element("table", {}, row("th", headings), ...rows.map((cells) => row("td", cells)));
  return element("div", { className: "table" }, grid);
}

export const words = (name) => name.replaceAll("_", " ");
export const pValue = (p) => (p === null ? "" : p >= 0.001 ? p.toPrecision(2) : p.toExponential(1));
export const count = (number) => number.toLocaleString("en");
export const time = (iso) => iso && `${new Date(iso).toISOString().slice(0, 16).replace("T", " ")} UTC`;
export const date = (iso) => time(iso)?.slice(0, 10);
