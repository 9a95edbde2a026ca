// DOM construction. Names and messages are only ever inserted as text, never as markup.

/** Creates an element. A function attribute is an event handler; null and false are omitted. */
export function createElement(tagName, attributes = {}, ...children) {
  const element = document.createElement(tagName);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== null && value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...filterChildren(children));
  return element;
}

/** `html.div(attributes, ...children)` is `createElement("div", attributes, ...children)`. */
export const html = new Proxy({}, { get: (_, tagName) => createElement.bind(null, tagName) });

const filterChildren = (children) => children.flat(Infinity).filter(Boolean);

export const createTag = (text, tone = "") => html.span({ class: `tag ${tone}` }, text);

/** Creates a secondary button. `label` names it for a screen reader where `text` is repeated. */
export const createButton = (text, onclick, label = null, className = "quiet") =>
  html.button({ type: "button", class: className, onclick, "aria-label": label }, text);

export const createCard = (title, actions, ...children) =>
  html.section({}, html.div({ class: "card-heading" }, html.h2({}, title), actions), children);

export const createHeading = (title, ...actions) =>
  html.div({ class: "view-heading" }, html.h1({ tabindex: -1 }, title), html.div({ class: "actions" }, actions));

/** Creates a description list from [term, description, action] rows. */
export const createDetails = (rows) =>
  html.dl({}, rows.filter(Boolean).map(([term, description, action]) =>
    html.div({}, html.dt({}, term), html.dd({}, html.span({}, description), action))));

export const createTable = (caption, columns, body) =>
  html.table({ "aria-label": caption }, html.thead({}, html.tr({}, columns.map((name) => html.th({ scope: "col" }, name)))), body);

/** Sets the text only if it differs, so that a live region announces each change once. */
export function setText(element, text, tone) {
  if (element.textContent !== text) element.textContent = text;
  if (tone !== undefined) element.dataset.tone = tone;
}

const renderedData = new WeakMap();

/** Replaces the children of `container` with `render(data)`, unless `data` is unchanged. */
export function updateContent(container, data, render) {
  const serialized = JSON.stringify(data);
  if (renderedData.get(container) === serialized) return;
  renderedData.set(container, serialized);
  const restoreFocus = saveFocus(container);
  container.replaceChildren(...filterChildren([render(data)]));
  restoreFocus();
}

/** Renders one child for each item. Unchanged children stay, so that a click or a selection survives. */
export function updateList(container, items, renderItem) {
  const restoreFocus = saveFocus(container);
  const previousRows = Map.groupBy(container.children, (child) => renderedData.get(child));
  const rows = items.map((item) => {
    const serialized = JSON.stringify(item), row = previousRows.get(serialized)?.shift() ?? renderItem(item);
    renderedData.set(row, serialized);
    return row;
  });
  for (const obsoleteRows of previousRows.values()) obsoleteRows.forEach((row) => row.remove());
  rows.forEach((row, index) => container.children[index] === row || container.insertBefore(row, container.children[index]));
  restoreFocus();
}

/** Returns a function that moves the focus back to the focused control, or to its nearest replacement. */
export function saveFocus(container) {
  const focused = document.activeElement;
  if (!container.contains(focused)) return () => {};
  const listControls = () => [...container.querySelectorAll("a[href], button, input, select, [tabindex]")];
  const getName = (control) => control.ariaLabel ?? control.textContent;
  const index = listControls().indexOf(focused);
  return () => {
    if (focused.isConnected) return focused.focus({ preventScroll: true });
    const controls = listControls();
    const replacement = controls.find((control) => getName(control) === getName(focused)) ?? controls[index] ?? controls.at(-1);
    (replacement ?? document.querySelector("h1"))?.focus({ preventScroll: true });
  };
}

let toastTimer;

export function showToast(message, tone = "match") {
  const toast = document.querySelector("#toast");
  toast.replaceChildren(html.p({ "data-tone": tone }, message));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => toast.replaceChildren(), tone === "match" ? 5000 : 12000);
}
