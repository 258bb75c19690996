// The words around the plot: title, summary, facts, links, group and history.

import { alertLink, badge, badgesOf, byId, count, date, element, fill, pValue, say, table, time, words } from "./dom.js";

/** `summaries` has the summary as it reads in each frame, once the record has come. */
export function headline(row, summaries, frame) {
  const summary = summaries?.[frame] ?? row.summary;
  document.title = `${row.subject} · novelty-broker`;
  fill(byId("title"), element("span", {}, row.subject), badgesOf(row));
  fill(byId("summary"), summary, summary !== row.summary && element("small", {}, " (observed frame)"));
}

export function describe(detail) {
  const { record } = detail;
  say(byId("absent"), detail.absent && `No plot: ${detail.absent}.`);
  say(
    byId("suspect"),
    record.instrument_notice && [
      "Suspect: ",
      alertLink(record.instrument_notice, "an instrument notice"),
      " traces this alert to a fault that other spectra share.",
    ],
  );
  fill(byId("group"), record.group && members(record.group, detail.members));
  fill(byId("history"), record.change && history(record, detail.epochs));
  fill(byId("facts"), facts(detail));
}

function facts({ row, record, metadata, links }) {
  const { group, match, change, known } = record;
  const placed = Object.keys(links).length > 0;
  const error = given(match?.redshift_error, (sigma) => ` ± ${figures(sigma, 1)}`) || "";
  const foundRedshift = given(match?.redshift, (z) => z.toFixed(4) + error);
  return [
    section(group ? "The group" : "At a glance", [
      ["p-value", record.p_value !== null && element("strong", {}, pValue(record.p_value))],
      ["Members", group && count(group.size)],
      ["Redshift", group ? group.redshift_range?.map((z) => z.toFixed(3)).join(" to ") : (record.redshift?.toFixed(4) ?? "none given")],
      ["Found at z", !record.looks_like && foundRedshift],
      ["S/N", record.snr?.toFixed(1)],
      ["Flags", record.flags.length ? element("span", { className: "flags" }, record.flags.map(badge)) : "none"],
    ]),
    section("Looks like", [
      ["Name", record.looks_like && element("strong", {}, words(record.looks_like), row.doubtful && "?")],
      ["Confidence", given(match?.confidence, (p) => `${Math.floor(100 * p + 1e-9)}%${row.doubtful ? ", doubtful" : ""}`)],
      ["Type", [match?.type, match?.subtype && `(${match.subtype})`].filter(Boolean).join(" ")],
      ["Phase", given(match?.phase, (days) => `${signed(days, 0)} days`)],
      ["Redshift", record.looks_like && foundRedshift],
      ["Velocity", given(match?.velocity, (speed) => `${signed(speed, 0)} km/s`)],
      ["Light", given(match?.light_share, (share) => `${figures(100 * share, 2)}%`)],
      ["Significance", given(match?.significance, (sigma) => `${sigma.toFixed(1)}σ`)],
      ["Runner-up", given(match?.runner_up, words)],
    ]),
    section("In your catalogues", [
      ["Name", known && element("strong", {}, known.name)],
      ["Separation", known && `${known.separation.toFixed(1)}″`],
      ["Catalogue", known?.catalog],
    ]),
    section("The change", [
      ["Direction", change?.direction],
      ["Interval", given(change?.days, (days) => `${count(Math.round(days))} days`)],
      ["Brightness", given(change?.brightness_ratio, (ratio) => `×${ratio.toFixed(2)}`)],
    ]),
    section(group ? "Most typical member" : "Observation", [
      ["Spectrum", group && record.spectrum_id],
      ["Redshift", group && record.redshift?.toFixed(4)],
      ["Position", placed && `${record.ra.toFixed(5)}° ${signed(record.dec, 5)}°`],
      ["File", row.file],
      ["Object", record.object_id],
      ["Class", record.spectral_class],
      ["Survey", [record.survey, record.program].filter(Boolean).join(", ")],
      ["Exposure", record.exposure_id],
      ["Fibre", record.fiber?.toString()],
      ["Observed", time(record.observed_at)],
    ]),
    placed && element("p", { className: "links" }, skyLinks(links)),
    section("Scoring", [
      ["Population", record.population],
      ["Velocity offset", given(record.velocity_offset, (speed) => `${signed(speed, 0)} km/s`)],
      ["Fisher score", figures(record.fisher_score)],
      ["Normalized", figures(record.fisher_score_normalized)],
      ["Cluster", record.cluster?.toString()],
      ["Model", record.model_version],
      ["Issued", time(record.issued_at)],
      ["Alert", record.alert_id && alertLink(record.alert_id, record.alert_id.slice(0, 12))],
    ]),
    section("From the sender", metadata),
  ];
}

function section(title, pairs) {
  const known = pairs.filter(([, value]) => value);
  const terms = known.flatMap(([term, value]) => [element("dt", {}, term), element("dd", {}, value)]);
  return known.length > 0 && element("div", {}, element("h3", {}, title), element("dl", {}, terms));
}

function skyLinks(links) {
  return Object.entries(links).map(([site, href]) => element("a", { href, target: "_blank", rel: "noreferrer" }, site));
}

function members(group, extras) {
  const rows = group.members.map((member, index) => {
    const { id, links } = extras[index];
    const placed = Object.keys(links).length > 0;
    return [
      id ? alertLink(id, member.spectrum_id) : member.spectrum_id,
      pValue(member.p_value),
      member.redshift?.toFixed(4),
      placed && member.ra.toFixed(5),
      placed && signed(member.dec, 5),
      element("span", { className: "sites" }, skyLinks(links)),
    ];
  });
  const cut = rows.length < group.size ? ` The alert lists ${count(rows.length)} of ${count(group.size)}.` : "";
  return [
    element("h3", {}, "Members"),
    element("p", {}, `In common: ${group.shared}.${cut}`),
    table(["Spectrum", "p-value", "Redshift", "RA", "Dec", ""], rows),
  ];
}

function history({ spectrum_id, change }, ids) {
  const roles = new Map().set(change.earlier.spectrum_id, "earlier").set(spectrum_id, "later");
  const rows = change.history.map((visit, index) => [
    ids[index] ? alertLink(ids[index], visit.spectrum_id) : visit.spectrum_id,
    date(visit.observed_at),
    visit.survey,
    visit.spectral_class,
    visit.redshift?.toFixed(4),
    given(visit.brightness, (ratio) => `×${ratio.toFixed(2)}`),
    given(roles.get(visit.spectrum_id), badge),
  ]);
  const headings = ["Spectrum", "Observed", "Survey", "Class", "Redshift", "Brightness", "Drawn"];
  return [element("h3", {}, "History"), table(headings, rows)];
}

const given = (value, format) => value !== null && value !== undefined && format(value);
const figures = (number, digits = 4) => number?.toLocaleString("en", { maximumSignificantDigits: digits });
const signed = (number, decimals) => `${number < 0 ? "−" : "+"}${Math.abs(number).toFixed(decimals)}`;
