// One item: what the catalogue says of it, its neighbours, and its audience.

import { get, model } from "./api.js";
import { card, h } from "./dom.js";
import {
  cartControl,
  cell,
  described,
  itemRow,
  mainControl,
  pickControl,
  tile,
  titleText,
} from "./items.js";
import { pageFields, pager } from "./list.js";
import { notice, once, panel } from "./panel.js";
import { searchBox } from "./search.js";
import { state, update } from "./state.js";
import { userLink } from "./view-user.js";
import { person, thing } from "./words.js";

async function details(item) {
  const [row] = await described([{ item }]);
  if (row.unknown) return notice(`No such ${thing()}`, "Search for it by its title.");
  const own = { id: row.item, genres: row.genres, year: row.year && String(row.year) };
  const popularity = { [model.scale ? "ratings" : "interactions"]: row.ratings };
  const pairs = [own, popularity, row.columns]
    .flatMap(Object.entries)
    .filter(([, it]) => cell(it) !== "");
  return [
    h("div.hero", tile(row), h("h2", { dir: "auto" }, titleText(row))),
    h("div.controls", pickControl(row), model.has_orders && cartControl(row)),
    h(
      "dl",
      pairs.map(([name, value]) => [h("dt", name), h("dd", cell(value))]),
    ),
  ];
}

async function neighbours(query) {
  const { similar, reason } = await get("v1/similar", query);
  const line = (row) =>
    itemRow(row, { note: `Similarity ${row.score.toFixed(2)}`, actions: mainControl(row) });
  const rows = h("ol.rows", (await described(similar)).map(line));
  return [
    similar.length
      ? rows
      : notice("No neighbours", reason ?? "Try another item, or an earlier page."),
    pager(similar),
  ];
}

async function audience(item) {
  const found = await get("v1/audience", { item, top: 12, exclude_owners: !model.repeats });
  if (!found.audience.length)
    return notice("No audience", "Everyone has had it. Try another item.");
  return [
    h("p.hint", `The ${person()}s most likely to choose it soon, the likeliest first.`),
    h(
      "p.chips",
      found.audience.map((it) => userLink(it.user)),
    ),
  ];
}

export function itemView() {
  const { item } = state;
  const search = searchBox(`Open another ${thing()}`, (row) => update({ item: row.item }));
  const about = h(
    "section.card",
    { "aria-label": "Details" },
    search,
    once(() => details(item)),
  );
  const alike = card(
    "More like this",
    panel(() => ({ item, ...pageFields() }), neighbours),
  );
  alike.classList.add("list");
  return h(
    "div.columns",
    h(
      "div.stack",
      about,
      card(
        "Audience",
        once(() => audience(item)),
      ),
    ),
    alike,
  );
}
