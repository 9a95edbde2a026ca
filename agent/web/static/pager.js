import { formatQuery } from "./api.js";
import { createButton, html, setText } from "./dom.js";

const PAGE_SIZE = 50;

/** Stores `query` in the address, so that a reload or Back restores it. Returns `query`. */
export function storeRouteQuery(view, query) {
  const hash = `#/${view}?${formatQuery(query)}`.replace(/\?$/, "");
  // A poll can start between a navigation and its event.
  if (location.hash.split("?")[0] === `#/${view}` && location.hash !== hash) history.replaceState(null, "", hash);
  return query;
}

/** Creates the page controls for above (`element`) and below (`footer`) a list. */
export function createPager(initialOffset, onChange) {
  const summary = html.p({ class: "muted", role: "status" });
  let total = 0;

  function setOffset(offset) {
    pager.offset = offset;
    onChange();
  }

  function turnPage(step) {
    const offset = pager.offset + step * PAGE_SIZE;
    if (offset > -PAGE_SIZE && offset < total) setOffset(Math.max(0, offset));
  }

  const [previousButton, nextButton] = [createButton("Previous", () => turnPage(-1)), createButton("Next", () => turnPage(1))];
  const buttons = html.div({ class: "actions", hidden: true }, previousButton, nextButton);
  const pager = {
    offset: Math.max(0, parseInt(initialOffset) || 0),
    element: html.div({ class: "pager" }, summary, buttons),
    footer: html.div({ class: "actions", hidden: true }, createButton("Show the next page", () => {
      turnPage(1);
      nextButton.focus();
    })),
    reset: () => setOffset(0),
    update(newTotal, totalText) {
      total = newTotal;
      if (pager.offset && pager.offset >= total) return setOffset(Math.max(0, Math.ceil(total / PAGE_SIZE) - 1) * PAGE_SIZE);
      const end = Math.min(total, pager.offset + PAGE_SIZE), isPaged = end - pager.offset < total;
      setText(summary, isPaged ? `${(pager.offset + 1).toLocaleString()}–${end.toLocaleString()} of ${totalText}` : totalText);
      buttons.hidden = !isPaged;
      pager.footer.hidden = end === total;
      previousButton.ariaDisabled = pager.offset ? null : "true";
      nextButton.ariaDisabled = end < total ? null : "true";
    },
  };
  return pager;
}
