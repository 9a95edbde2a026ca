// Periodic requests, and the banner that marks their data as stale.
import { html, updateContent } from "./dom.js";
import { formatSentence, formatTime } from "./format.js";

const RETRY_INTERVAL_MS = 1000;

/** By poller: why its data is stale, and when it was last current. */
const failures = new Map();

function updateBanner() {
  document.body.classList.toggle("stale", failures.size > 0);
  const [failure = null] = failures.values();
  updateContent(document.querySelector("#stale-banner"), failure, () => failure && html.p({},
    html.b({}, formatSentence(failure.message)),
    failure.updatedAt && ` This page is out of date: it shows ${formatTime(failure.updatedAt)}.`,
    " Retrying…"));
}

/**
 * Calls `render(await load())` every `intervalMs` while the tab is visible, until `signal` aborts.
 * The data is stale while `load` fails or exceeds `staleAfterMs`; `onStale` is then called.
 * Returns a function that polls at once, and discards the response to any earlier request.
 */
export function startPolling({ load, render, intervalMs, signal, staleAfterMs = null, onStale = () => {} }) {
  let pollTimer, staleTimer, updatedAt = null, requestCount = 0;

  function markStale(message) {
    failures.set(poll, { message, updatedAt });
    updateBanner();
    onStale();
  }

  function cancelPending() {
    clearTimeout(pollTimer);
    clearTimeout(staleTimer);
    return ++requestCount;
  }

  async function poll() {
    const requestNumber = cancelPending();
    if (signal.aborted || (document.hidden && updatedAt)) return;
    if (staleAfterMs) staleTimer = setTimeout(markStale, staleAfterMs, "the scanner did not answer");
    const { data, error } = await load().then((data) => ({ data }), (error) => ({ error }));
    if (requestNumber !== requestCount) return;
    clearTimeout(staleTimer);
    pollTimer = setTimeout(poll, error ? RETRY_INTERVAL_MS : intervalMs);
    if (error) return markStale(error.message);
    updatedAt = Date.now();
    if (failures.delete(poll)) updateBanner();
    render(data);
  }

  document.addEventListener("visibilitychange", poll, { signal });
  signal.addEventListener("abort", () => {
    cancelPending();
    if (failures.delete(poll)) updateBanner();
  });
  poll();
  return poll;
}
