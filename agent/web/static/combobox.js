// A text field that selects one of a server's search results (the ARIA combobox pattern).
import { html } from "./dom.js";
import { createField, debounce } from "./forms.js";

/**
 * `loadOptions(text)` resolves to `{ options: [{ text, value }], isTruncated }`. `emptyOption` is always offered.
 * Returns the field, and a function that sets the selection without calling `onSelect`.
 */
export function createCombobox(label, emptyOption, loadOptions, onSelect) {
  const input = html.input({ role: "combobox", autocomplete: "off", maxlength: 200, "aria-autocomplete": "list", "aria-expanded": "false", placeholder: emptyOption.text });
  const listbox = html.ul({ role: "listbox", "aria-label": label, tabindex: -1 }), remark = html.small();
  const popup = html.div({ class: "popup", hidden: true, onmousedown: (event) => event.preventDefault() }, listbox, remark);
  const field = createField(label, input);
  field.append(popup);
  input.setAttribute("aria-controls", (listbox.id = `${input.id}-options`));
  let selection = emptyOption, options = [], activeIndex = 0, latestSearch = null;

  const getSelectionText = () => (selection === emptyOption ? "" : selection.text);

  function activateOption(index) {
    activeIndex = index;
    [...listbox.children].forEach((item, itemIndex) => (item.ariaSelected = itemIndex === index));
    input.ariaActiveDescendantElement = listbox.children[index] ?? null;
    listbox.children[index]?.scrollIntoView({ block: "nearest" });
  }

  function setSelection(option) {
    selection = option;
    latestSearch = input.ariaActiveDescendantElement = null;
    input.value = getSelectionText();
    popup.hidden = true;
    input.ariaExpanded = "false";
  }

  function selectOption(option) {
    setSelection(option);
    onSelect(option.value);
  }

  /** Resolves to false if a later search or a selection has superseded this one. */
  async function searchOptions() {
    if (document.activeElement !== input) return false;
    const text = input.value === getSelectionText() ? "" : input.value.trim();
    const search = (latestSearch = loadOptions(text).catch((error) => ({ options: [], error })));
    const result = await search;
    if (search !== latestSearch) return false;
    options = text ? result.options : [emptyOption, ...result.options];
    listbox.replaceChildren(...options.map((option) => html.li({ role: "option", onclick: () => selectOption(option) }, option.text)));
    listbox.hidden = !options.length;
    remark.textContent = result.error?.message ?? (result.isTruncated ? "Type a name to find others." : options.length ? "" : "Nobody has that name.");
    popup.hidden = false;
    input.ariaExpanded = "true";
    activateOption(Math.max(0, options.findIndex((option) => option.text === selection.text)));
    return true;
  }

  let isSearchPending = false;
  const scheduleSearch = debounce(() => isSearchPending && searchOptions().then((isCurrent) => (isSearchPending &&= !isCurrent)));
  input.oninput = () => {
    isSearchPending = true;
    scheduleSearch();
  };
  input.onclick = () => {
    input.select();
    searchOptions();
  };
  input.onblur = () => (input.value.trim() || selection === emptyOption ? setSelection(selection) : selectOption(emptyOption));
  input.onkeydown = async (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "Escape") return setSelection(selection);
    if (!step && !(event.key === "Enter" && (isSearchPending || !popup.hidden))) return;
    event.preventDefault();
    if (step) return popup.hidden ? searchOptions() : activateOption((activeIndex + step + options.length) % options.length);
    const isOutdated = isSearchPending;
    isSearchPending = false;
    if (!input.value.trim() && isOutdated) return selectOption(emptyOption);
    if ((!isOutdated || (await searchOptions())) && options[activeIndex]) selectOption(options[activeIndex]);
  };
  return [field, setSelection];
}
