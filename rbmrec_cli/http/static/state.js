// What the page shows. All of it stands in the address after the #, which no server is sent.

import { model, stored } from "./api.js";

const TEXTS = [
  "view",
  "user",
  "again",
  "item",
  "genre",
  "year",
  "novelty",
  "where",
  "boost",
  "factor",
  "page",
];
const LISTS = ["pick", "cart", "hide"];

/** Each of `TEXTS` is a string, and each of `LISTS` has ids; but `pick` has `{item, rating}`. */
export const state = {};

/** The picks, the cart and the hidden items come back on a visit to the bare address. */
const saved = (name) => stored("localStorage", `${name} of ${model.data}`);

const joined = (texts) => texts.filter(Boolean).join("&");
let listsText = ""; // every link holds it, and an export makes it long

function parsePick(text) {
  const [, rating, item] = text.match(/^(?:(-?[\d.]*):)?(.*)$/s);
  return { item, rating: Number.isFinite(parseFloat(rating)) ? parseFloat(rating) : null };
}

function parse(text) {
  const fields = new URLSearchParams(text);
  for (const name of TEXTS) state[name] = fields.get(name) ?? "";
  for (const name of LISTS) state[name] = [...new Set(fields.getAll(name))];
  state.pick = state.pick.map(parsePick);
  listsText = written(state, LISTS);
}

function written(values, names) {
  const text = (it) => (typeof it === "string" ? it : `${it.rating ?? ""}:${it.item}`);
  const pairs = names.flatMap((name) => [values[name] || []].flat().map((it) => [name, text(it)]));
  return String(new URLSearchParams(pairs)).replaceAll("%3A", ":");
}

function refresh() {
  for (const element of document.querySelectorAll("[data-live]")) {
    if (element.isConnected) element.refresh();
  }
}

export function restore() {
  parse(location.hash.slice(1) || joined(LISTS.map((name) => saved(name).get())));
  if (!location.hash && listsText) history.replaceState(null, "", `#${listsText}`);
  onhashchange = () => {
    parse(location.hash.slice(1));
    refresh();
  };
}

/** The address of the state after `changes`, on its first page unless they name another. */
function hrefFor(changes) {
  const next = { ...state, page: "", ...changes };
  const lists = LISTS.some((name) => name in changes) ? written(next, LISTS) : listsText;
  return `#${joined([written(next, TEXTS), lists])}`;
}

/** Make `changes`, as one step that the browser's Back undoes. */
export function update(changes) {
  const href = hrefFor(changes);
  if (href !== (location.hash || "#")) history.pushState(null, "", href);
  parse(href.slice(1));
  for (const name of LISTS) if (name in changes) saved(name).set(written(state, [name]));
  refresh();
}

/** Call `show(select())` now, and whenever that changes while `element` is in the page. */
export function live(element, select, show) {
  let shown;
  element.dataset.live = "";
  element.refresh = () => {
    const value = select();
    if (JSON.stringify([value]) === shown) return;
    shown = JSON.stringify([value]);
    show(value);
  };
  element.refresh();
  return element;
}

/** Make an `a` lead to the state after `changes`, whatever else has changed by then. */
export function linked(a, changes) {
  return live(
    a,
    () => hrefFor(changes),
    (href) => (a.href = href),
  );
}

export const pickOf = (item) => state.pick.find((it) => it.item === item);

/** A new pick goes last, as the newest. One that is rated again keeps its place. */
export function pick(item, rating) {
  const picks = pickOf(item) ? state.pick : [...state.pick, { item }].slice(-model.max_history);
  update({ pick: picks.map((it) => (it.item === item ? { item, rating } : it)) });
}

export const unpick = (item) => update({ pick: state.pick.filter((it) => it.item !== item) });

/** Put `item` in the cart or among the hidden, or take it out. */
export function toggle(list, item) {
  const others = state[list].filter((it) => it !== item);
  update({ [list]: state[list].includes(item) ? others : [...others, item] });
}
