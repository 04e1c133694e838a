// Try it: pick or rate a few items, and see the list.

import { model } from "./api.js";
import { chosen } from "./chosen.js";
import { card, h, toast } from "./dom.js";
import { importer } from "./import.js";
import { pickControl, titleOf } from "./items.js";
import { recommendations } from "./list.js";
import { notice } from "./panel.js";
import { searchBox } from "./search.js";
import { pick, pickOf, state, unpick, update } from "./state.js";

function add(row) {
  if (!pickOf(row.item)) pick(row.item, model.scale?.high ?? null);
  toast(`Picked ${titleOf(row)}`);
}

export function tryView() {
  const verb = model.scale ? "rate" : "pick";
  const picks = chosen({
    ids: () => state.pick.map((it) => it.item),
    noun: model.scale ? "rating" : "pick",
    control: model.scale && pickControl,
    remove: unpick,
    clear: () => update({ pick: [] }),
    empty: () =>
      notice(
        "Start with a favourite",
        `Search for a few, or ${verb} some from the list. It changes with each one.`,
      ),
  });
  const list = recommendations({
    whom: () => ({ history: state.pick.map((it) => (it.rating == null ? it.item : it)) }),
    title: () => (state.pick.length ? "For you" : "For a new visitor"),
    control: pickControl,
  });
  const view = h("div.columns");
  view.append(
    card("Your taste", searchBox("Search for a favourite", add), picks, importer(view)),
    list,
  );
  return view;
}
