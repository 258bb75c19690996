// Building the page. Senders' text only ever goes in as text nodes, so it cannot become markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  fill(node, ...children);
  return node;
}

/** Replace a node's children, leaving out those that are null, false or empty. */
export function fill(node, ...children) {
  node.replaceChildren(...children.flat().filter((child) => child || child === 0));
}

export const badge = (word) => element("span", { className: `badge ${word}` }, word);

export function alertLink(id, ...children) {
  const query = new URLSearchParams(location.search);
  query.set("alert", id);
  const link = element("a", { href: `?${query}` }, ...children);
  link.dataset.alert = id;
  return link;
}

export const pValue = (p) => (p >= 0.001 ? p.toPrecision(2) : p.toExponential(1));
export const count = (number) => number.toLocaleString("en");
