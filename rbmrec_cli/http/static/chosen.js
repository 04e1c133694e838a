// The items that the visitor has chosen: their picks, or their cart.

import { h } from "./dom.js";
import { described, itemRow, removeControl } from "./items.js";
import { panel } from "./panel.js";
import { count, number } from "./words.js";

const STEP = 20;

/** The newest of `ids()` first, or else `empty()`. `control(row)` goes under each title. */
export function chosen({ ids, noun, control, remove, clear, empty }) {
  let shown = STEP;
  const select = () => [ids().slice(-shown).reverse(), ids().length];
  const element = panel(select, async ([items, total]) => {
    if (!total) return empty();
    const rows = await described(items.map((item) => ({ item })));
    const line = (row) =>
      itemRow(row, { note: !row.unknown && control?.(row), actions: removeControl(row, remove) });
    const more = () => {
      shown += 5 * STEP;
      element.refresh();
    };
    return [
      h("div.head", h("h3", count(total, noun)), h("button.quiet", { onclick: clear }, "Clear")),
      h("ul.rows.compact", rows.map(line)),
      total > rows.length &&
        h(
          "button.quiet",
          { onclick: more, "data-key": "more" },
          `Show more of the other ${number(total - rows.length)}`,
        ),
    ];
  });
  return element;
}
