// A box that finds titles as they are typed: the combobox pattern of WAI-ARIA.

import { get, model } from "./api.js";
import { h, icon, replace } from "./dom.js";
import { facts, tile, titleText } from "./items.js";
import { failure, notice } from "./panel.js";

const PAUSE = 90; // milliseconds after a key

/** `choose` gets the row that was chosen. */
export function searchBox(label, choose) {
  let [rows, active, latest, pending] = [[], 0, 0, null];
  const input = h("input", {
    type: "search",
    role: "combobox",
    placeholder: model.has_titles ? "Search titles" : "Type an id",
    "aria-label": label,
    "aria-controls": "matches",
    "aria-autocomplete": "list",
    "aria-expanded": "false",
    autocomplete: "off",
    spellcheck: "false",
    maxlength: 200,
    oninput: start,
    onfocus: start,
    onblur: close,
    onkeydown,
  });
  const list = h("ul", { id: "matches", role: "listbox", "aria-label": "Matches" });
  const message = h("div", { role: "status" });
  // A press on a match must not take the focus, which would close the matches first.
  const onmousedown = (event) => event.preventDefault();
  const popup = h("div.matches", { hidden: true, onmousedown }, list, message);

  function start() {
    if (input.value.trim()) pending = search(input.value.trim(), ++latest);
    else close();
  }

  async function search(text, turn) {
    await new Promise((resolve) => setTimeout(resolve, PAUSE));
    if (turn !== latest) return;
    const { items = [], error } = await get("v1/search", { text, top: 8 }).catch((error) => ({
      error,
    }));
    if (turn !== latest) return;
    const advice = model.has_titles
      ? "Try fewer words, or an id."
      : "This data has no titles, so type the start of an id.";
    show(items, error ? failure(error, start) : !items.length && notice("Nothing matches", advice));
  }

  function show(found, words) {
    rows = found;
    replace(list, rows.map(option));
    replace(message, words);
    popup.hidden = !rows.length && !words;
    input.ariaExpanded = String(rows.length > 0);
    highlight(0);
  }

  function option(row, at) {
    const about = h(
      "div.about",
      h("span.title", { dir: "auto" }, titleText(row)),
      h("p.facts", facts(row)),
    );
    const handlers = { onclick: () => take(row), onmousemove: () => highlight(at) };
    return h("li.row", { id: `match-${at}`, role: "option", ...handlers }, tile(row), about);
  }

  function highlight(at) {
    active = (at + rows.length) % rows.length;
    [...list.children].forEach((it, place) => (it.ariaSelected = String(place === active)));
    input.setAttribute("aria-activedescendant", rows.length ? `match-${active}` : "");
  }

  function close() {
    latest++;
    show([]);
  }

  function take(row) {
    input.value = "";
    close();
    choose(row);
  }

  async function onkeydown(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      event.preventDefault();
      highlight(active + step);
      list.children[active]?.scrollIntoView({ block: "nearest" });
    } else if (event.key === "Enter" && !event.isComposing) {
      await pending; // a quick typist means the match of all that they typed
      if (rows.length) take(rows[active]);
    } else if (event.key === "Escape") close();
  }

  return h("div.search", icon("search"), input, h("kbd", { "aria-hidden": "true" }, "/"), popup);
}
