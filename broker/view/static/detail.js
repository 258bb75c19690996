// The words around the plot: title, summary, facts, links and group.

import { alertLink, badge, byId, count, element, fill, pValue } from "./dom.js";

const SIMBAD_RADIUS_ARCSEC = 10;

export function describe({ alert, spectrum, metadata, member_alerts }) {
  const name = alert.group ? `${count(alert.group.size)} spectra` : alert.spectrum_id;
  document.title = `${name} · novelty-broker`;
  fill(byId("title"), element("span", {}, name), badge(alert.kind), alert.purpose !== "science" && badge(alert.purpose));
  fill(byId("summary"), alert.summary);
  fill(byId("shown"), alert.group && spectrum ? `member ${spectrum.spectrum_id}` : "spectrum");
  byId("suspect").hidden = !alert.instrument_notice;
  fill(
    byId("suspect"),
    "Suspect: ",
    alertLink(alert.instrument_notice, "an instrument notice"),
    " traces this alert to a fault that other spectra share.",
  );
  fill(byId("group"), alert.group && members(alert.group, member_alerts));
  fill(byId("facts"), facts(alert, metadata));
}

function facts(alert, metadata) {
  const placed = alert.ra !== null && alert.dec !== null;
  return [
    section(alert.group ? "The group" : "At a glance", [
      ["p-value", element("strong", {}, pValue(alert.p_value))],
      ["Members", alert.group && count(alert.group.size)],
      ["Redshift", !alert.group && alert.redshift?.toFixed(4)],
      ["S/N", alert.snr?.toFixed(1)],
      ["Flags", alert.flags.length ? alert.flags.map(flag) : "none"],
    ]),
    section(alert.group ? "Most typical member" : "Observation", [
      ["Spectrum", alert.group && alert.spectrum_id],
      ["Redshift", alert.group && alert.redshift?.toFixed(4)],
      ["RA", placed && `${alert.ra.toFixed(5)}°`],
      ["Dec", placed && `${signed(alert.dec)}°`],
      ["Object", alert.object_id],
      ["Class", alert.spectral_class],
      ["Survey", [alert.survey, alert.program].filter(Boolean).join(", ")],
      ["Exposure", alert.exposure_id],
      ["Fibre", alert.fiber?.toString()],
      ["Observed", time(alert.observed_at)],
    ]),
    placed && element("p", { className: "links" }, skyLinks(alert)),
    section("Scoring", [
      ["Fisher score", figures(alert.fisher_score)],
      ["Normalized", figures(alert.fisher_score_normalized)],
      ["Cluster", alert.cluster?.toString()],
      ["Model", alert.model_version],
      ["Issued", time(alert.issued_at)],
      ["Alert", alertLink(alert.alert_id, alert.alert_id.slice(0, 12))],
    ]),
    section("From the sender", metadata),
  ];
}

function section(title, pairs) {
  const known = pairs.filter(([, value]) => value);
  const terms = known.flatMap(([term, value]) => [element("dt", {}, term), element("dd", {}, value)]);
  return known.length > 0 && element("div", {}, element("h3", {}, title), element("dl", {}, terms));
}

function skyLinks({ ra, dec }) {
  [ra, dec] = [ra.toFixed(6), dec.toFixed(6)];
  const sites = [
    ["SkyServer", "https://skyserver.sdss.org/dr18/VisualTools/explore/summary", { ra, dec }],
    ["Legacy Survey", "https://www.legacysurvey.org/viewer", { ra, dec, zoom: 16, mark: `${ra},${dec}` }],
    [
      "SIMBAD",
      "https://simbad.cds.unistra.fr/simbad/sim-coo",
      { Coord: `${ra} ${dec < 0 ? "" : "+"}${dec}`, Radius: SIMBAD_RADIUS_ARCSEC, "Radius.unit": "arcsec" },
    ],
  ];
  return sites.map(([name, address, query]) =>
    element("a", { href: `${address}?${new URLSearchParams(query)}`, target: "_blank", rel: "noreferrer" }, name),
  );
}

function members(group, alertIds) {
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  const rows = group.members.map((member, index) => {
    const placed = member.ra !== null && member.dec !== null;
    return row("td", [
      alertIds[index] ? alertLink(alertIds[index], member.spectrum_id) : member.spectrum_id,
      member.p_value !== null && pValue(member.p_value),
      member.redshift?.toFixed(4),
      member.ra?.toFixed(5),
      member.dec !== null && signed(member.dec),
      placed && element("span", { className: "sites" }, skyLinks(member)),
    ]);
  });
  const cut = rows.length < group.size ? ` The alert lists ${count(rows.length)} of ${count(group.size)}.` : "";
  return [
    element("h3", {}, "Members"),
    element("p", {}, `In common: ${group.shared}.${cut}`),
    element("table", {}, row("th", ["Spectrum", "p-value", "Redshift", "RA", "Dec", ""]), rows),
  ];
}

const flag = (name) => element("span", { className: "badge flag" }, name.replaceAll("_", " "));
const figures = (number) => number?.toLocaleString("en", { maximumSignificantDigits: 4 });
const signed = (degrees) => `${degrees < 0 ? "−" : "+"}${Math.abs(degrees).toFixed(5)}`;
const time = (iso) => iso && `${new Date(iso).toISOString().slice(0, 16).replace("T", " ")} UTC`;
