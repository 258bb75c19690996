// What all of the page's plots have in common.

const style = getComputedStyle(document.documentElement);

export const colour = (name) => style.getPropertyValue(`--${name}`).trim();
export const FULL_HEIGHT = { yref: "paper", y0: 0, y1: 1, layer: "below" };

export function axis(range, options) {
  const lines = { showline: true, linecolor: colour("guide"), gridcolor: colour("grid"), zeroline: false };
  return { range, ticks: "outside", ticklen: 3, tickcolor: colour("guide"), ...lines, ...options };
}

export function frameOf(node, margin) {
  const font = { family: style.fontFamily, size: 12, color: colour("faint") };
  return { width: node.clientWidth, height: node.clientHeight, margin, font, showlegend: false };
}

export function shade(x0, x1, sign) {
  return { ...FULL_HEIGHT, x0, x1, type: "rect", name: sign, fillcolor: colour(`${sign}-shade`), line: { width: 0 } };
}

/** Plotly reads markup in its labels, and a sender's text must stay text. */
export const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");
