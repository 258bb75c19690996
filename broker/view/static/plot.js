// The spectrum over its model, the residual below, and a close-up of each responsible range.

import { FULL_HEIGHT, axis, colour, frameOf, plain, shade } from "./axes.js";
import { drawCommon } from "./common.js";
import { byId, date, element, fill, say, words } from "./dom.js";

const MARGIN = { l: 56, r: 10, t: 54, b: 42 };
const LABEL_PIXELS = 13; // the least room between two line names
const SHADE_PIXELS = 7; // a narrower range would hide behind its own line
const WEAK_LINES_SPAN = 1500; // weak lines are named in a view of fewer Å than this
const CONTEXT = 45; // Å shown on each side of a range, at the least
const CONTEXT_POINTS = 12; // and points with a flux, which reaches across gaps and coarse bins
const CONFIG = { displayModeBar: false, doubleClick: false, showTips: false };

export class Plot {
  observed = false;
  #node = byId("plot");
  #record = null;
  #wavelength = []; // at rest
  #seen = []; // those of the wavelengths that have a flux
  #curves = []; // what the upper panel draws: the spectrum, then its models
  #residuals = []; // what the lower panel draws
  #noise = [];
  #lines = [];
  #features = [];
  #redshift = null; // null if there is none, and the wavelengths are as observed
  #span = null; // the rest-frame range in view, when zoomed
  #heights = {}; // vertical ranges that the user chose
  #focus = -1; // the feature zoomed to

  constructor() {
    new ResizeObserver(() => this.draw()).observe(this.#node);
    new ResizeObserver(() => this.#record && drawCommon(this.#record)).observe(byId("common-plot"));
  }

  show(spectrum, record) {
    this.#record = record;
    this.#wavelength = spectrum?.preview.wavelength ?? [];
    this.#seen = this.#wavelength.filter((_, i) => spectrum.preview.flux[i] !== null);
    this.#features = [];
    byId("figure").hidden = !this.#seen.length;
    drawCommon(record);
    if (this.#seen.length) {
      this.#redshift = spectrum.redshift;
      this.#noise = spectrum.preview.noise.map((value) => value ?? 0);
      [this.#curves, this.#residuals] = curvesOf(spectrum, record);
      const matched = spectrum.preview.lines.map(([name, wavelength]) => ({ name, wavelength, matched: true }));
      this.#lines = [...matched, ...spectrum.lines];
      // An instrument's fault is fixed in the observed frame, whichever member is drawn.
      const shifted = (feature) => ({ ...feature, rest: feature.observed.map((end) => end / (1 + this.#redshift)) });
      this.#features = (record.kind === "instrument" ? record.features.map(shifted) : record.features) ?? [];
      this.#drawLegend();
    }
    this.#look(-1);
  }

  /** Zoom to a feature by its rank, and bring the plot into sight. Any other number shows the whole spectrum. */
  zoomTo(index) {
    this.#look(index);
    byId("view").scrollIntoView({ block: "nearest" });
  }

  zoomToNext() {
    this.zoomTo(this.#focus + 1);
  }

  draw() {
    byId("rest").ariaPressed = !this.observed;
    byId("observed").ariaPressed = this.observed;
    byId("reset").disabled = !this.#span && !Object.keys(this.#heights).length;
    if (!this.#seen.length || !this.#node.clientWidth) return;
    const focused = this.#features[this.#focus];
    say(byId("range"), focused && [`Range ${this.#focus + 1} of ${this.#features.length}: `, this.#caption(focused)]);
    this.#drawCloseups();
    this.#drawMain();
  }

  #look(index) {
    const feature = this.#features[index];
    this.#focus = feature ? index : -1;
    this.#span = feature ? this.#around(feature) : null;
    this.#heights = {};
    this.draw();
  }

  get #stretch() {
    return this.observed ? 1 + this.#redshift : 1;
  }

  #drawLegend() {
    const entry = (className, label) => element("span", { className }, label);
    const signs = new Set(this.#features.map(({ sign }) => sign));
    fill(
      byId("legend"),
      this.#curves.map(({ style, label }) => entry(`curve ${style}`, label)),
      this.#residuals.length > 0 && entry("noise", "±1σ noise"),
      [...signs].map((sign) => entry(sign, sign)),
    );
  }

  #drawMain() {
    const span = this.#span ?? [this.#seen[0], this.#seen.at(-1)];
    const [zoomed, hasModel] = [Boolean(this.#span), this.#residuals.length > 0];
    const pixels = this.#node.clientWidth - MARGIN.l - MARGIN.r;
    const named = this.#namedLines(span, pixels);
    const focused = this.#features[this.#focus];
    const below = this.#noise.map((value) => -value);
    const band = { yaxis: "y2", line: { width: 0 }, hoverinfo: "skip" };
    const lower = [
      this.#trace("−1σ", below, band),
      this.#trace("+1σ", this.#noise, { ...band, fill: "tonexty", fillcolor: colour("noise") }),
      ...this.#traces(this.#residuals, zoomed, { yaxis: "y2" }),
    ];
    const frame = this.observed || this.#redshift === null ? "Observed" : "Rest";
    const title = { text: `${frame} wavelength (Å)`, standoff: 6 };
    const layout = {
      ...frameOf(this.#node, MARGIN),
      xaxis: this.#wavelengthAxis(span, { anchor: hasModel ? "y2" : "y", title }),
      yaxis: axis(this.#heights.yaxis ?? this.#fit(valuesOf(this.#curves), span, focused), {
        domain: [hasModel ? 0.27 : 0, 1],
        title: { text: "Flux / median" },
      }),
      yaxis2: axis(this.#heights.yaxis2 ?? this.#fit([...valuesOf(this.#residuals), below, this.#noise], span, focused), {
        domain: [0, 0.24],
        title: { text: this.#record.change ? "Difference" : "Residual" },
        nticks: 5,
        visible: hasModel,
      }),
      shapes: [...this.#shades(span, pixels), ...named.map((line) => this.#guide(line))],
      annotations: named.map((line) => this.#label(line)),
      hovermode: "x unified",
    };
    const fresh = !this.#node.on;
    Plotly.react(this.#node, [...this.#traces(this.#curves, zoomed), ...(hasModel ? lower : [])], layout, CONFIG);
    if (fresh) {
      this.#node.on("plotly_relayout", (change) => this.#dragged(change));
      this.#node.on("plotly_doubleclick", () => this.zoomTo(-1));
    }
  }

  /** After a drag, or a typed limit: keep what the user chose, and fit the rest to it. */
  #dragged(change) {
    const changed = (name) => `${name}.range[0]` in change || `${name}.range[1]` in change;
    const { layout } = this.#node;
    if (changed("xaxis")) [this.#span, this.#heights] = [layout.xaxis.range.map((x) => x / this.#stretch), {}];
    for (const name of ["yaxis", "yaxis2"].filter(changed)) this.#heights[name] = layout[name].range;
    this.#focus = -1;
    this.draw();
  }

  #drawCloseups() {
    const row = byId("closeups");
    // The buttons are kept, so that one that has the keyboard's focus does not lose it.
    for (const card of [...row.children].slice(this.#features.length)) {
      Plotly.purge(card.lastChild);
      card.remove();
    }
    for (let index = row.children.length; index < this.#features.length; index++) {
      const card = { type: "button", title: "Zoom to this range", onclick: () => this.zoomTo(index) };
      row.append(element("button", card, element("span", { className: "caption" }), element("div")));
    }
    this.#features.forEach((feature, index) => {
      const card = Object.assign(row.children[index], { ariaPressed: index === this.#focus });
      const [node, span] = [card.lastChild, this.#around(feature)];
      fill(card.firstChild, this.#caption(feature));
      const layout = {
        ...frameOf(node, { l: 34, r: 6, t: 2, b: 22 }),
        xaxis: this.#wavelengthAxis(span, { nticks: node.clientWidth < 200 ? 3 : 5, tickangle: 0 }),
        yaxis: axis(this.#fit(valuesOf(this.#curves), span, feature), { nticks: 4 }),
        shapes: this.#shades(span, node.clientWidth),
      };
      Plotly.react(node, this.#traces(this.#curves, true), layout, { staticPlot: true });
    });
  }

  #caption({ rest, sign, strength, line }) {
    const [first, last] = rest.map((end) => Math.round(end * this.#stretch));
    const headline = element("strong", { className: sign }, `${sign} ${Math.abs(strength).toFixed(1)}σ`);
    return [headline, element("span", {}, `${first}–${last} Å`, line && ` · ${line.replaceAll(" ", "\u00a0")}`)];
  }

  #traces(curves, steps, options) {
    return curves.map(({ name, style, values }) => {
      const line = { color: colour(style), width: 1.2, shape: steps && style === "flux" ? "hvh" : "linear" };
      return this.#trace(name, values, { line, opacity: style === "flux" ? 1 : 0.85, ...options });
    });
  }

  #trace(name, y, options) {
    const x = this.#wavelength.map((rest) => rest * this.#stretch);
    return { name, x, y, type: "scatter", mode: "lines", yhoverformat: ".3f", ...options };
  }

  #wavelengthAxis(span, options) {
    const range = span.map((rest) => rest * this.#stretch);
    const spike = { spikethickness: -2, spikecolor: colour("faint"), spikedash: "solid" };
    return axis(range, { tickformat: "~f", hoverformat: ".1f", showgrid: false, ...spike, ...options });
  }

  /** The wavelengths to show of a feature. */
  #around({ rest: [first, last] }) {
    const context = Math.max(CONTEXT, 0.8 * (last - first));
    const blue = this.#seen.filter((rest) => rest < first).slice(-CONTEXT_POINTS);
    const red = this.#seen.filter((rest) => rest > last).slice(0, CONTEXT_POINTS);
    const [start, end] = [Math.min(first, this.#seen[0]) - CONTEXT, Math.max(last, this.#seen.at(-1)) + CONTEXT];
    return [Math.max(start, Math.min(first - context, ...blue)), Math.min(end, Math.max(last + context, ...red))];
  }

  /** A vertical range for the view. Other lines may run off it, so that they don't flatten the feature in question. */
  #fit(series, span, feature) {
    const within = ([first, last]) =>
      series.flatMap((values) =>
        values.filter((y, i) => y !== null && first <= this.#wavelength[i] && this.#wavelength[i] <= last),
      );
    const all = within(span).sort((a, b) => a - b);
    if (!all.length) return [0, 2];
    const cut = Math.floor((feature ? 0.3 : span === this.#span ? 0 : 0.015) * all.length);
    const whole = feature ?? (span === this.#span ? null : this.#features[0]);
    const kept = [all[cut], all.at(-1 - cut), ...(whole ? within(whole.rest) : [])];
    const [low, high] = [Math.min(...kept), Math.max(...kept)];
    const room = high - low || 1;
    return [Math.max(all[0], low - 0.4 * room) - 0.05 * room, Math.min(all.at(-1), high + 0.6 * room) + 0.05 * room];
  }

  #shades(span, pixels) {
    const least = (SHADE_PIXELS * (span[1] - span[0])) / pixels;
    return this.#features.map(({ rest: [first, last], sign }) => {
      const pad = Math.max(0, least - (last - first)) / 2;
      return shade((first - pad) * this.#stretch, (last + pad) * this.#stretch, sign);
    });
  }

  /** As many lines as there is room to name: those in a responsible range, then the match's own, then by rank. */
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

  #guide({ wavelength, matched }) {
    const x = wavelength * this.#stretch;
    const line = { color: colour(matched ? "match" : "guide"), width: 1, dash: "2px,3px" };
    return { ...FULL_HEIGHT, type: "line", x0: x, x1: x, line };
  }

  #label({ name, wavelength, matched }) {
    const place = { x: wavelength * this.#stretch, y: 1, yref: "paper", yanchor: "bottom", textangle: -90 };
    return { ...place, text: plain(name), showarrow: false, font: { size: 11, color: colour(matched ? "match" : "faint") } };
  }
}

const valuesOf = (curves) => curves.map(({ values }) => values);

/** The curves of the upper panel and of the lower one. */
function curvesOf({ spectrum_id, preview: { flux, model, component } }, { group, change, looks_like, observed_at }) {
  // Where there are no pixels a model is a guess, and its lines would pass for the spectrum's.
  const curve = (name, style, value, label = name) => {
    return { name, style, label, values: flux.map((seen, i) => (seen === null ? null : value(i))) };
  };
  const dated = (name, when) => (when ? `${name}, ${date(when)}` : name);
  const own = change ? dated("later", observed_at) : group ? `member ${spectrum_id}` : "spectrum";
  const upper = [curve("spectrum", "flux", (i) => flux[i], own)];
  if (!model.length) return [upper, []];
  const lower = [curve("residual", "flux", (i) => flux[i] - model[i])];
  if (change) {
    upper.push(curve("earlier", "model", (i) => change.earlier_flux[i], dated("earlier", change.earlier.observed_at)));
  } else {
    upper.push(curve("model", "model", (i) => model[i]));
  }
  if (component?.length) {
    const name = words((!group && looks_like) || "match");
    // It goes under the model, and so shows only where it adds something.
    upper.splice(1, 0, curve("with the match", "match", (i) => model[i] + component[i], `model + ${name}`));
    lower.push(curve("match", "match", (i) => component[i]));
  }
  return [upper, lower];
}
