import { getJson } from "../api.js";
import { createCard, createDetails, createHeading, createTag, html, updateList } from "../dom.js";
import { createDoorTags } from "../door.js";
import { formatCode, formatCount, formatDateTime, formatDuration, joinParts } from "../format.js";
import { startPolling } from "../polling.js";
import { scannerStatus, subscribeStatus } from "../status.js";

const SITE_STATUS_LABELS = { in_step: "Synchronised", catching_up: "Synchronising" };
const WARNING_TEXTS = {
  dirty_window: "The scanner’s window looks dirty. Clean it with a soft, dry cloth.",
  mirrored_scanner: "This scanner’s images look mirrored. Check its profile.",
};
const CONNECTION_TEXTS = {
  offline: "It has disconnected from the broker. These are its last known values.",
  stale: "There is no current report from it. These are its last known values.",
};

export const formatWarning = (code) => WARNING_TEXTS[code] ?? formatCode(code);

function createHealthTag({ connection, state }) {
  if (connection === "offline") return createTag("Offline", "no_match");
  if (connection !== "online" || !state) return createTag("Unknown");
  if (state.fault) return createTag("Fault", "fault");
  return state.warnings.length ? createTag("Warning", "retry") : createTag("Healthy", "match");
}

function formatLag(member) {
  if (!member || member.lag_s === null) return "Unknown";
  return member.lag_s ? `${formatDuration(member.lag_s)} behind` : "None";
}

function createScannerCard(scanner) {
  const { name, connection, state, member } = scanner, isCurrent = connection === "online";
  const doorTags = createDoorTags(state?.door);
  return createCard([name, scanner.is_local && html.span({ class: "muted" }, " (this scanner)")], createHealthTag(scanner),
    !isCurrent && html.p({ class: "muted" }, CONNECTION_TEXTS[connection]),
    state?.fault && html.p({ class: "note fault" }, formatCode(state.fault)),
    state?.warnings.map((code) => html.p({ class: "note" }, formatWarning(code))),
    createDetails([
      doorTags.length > 0 && ["Door", isCurrent ? html.span({ class: "tags" }, doorTags) : "Unknown"],
      state && ["Gallery", joinParts(formatCount(state.enrolled, "person", "people"),
        state.unusable_captures && formatCount(state.unusable_captures, "unusable sample"),
        state.pending_templates && `${formatCount(state.pending_templates, "template")} to rebuild`,
        state.conflicts && formatCount(state.conflicts, "conflict"))],
      state && ["Site", state.site ? SITE_STATUS_LABELS[state.site] ?? formatCode(state.site) : "Not a member"],
      (member || state?.site) && ["Site lag", formatLag(member)],
      ["Version", state?.version ?? member?.version ?? "0.1"],
      state && ["Device", joinParts(state.model, state.origin !== "live" && state.origin, `matcher ${state.matcher}`)],
      isCurrent && state?.started && ["Started", formatDateTime(state.started)],
    ]));
}

export function renderScanners({ signal }) {
  const grid = html.div({ class: "grid" });
  let scanners = [], isStale = false;
  const updateGrid = () => updateList(grid,
    isStale || scannerStatus.isStale ? scanners.map((scanner) => ({ ...scanner, connection: "stale" })) : scanners, createScannerCard);
  startPolling({
    load: () => getJson("scanners"),
    render(response) {
      [scanners, isStale] = [response.scanners, false];
      updateGrid();
    },
    onStale() {
      isStale = true;
      updateGrid();
    },
    intervalMs: 1000,
    staleAfterMs: 3500,
    signal,
  });
  subscribeStatus(updateGrid, signal);
  return html.div({ class: "stack" }, createHeading("Scanners"), grid);
}
