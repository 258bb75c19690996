// The spectrum over its model, the residual below, and a close-up of each responsible range.

import { FULL_HEIGHT, axis, colour, frameOf, plain, shade } from "./axes.js";
import { drawCommon } from "./common.js";
import { byId, date, element, fill, say, words } from "./dom.js";

const MARGIN = { l: 56, r: 10, t: 54, b: 42 };
const LABEL_PIXELS = 13; // the least room between two line names
const SHADE_PIXELS = 7; // a narrower range would hide behind its own line
const WEAK_LINES_SPAN = 1500; // weak lines are named in a view of fewer Å than this
const CONFIG = { displayModeBar: false, doubleClick: false, showTips: false };

export class Plot {
  observed = false;
  #node = byId("plot");
  #record = null;
  #spectrum = null; // The server gives the preview, and the span and heights of the whole view and of each feature.
  #curves = []; // what the upper panel draws: the spectrum, then its models
  #residuals = []; // what the lower panel draws
  #lines = [];
  #view = null; // the rest-frame `span` that is shown, and the heights of the `upper` and the `lower` panel

  constructor() {
    new ResizeObserver(() => this.draw()).observe(this.#node);
    new ResizeObserver(() => this.#record && drawCommon(this.#record)).observe(byId("common-plot"));
  }

  show(spectrum, record) {
    [this.#spectrum, this.#record] = [spectrum, record];
    byId("figure").hidden = !spectrum;
    drawCommon(record);
    if (!spectrum) return;
    [this.#curves, this.#residuals] = curvesOf(spectrum, record);
    const matched = spectrum.preview.lines.map(([name, wavelength]) => ({ name, wavelength, matched: true }));
    this.#lines = [...matched, ...spectrum.lines];
    this.#view = spectrum.whole;
    this.#drawLegend();
    this.draw();
  }

  /** Zoom to a feature by its rank, and bring the plot into sight. Any other number shows the whole spectrum. */
  zoomTo(index) {
    this.#view = this.#features[index] ?? this.#spectrum?.whole;
    this.draw();
    byId("view").scrollIntoView({ block: "nearest" });
  }

  zoomToNext() {
    this.zoomTo(this.#features.indexOf(this.#view) + 1);
  }

  draw() {
    if (!this.#spectrum || !this.#node.clientWidth) return;
    byId("rest").disabled = this.#spectrum.preview.frame === "observed";
    for (const frame of ["rest", "observed"]) byId(frame).ariaPressed = frame === this.#frame;
    byId("reset").disabled = this.#view === this.#spectrum.whole;
    const rank = this.#features.indexOf(this.#view) + 1;
    say(byId("range"), rank > 0 && [`Range ${rank} of ${this.#features.length}: `, this.#caption(this.#view)]);
    say(byId("left-out"), this.#spectrum.left_out[this.#frame]);
    this.#drawCloseups();
    this.#drawMain();
  }

  get #features() {
    return this.#spectrum?.features ?? [];
  }

  get #frame() {
    return this.observed ? "observed" : this.#spectrum.preview.frame;
  }

  get #stretch() {
    return this.observed ? 1 + this.#spectrum.preview.redshift : 1;
  }

  #drawLegend() {
    const entry = (className, label) => element("span", { className }, label);
    const signs = new Set(this.#features.map(({ sign }) => sign));
    fill(
      byId("legend"),
      this.#curves.map(({ style, label }) => entry(`curve ${style}`, label)),
      this.#leftOut().length > 0 && entry("curve left-out", "not judged"),
      this.#residuals.length > 0 && entry("noise", "±1σ noise"),
      [...signs].map((sign) => entry(sign, sign)),
    );
  }

  #drawMain() {
    const { span, upper, lower } = this.#view;
    const { noise, redshift } = this.#spectrum.preview;
    const [zoomed, hasModel] = [this.#view !== this.#spectrum.whole, this.#residuals.length > 0];
    const pixels = this.#node.clientWidth - MARGIN.l - MARGIN.r;
    const named = this.#namedLines(span, pixels);
    const band = { yaxis: "y2", line: { width: 0 }, hoverinfo: "skip" };
    const sigmas = (sign) => noise.map((value) => sign * value);
    const below = [
      this.#trace("−1σ", sigmas(-1), band),
      this.#trace("+1σ", sigmas(1), { ...band, fill: "tonexty", fillcolor: colour("noise") }),
      ...this.#traces(this.#residuals, zoomed, { yaxis: "y2" }),
    ];
    const text = this.#frame === "rest" ? `Rest wavelength (Å), at z = ${redshift.toFixed(4)}` : "Observed wavelength (Å)";
    const layout = {
      ...frameOf(this.#node, MARGIN),
      xaxis: this.#wavelengthAxis(span, { anchor: hasModel ? "y2" : "y", title: { text, standoff: 6 } }),
      yaxis: axis([...upper], {
        domain: [hasModel ? 0.27 : 0, 1],
        title: { text: "Flux / median" },
      }),
      yaxis2: axis([...lower], {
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
    Plotly.react(this.#node, [...this.#traces(this.#curves, zoomed), ...this.#leftOut(), ...(hasModel ? below : [])], layout, CONFIG);
    if (fresh) {
      this.#node.on("plotly_relayout", (change) => this.#dragged(change));
      this.#node.on("plotly_doubleclick", () => this.zoomTo(-1));
    }
  }

  /** After a drag, or a typed limit: keep what the user chose, and fit the rest to it. */
  #dragged(change) {
    const { layout, data } = this.#node;
    const changed = (name) => `${name}.range[0]` in change || `${name}.range[1]` in change;
    const [first, last] = layout.xaxis.range;
    const heights = (name, traces) => {
      const values = traces.flatMap(({ x, y }) => y.filter((value, i) => value !== null && first <= x[i] && x[i] <= last));
      if (changed(name) || !changed("xaxis") || !values.length) return layout[name].range;
      const [low, high] = [Math.min(...values), Math.max(...values)];
      return [low - 0.05 * (high - low || 1), high + 0.05 * (high - low || 1)];
    };
    const [upper, lower] = [data.filter(({ yaxis }) => !yaxis), data.filter(({ yaxis }) => yaxis)];
    const span = [first / this.#stretch, last / this.#stretch];
    this.#view = { span, upper: heights("yaxis", upper), lower: heights("yaxis2", lower) };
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
      const card = Object.assign(row.children[index], { ariaPressed: feature === this.#view });
      const [node, span] = [card.lastChild, feature.span];
      fill(card.firstChild, this.#caption(feature));
      const layout = {
        ...frameOf(node, { l: 34, r: 6, t: 2, b: 22 }),
        xaxis: this.#wavelengthAxis(span, { nticks: node.clientWidth < 200 ? 3 : 5, tickangle: 0 }),
        yaxis: axis([...feature.upper], { nticks: 4 }),
        shapes: this.#shades(span, node.clientWidth),
      };
      Plotly.react(node, [...this.#traces(this.#curves, true), ...this.#leftOut()], layout, { staticPlot: true });
    });
  }

  #caption({ [this.#frame]: ends, sign, strength, line }) {
    const [first, last] = ends.map(Math.round);
    const headline = element("strong", { className: sign }, `${sign} ${Math.abs(strength).toFixed(1)}σ`);
    return [headline, element("span", {}, `${first}–${last} Å`, line && ` · ${line.replaceAll(" ", "\u00a0")}`)];
  }

  #traces(curves, steps, options) {
    return curves.map(({ name, style, values }) => {
      const line = { color: colour(style), width: 1.2, shape: steps && style === "flux" ? "hvh" : "linear" };
      return this.#trace(name, values, { line, opacity: style === "flux" ? 1 : 0.85, ...options });
    });
  }

  /** One faint curve for all the stretches that were not judged. Each point tells its reason to the pointer. */
  #leftOut() {
    const stretches = this.#spectrum.preview.left_out.filter(({ flux }) => flux.length);
    const joined = (part) => stretches.flatMap((stretch) => [...part(stretch), null]);
    const text = joined(({ flux, reason }) => flux.map(() => plain(reason)));
    const wavelength = stretches.flatMap(({ wavelength }) => [...wavelength, wavelength.at(-1)]);
    const options = { text, line: { color: colour("left-out"), width: 1.2 } };
    return stretches.length ? [this.#trace("not judged", joined(({ flux }) => flux), options, wavelength)] : [];
  }

  #trace(name, y, options, wavelength = this.#spectrum.preview.wavelength) {
    const x = wavelength.map((rest) => rest * this.#stretch);
    return { name, x, y, type: "scatter", mode: "lines", yhoverformat: ".3f", ...options };
  }

  #wavelengthAxis(span, options) {
    const range = span.map((rest) => rest * this.#stretch);
    const spike = { spikethickness: -2, spikecolor: colour("faint"), spikedash: "solid" };
    return axis(range, { tickformat: "~f", hoverformat: ".1f", showgrid: false, ...spike, ...options });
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

/** The curves of the upper panel and of the lower one. */
function curvesOf({ spectrum_id, doubt, preview: { flux, model, component } }, { group, change, looks_like, observed_at }) {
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
    const isAsObserved = change.earlier_flux.every((value, i) => value === null || Math.abs(value - model[i]) < 0.002);
    const label = dated("earlier", change.earlier.observed_at) + (isAsObserved ? "" : ", on the later one's flux scale");
    upper.push(curve("earlier", "model", (i) => model[i], label));
  } else {
    upper.push(curve("model", "model", (i) => model[i]));
  }
  if (component?.length) {
    const name = words((!group && looks_like) || "match");
    // It goes under the model, and so shows only where it adds something.
    upper.splice(1, 0, curve("with the match", "match", (i) => model[i] + component[i], `model + ${name}${doubt}`));
    lower.push(curve("match", "match", (i) => component[i]));
  }
  return [upper, lower];
}
