// What the members of a group have in common: how they depart from their models.

import { axis, colour, frameOf, shade } from "./axes.js";
import { byId } from "./dom.js";

export function drawCommon({ group, features }) {
  const residual = group?.residual;
  const node = byId("common-plot");
  byId("common").hidden = !residual;
  if (!residual) return;
  const { frame, wavelength: x, peaks } = residual;
  byId("common").querySelector(".peak").hidden = !peaks.length;
  const band = { x, mode: "lines", line: { width: 0 } };
  const traces = [
    { ...band, y: residual.low },
    { ...band, y: residual.high, fill: "tonexty", fillcolor: colour("noise") },
    { name: "median", x, y: residual.strength, mode: "lines", line: { color: colour("flux"), width: 1.5 } },
    {
      name: "peaks",
      x: peaks.map(([wavelength]) => wavelength),
      y: peaks.map(([, strength]) => strength),
      mode: "markers",
      marker: { color: colour("model"), size: 5, opacity: 0.7 },
    },
  ];
  const title = { text: `${frame === "rest" ? "Rest" : "Observed"} wavelength (Å)`, standoff: 6 };
  const layout = {
    ...frameOf(node, { l: 56, r: 10, t: 6, b: 42 }),
    xaxis: axis([x[0], x.at(-1)], { title, tickformat: "~f", showgrid: false }),
    yaxis: axis(undefined, { title: { text: "Residual (σ)" }, zeroline: true, zerolinecolor: colour("guide") }),
    shapes: features.map((feature) => shade(...feature[frame], feature.sign)),
  };
  Plotly.react(node, traces, layout, { staticPlot: true });
}
