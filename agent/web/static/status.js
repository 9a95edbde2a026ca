// The signed-in account and the scanner's status, which every view shares.
import { getJson } from "./api.js";
import { startPolling } from "./polling.js";

const ROLES = ["viewer", "receptionist", "admin"];
const INTERVAL_MS = 300, STALE_AFTER_MS = 3000;
const statusEvents = new EventTarget();

/** The latest response of `api/status`, with `isStale`. */
export let scannerStatus = null;

export const hasRole = (role) => ROLES.indexOf(scannerStatus.account.role) >= ROLES.indexOf(role);

/** Calls `listener(scannerStatus)` now and after each update, until `signal` aborts. */
export function subscribeStatus(listener, signal) {
  statusEvents.addEventListener("update", () => listener(scannerStatus), { signal });
  if (scannerStatus) listener(scannerStatus);
}

function publishStatus(status) {
  scannerStatus = status;
  statusEvents.dispatchEvent(new Event("update"));
}

export function startStatusPolling(signal) {
  scannerStatus = null;
  startPolling({
    load: () => getJson("status"),
    render: (status) => publishStatus({ ...status, isStale: false }),
    onStale: () => scannerStatus && publishStatus({ ...scannerStatus, isStale: true }),
    intervalMs: INTERVAL_MS,
    staleAfterMs: STALE_AFTER_MS,
    signal,
  });
}
