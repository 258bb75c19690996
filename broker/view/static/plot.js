// The spectrum over its model, the residual below, and a close-up of each responsible range.

import { byId, element, fill } from "./dom.js";

const style = getComputedStyle(document.documentElement);
const colour = (name) => style.getPropertyValue(`--${name}`).trim();

const MARGIN = { l: 56, r: 10, t: 54, b: 42 };
const LABEL_PIXELS = 13; // the least room between two line names
const SHADE_PIXELS = 7; // a narrower range would hide behind its own line
const WEAK_LINES_SPAN = 1500; // weak lines are named in a view of fewer Å than this
const CONTEXT = 45; // Å shown on each side of a range, at the least
const CLOSEUPS = 3;
const CONFIG = { displayModeBar: false, doubleClick: false, showTips: false };

export class Plot {
  observed = false;
  #node = byId("plot");
  #lines;
  #preview = null;
  #features = [];
  #redshift = 0;
  #span = null; // the rest-frame range in view, when zoomed
  #heights = {}; // vertical ranges that the user chose
  #focus = -1; // the feature zoomed to

  constructor(lines) {
    this.#lines = lines;
    new ResizeObserver(() => this.draw()).observe(this.#node);
  }

  show(spectrum, { kind, features }) {
    this.#preview = spectrum?.preview.wavelength.length ? whereObserved(spectrum.preview) : null;
    this.#redshift = spectrum?.redshift ?? 0;
    // An instrument's fault is fixed in the observed frame, whichever member is drawn.
    const shifted = (feature) => ({ ...feature, rest: feature.observed.map((end) => end / (1 + this.#redshift)) });
    this.#features = kind === "instrument" ? features.map(shifted) : features;
    byId("figure").hidden = !this.#preview;
    this.zoomTo(-1);
  }

  /** Zoom to a feature by its rank. Any other number shows the whole spectrum. */
  zoomTo(index) {
    const feature = this.#features[index];
    this.#focus = feature ? index : -1;
    this.#span = feature ? around(feature) : null;
    this.#heights = {};
    this.draw();
  }

  zoomToNext() {
    this.zoomTo(this.#focus + 1);
  }

  draw() {
    byId("rest").ariaPressed = !this.observed;
    byId("observed").ariaPressed = this.observed;
    byId("reset").disabled = !this.#span && !Object.keys(this.#heights).length;
    if (!this.#preview) return;
    this.#drawCloseups();
    this.#drawMain();
  }

  get #stretch() {
    return this.observed ? 1 + this.#redshift : 1;
  }

  #drawMain() {
    const { wavelength, flux, model, noise } = this.#preview;
    const span = this.#span ?? [wavelength[0], wavelength.at(-1)];
    const residual = flux.map((value, i) => (value === null ? null : value - model[i]));
    const sigma = noise.map((value) => value ?? 0);
    const pixels = this.#node.clientWidth - MARGIN.l - MARGIN.r;
    const named = this.#namedLines(span, pixels);
    const band = { yaxis: "y2", line: { width: 0 }, hoverinfo: "skip" };
    const traces = [
      ...this.#spectrumTraces(Boolean(this.#span)),
      this.#trace("−1σ", sigma.map((value) => -value), band),
      this.#trace("+1σ", sigma, { ...band, fill: "tonexty", fillcolor: colour("noise") }),
      this.#trace("residual", residual, { yaxis: "y2", line: fluxLine(Boolean(this.#span)) }),
    ];
    const frame = this.observed ? "Observed" : "Rest";
    const layout = {
      ...frameOf(this.#node, MARGIN),
      xaxis: this.#wavelengthAxis(span, { anchor: "y2", title: { text: `${frame} wavelength (Å)`, standoff: 6 } }),
      yaxis: axis(this.#heights.yaxis ?? this.#fit([flux, model], span), {
        domain: [0.27, 1],
        title: { text: "Flux / median" },
      }),
      yaxis2: axis(this.#heights.yaxis2 ?? this.#fit([residual, traces[2].y, sigma], span), {
        domain: [0, 0.24],
        title: { text: "Residual" },
        nticks: 5,
      }),
      shapes: [...this.#shades(span, pixels), ...named.map((line) => this.#guide(line))],
      annotations: named.map((line) => this.#label(line)),
      hovermode: "x unified",
    };
    const fresh = !this.#node.on;
    Plotly.react(this.#node, traces, layout, CONFIG);
    if (fresh) {
      this.#node.on("plotly_relayout", (change) => this.#dragged(change));
      this.#node.on("plotly_doubleclick", () => this.zoomTo(-1));
    }
  }

  /** After a drag: keep what the user chose, and fit the rest to it. */
  #dragged(change) {
    const changed = (name) => `${name}.range[0]` in change || `${name}.range[1]` in change;
    const { layout } = this.#node;
    if (changed("xaxis")) this.#span = layout.xaxis.range.map((x) => x / this.#stretch);
    this.#heights = Object.fromEntries(["yaxis", "yaxis2"].filter(changed).map((name) => [name, layout[name].range]));
    this.#focus = -1;
    this.draw();
  }

  #drawCloseups() {
    const row = byId("closeups");
    row.querySelectorAll(".js-plotly-plot").forEach((node) => Plotly.purge(node));
    const shown = this.#features.slice(0, CLOSEUPS);
    const cards = shown.map((feature, index) => {
      const [first, last] = feature.rest.map((end) => Math.round(end * this.#stretch));
      const caption = element(
        "span",
        { className: "caption" },
        element("strong", { className: feature.sign }, `${feature.sign} ${Math.abs(feature.strength).toFixed(1)}σ`),
        `${first}–${last} Å`,
        feature.line && ` · ${feature.line}`,
      );
      const card = { type: "button", title: "Zoom to this range", onclick: () => this.zoomTo(index) };
      return element("button", { ...card, ariaPressed: index === this.#focus }, caption, element("div"));
    });
    fill(row, cards);
    shown.forEach((feature, index) => {
      const node = cards[index].lastChild;
      const span = around(feature);
      const layout = {
        ...frameOf(node, { l: 38, r: 8, t: 2, b: 22 }),
        xaxis: this.#wavelengthAxis(span, { nticks: 5 }),
        yaxis: axis(this.#fit([this.#preview.flux, this.#preview.model], span, 0), { nticks: 4 }),
        shapes: this.#shades(span, node.clientWidth),
      };
      Plotly.newPlot(node, this.#spectrumTraces(true), layout, { staticPlot: true });
    });
  }

  #spectrumTraces(steps) {
    return [
      this.#trace("spectrum", this.#preview.flux, { line: fluxLine(steps) }),
      this.#trace("model", this.#preview.model, { line: { color: colour("model"), width: 1.2 }, opacity: 0.85 }),
    ];
  }

  #trace(name, y, options) {
    const x = this.#preview.wavelength.map((rest) => rest * this.#stretch);
    return { name, x, y, type: "scatter", mode: "lines", yhoverformat: ".3f", ...options };
  }

  #wavelengthAxis(span, options) {
    const range = span.map((rest) => rest * this.#stretch);
    const spike = { spikethickness: -2, spikecolor: colour("faint"), spikedash: "solid" };
    return axis(range, { tickformat: "~f", hoverformat: ".1f", showgrid: false, ...spike, ...options });
  }

  /** A vertical range for the view. Tall lines may run off it, so that they don't flatten what caused the alert. */
  #fit(series, span, trim = this.#span ? 0 : 0.015) {
    const { wavelength } = this.#preview;
    const within = ([first, last]) =>
      series.flatMap((values) => values.filter((y, i) => y !== null && first <= wavelength[i] && wavelength[i] <= last));
    const all = within(span).sort((a, b) => a - b);
    if (!all.length) return [0, 2];
    const cut = Math.floor(trim * all.length);
    const strongest = trim && this.#features.length ? within(this.#features[0].rest) : [];
    const low = Math.min(all[cut], ...strongest);
    const high = Math.max(all.at(-1 - cut), ...strongest);
    const room = high - low || 1;
    return [Math.max(all[0], low - 0.3 * room) - 0.05 * room, Math.min(all.at(-1), high + 0.6 * room) + 0.05 * room];
  }

  #shades(span, pixels) {
    const least = (SHADE_PIXELS * (span[1] - span[0])) / pixels;
    return this.#features.map(({ rest: [first, last], sign }) => {
      const pad = Math.max(0, least - (last - first)) / 2;
      const ends = { x0: (first - pad) * this.#stretch, x1: (last + pad) * this.#stretch };
      return { ...FULL_HEIGHT, ...ends, type: "rect", name: sign, fillcolor: colour(`${sign}-shade`), line: { width: 0 } };
    });
  }

  /** As many known lines as there is room to name: first those in a responsible range, then by rank. */
  #namedLines([first, last], pixels) {
    const room = (LABEL_PIXELS * (last - first)) / pixels;
    const blamed = ({ name, wavelength }) =>
      this.#features.some(({ line, rest }) => line === name && rest[0] <= wavelength && wavelength <= rest[1]);
    const worthy = this.#lines.filter((line) => !line.weak || last - first < WEAK_LINES_SPAN);
    const named = [];
    for (const line of [...this.#lines.filter(blamed), ...worthy]) {
      const clear = named.every((other) => Math.abs(other.wavelength - line.wavelength) > room);
      if (clear && first < line.wavelength && line.wavelength < last) named.push(line);
    }
    return named;
  }

  #guide({ wavelength }) {
    const x = wavelength * this.#stretch;
    return { ...FULL_HEIGHT, type: "line", x0: x, x1: x, line: { color: colour("guide"), width: 1, dash: "2px,3px" } };
  }

  // Plotly reads markup in labels, so only the server's own list of lines is drawn here, never a sender's text.
  #label({ name, wavelength }) {
    const place = { x: wavelength * this.#stretch, y: 1, yref: "paper", yanchor: "bottom", textangle: -90 };
    return { ...place, text: name, showarrow: false, font: { size: 11 } };
  }
}

const FULL_HEIGHT = { yref: "paper", y0: 0, y1: 1, layer: "below" };
const fluxLine = (steps) => ({ color: colour("flux"), width: 1.1, shape: steps ? "hvh" : "linear" });

/** Where there are no pixels the model is a guess, and its lines would pass for the spectrum's. */
function whereObserved(preview) {
  return { ...preview, model: preview.model.map((value, i) => (preview.flux[i] === null ? null : value)) };
}

function around({ rest: [first, last] }) {
  const context = Math.max(CONTEXT, 0.8 * (last - first));
  return [first - context, last + context];
}

function axis(range, options) {
  const lines = { showline: true, linecolor: colour("guide"), gridcolor: colour("grid"), zeroline: false };
  return { range, ticks: "outside", ticklen: 3, tickcolor: colour("guide"), ...lines, ...options };
}

function frameOf(node, margin) {
  const font = { family: style.fontFamily, size: 12, color: colour("faint") };
  return { width: node.clientWidth, height: node.clientHeight, margin, font, showlegend: false };
}
