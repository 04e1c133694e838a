// A known user or customer: their history, their list, and "buy again".

import { get, model, post } from "./api.js";
import { card, form, h } from "./dom.js";
import { cartControl, described, itemRow } from "./items.js";
import { recommendations } from "./list.js";
import { notice, once, panel } from "./panel.js";
import { shownStars } from "./stars.js";
import { linked, live, state, update } from "./state.js";
import { capital, count, date, person } from "./words.js";

const STEP = 20;
const LONGEST = 1000; // the server's limit on `top`

export const userLink = (user, text = user) => linked(h("a.chip", text), { view: "user", user });

function lookUp() {
  const label = `${capital(person())} id`;
  const input = h("input", {
    "aria-label": label,
    placeholder: label,
    autocomplete: "off",
    spellcheck: "false",
  });
  live(
    input,
    () => state.user,
    (user) => (input.value = user),
  );
  return form(
    "form.lookup",
    () => update({ user: input.value.trim() }),
    input,
    h("button.primary", "Look up"),
  );
}

/** Some ids to start from: the audience of the most popular item, if the server will name them. */
async function examples() {
  try {
    const [first] = (await post("v1/recommend", { top: 1 })).recommendations;
    const { audience } = await get("v1/audience", { item: first.item, top: 6 });
    return h(
      "p.chips",
      "Such as",
      audience.map((it) => userLink(it.user)),
    );
  } catch {
    return null;
  }
}

function line(row) {
  const notes = [row.time != null && date(row.time), row.waiting && "awaits an update"];
  return itemRow(row, {
    note: [row.rating != null && shownStars(row.rating), notes.filter(Boolean).join(" · ")],
  });
}

function history() {
  let top = STEP;
  const element = panel(
    () => ({ user: state.user, top }),
    async (query) => {
      if (!query.user) {
        const advice = "Type an id as your data has it, to see their history and their list.";
        return notice(`Look up a ${person()}`, advice, once(examples, ""));
      }
      const found = await get("v1/history", query);
      if (!found.interactions) {
        return notice(
          `No such ${person()}`,
          "Check the id. Someone unknown gets an anonymous visitor's list.",
        );
      }
      const more = () => {
        top = Math.min(LONGEST, top + 5 * STEP);
        element.refresh();
      };
      const hasMore = top < Math.min(LONGEST, found.interactions);
      return [
        h(
          "div.head",
          h(
            "h3",
            `${count(found.interactions, model.scale ? "rating" : "interaction")}${model.has_dates ? ", newest first" : ""}`,
          ),
        ),
        h("ul.rows.compact", (await described(found.history)).map(line)),
        hasMore && h("button.quiet", { onclick: more, "data-key": "more" }, "Show more"),
      ];
    },
  );
  return element;
}

function tabs() {
  const tab = (text, again) => {
    const button = h("button", { onclick: () => update({ again }) }, text);
    return live(
      button,
      () => state.again,
      () => (button.ariaPressed = String(!state.again === !again)),
    );
  };
  const group = h(
    "div.segments",
    { role: "group", "aria-label": "Kind of list" },
    tab("New to them", ""),
    tab(model.has_orders ? "Buy again" : "Again", "1"),
  );
  return live(
    group,
    () => state.user,
    (user) => (group.hidden = !user),
  );
}

export function userView() {
  const list = recommendations({
    whom: () =>
      state.user
        ? { user: state.user, again: (model.repeats && state.again !== "") || undefined }
        : {},
    title: () => (state.user ? `For ${person()} ${state.user}` : "For an anonymous visitor"),
    control: (row) => model.has_orders && cartControl(row),
    tabs: model.repeats && tabs(),
  });
  return h("div.columns", card("History", lookUp(), history()), list);
}
