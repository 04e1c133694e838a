// An item as a row, with what can be done to it.

import { get, model } from "./api.js";
import { h, icon, iconButton, replace } from "./dom.js";
import { stars } from "./stars.js";
import { linked, live, pick, pickOf, state, toggle, unpick } from "./state.js";
import { natural, number } from "./words.js";

const SMALL_WORDS = /\b(the|an?|of|and|in|on|at|to|for)\s/gi;
const BATCH = 50; // ids in one address
const MOST_COLUMNS = 3; // in a row. The item's own view has them all

/** `rows`, each with its item's `title`, `genres`, `year` and `columns`, or else `unknown`. */
export async function described(rows) {
  const asked = [];
  for (let at = 0; at < rows.length; at += BATCH) {
    asked.push(get("v1/items", { item: rows.slice(at, at + BATCH).map((it) => it.item) }));
  }
  const found = (await Promise.all(asked)).flatMap((it) => it.items);
  return rows.map((row, at) => ({ ...row, ...(found[at] ?? { title: row.item, unknown: true }) }));
}

export const titleOf = ({ item, title }) => (title === item ? `Item ${item}` : natural(title));

/** A film's name, and what follows it in brackets: other names, and the year. */
export function titleParts(row) {
  const title = titleOf(row);
  const start = /\(\d{4}\)$/.test(title) ? title.indexOf(" (") : -1;
  return start > 0 ? [title.slice(0, start), title.slice(start)] : [title, ""];
}

export function titleText(row) {
  const [name, rest] = titleParts(row);
  return [name, rest && h("span.aside", rest)];
}

/** Initials on a colour, which items of one genre share. */
export function tile({ item, title, genres = [] }) {
  const genre = (model.genres ?? []).indexOf(genres[0]);
  const hash = [...item].reduce((sum, it) => (31 * sum + it.codePointAt(0)) % 9973, 0);
  const words =
    titleParts({ item, title })[0]
      .replace(SMALL_WORDS, " ")
      .match(/[\p{L}\p{N}'’]+/gu) ?? [];
  const initials = words
    .slice(0, 2)
    .map((it) => [...it][0].toUpperCase())
    .join("");
  const hue = (210 + 137.5 * (genre < 0 ? hash : genre)) % 360;
  return h("span.tile", { "aria-hidden": "true", "--hue": hue }, title === item ? "#" : initials);
}

export function cell(value) {
  if (typeof value === "boolean") return value ? "yes" : "no";
  return typeof value === "number" ? number(value) : [value].flat().join(", ");
}

/** A line of what the catalogue says of an item. */
export function facts({ item, title, genres = [], columns = {}, unknown }) {
  if (unknown) return "Not in this catalogue";
  const shown = Object.entries(columns).filter(([, value]) => cell(value).length <= 30);
  const more = shown.slice(0, MOST_COLUMNS).map(([name, value]) => `${name} ${cell(value)}`);
  const own = genres.slice(0, 4).join(", ") || (title === item ? "" : item);
  return [own, ...more].filter(Boolean).join(" · ");
}

export function itemLink(row) {
  const attributes = { "data-key": "title", dir: "auto" };
  return linked(h("a.title", attributes, titleText(row)), { view: "item", item: row.item });
}

/** `note` goes under the title, and `actions` beside it. */
export function itemRow(row, { note, actions = [] } = {}) {
  return h(
    "li.row",
    row.rank && h("span.rank", { "aria-hidden": "true" }, String(row.rank)),
    tile(row),
    h(
      "div.about",
      itemLink(row),
      facts(row) && h("p.facts", facts(row)),
      note && h("p.note", note),
    ),
    h("div.actions", actions),
  );
}

function toggleButton(row, [off, on], name, isOn, onclick) {
  const button = h("button.toggle", { "data-key": name, onclick });
  return live(button, isOn, (pressed) => {
    button.classList.toggle("on", pressed);
    button.ariaLabel = `${pressed ? on : off}: ${titleOf(row)}`;
    replace(button, icon(pressed ? "check" : name), h("span", pressed ? on : off));
  });
}

/** Stars where the data has ratings, and otherwise a button. */
export function pickControl(row) {
  if (model.scale) return stars(row.item, titleOf(row));
  const isPicked = () => Boolean(pickOf(row.item));
  const flip = () => (isPicked() ? unpick(row.item) : pick(row.item, null));
  return toggleButton(row, ["Pick", "Picked"], "plus", isPicked, flip);
}

export function cartControl(row) {
  const isIn = () => state.cart.includes(row.item);
  return toggleButton(row, ["Add", "In cart"], "cart", isIn, () => toggle("cart", row.item));
}

/** What fits the data: a cart for orders, and else a pick. */
export const mainControl = (row) => (model.has_orders ? cartControl(row) : pickControl(row));

export const removeControl = (row, remove) =>
  iconButton("close", `Remove ${titleOf(row)}`, () => remove(row.item));
