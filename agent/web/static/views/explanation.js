// Why a decision came out as it did.
import { getJson } from "../api.js";
import { createJpegUrl } from "../camera.js";
import { createTag, html } from "../dom.js";
import { OUTCOME_LABELS, capitalize, formatCode, formatSentence } from "../format.js";
import { openDialog } from "../forms.js";
import { createPersonLink } from "../people.js";
import { hasRole } from "../status.js";

const REASON_TEXTS = {
  not_admitted: "Not in a group that this scanner admits",
  suspended: "Their access is suspended",
  outside_validity: "Outside their validity period",
  outside_schedule: "Outside their group’s hours",
};
const PANEL_TITLES = { Reference: "Closest enrolled sample", Probe: "Presented finger" };

export function describeReason({ outcome, reason, message }) {
  if (outcome === "match") return null;
  return REASON_TEXTS[reason] ?? (message ? capitalize(message) : reason ? formatCode(reason) : "Not recognised");
}

export const formatScore = ({ score, threshold }) => score !== null && `score ${score.toFixed(1)}, needs ${threshold.toFixed(1)}`;

/** The threshold is at one third of the width. */
export const createScoreGauge = ({ score, threshold }) => score !== null &&
  html.div({ class: "gauge threshold" }, html.i({ style: { width: `${Math.min(100, Math.max(1, 33.3 * score / threshold))}%` } }));

function createSummary(decision) {
  const person = decision.person && [createPersonLink(decision.person, decision.person_id), decision.finger && ` (${decision.finger})`];
  if (decision.outcome === "match") return ["Recognised as ", person, ", and admitted."];
  const reason = formatSentence(describeReason(decision));
  if (person) return ["Recognised as ", person, `, but refused. ${reason}`];
  return decision.reason ? reason : "Not recognised: no enrolled finger is similar enough.";
}

function createPanel({ title, image }) {
  const [, name, legend] = /^(.*?)(?:: (.*))?$/.exec(title), caption = PANEL_TITLES[name] ?? name;
  return html.figure({}, html.h3({}, caption), html.img({ src: createJpegUrl(image), alt: `Image: ${caption}` }), legend && html.small({}, formatSentence(legend)));
}

export async function openExplanation(decision) {
  const panels = html.div({ class: "panels" }), showText = (text) => panels.replaceChildren(html.p({ class: "muted" }, text));
  openDialog("Why", [
    html.p({ class: "summary" }, createTag(OUTCOME_LABELS[decision.outcome], decision.outcome), " ", createSummary(decision)),
    html.div({ class: decision.outcome }, createScoreGauge(decision), html.small({}, capitalize(formatScore(decision)))),
    panels,
  ], { className: "wide" }).tabIndex = 0;
  if (!hasRole("receptionist")) return showText("Finger images need the role receptionist.");
  showText("Drawing…");
  try {
    panels.replaceChildren(...(await getJson(`decisions/${decision.id}/explanation`)).panels.map(createPanel));
  } catch (error) {
    showText(formatSentence(error.message));
  }
}
