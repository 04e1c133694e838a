// A list of recommendations: its reasons, its pages, and the request that gives it.

import { addressOf, model, post, token } from "./api.js";
import { copy, h, icon, iconButton, replace, toast } from "./dom.js";
import { filterFields, filters } from "./filters.js";
import { described, itemRow, titleOf, titleParts } from "./items.js";
import { notice, panel } from "./panel.js";
import { live, state, toggle, update } from "./state.js";
import { capital, number } from "./words.js";

export const TOP = 10;
const LAST_PAGE = 1000; // the server's limit on `offset`

const page = () => Math.min(LAST_PAGE, Math.max(1, parseInt(state.page, 10) || 1));

/** The fields that ask for the present page. */
export const pageFields = () => ({ top: TOP, offset: TOP * (page() - 1) || undefined });

export function pager(rows) {
  const turn = (text, to, isOpen) => {
    const onclick = (event) => {
      if (!isOpen) return;
      event.target.closest(".card").scrollIntoView({ block: "start" });
      update({ page: to > 1 ? String(to) : "" });
    };
    // Not `disabled`, which would drop the focus at the last page.
    return h("button", { "aria-disabled": String(!isOpen), "data-key": text, onclick }, text);
  };
  const [hasEarlier, hasLater] = [page() > 1, rows.length === TOP && page() < LAST_PAGE];
  return (
    (hasEarlier || hasLater) &&
    h(
      "nav.pager",
      { "aria-label": "Pages" },
      turn("Previous", page() - 1, hasEarlier),
      h("span", `Page ${page()}`),
      turn("Next", page() + 1, hasLater),
    )
  );
}

function reason({ because, why = [], basis }) {
  if (basis === "popular") return model.has_dates ? "Popular lately" : "Popular with everyone";
  const personal = why.find((it) => !it.endsWith(" lately")); // a trend is the same for everyone
  if (model.has_orders && personal) return capital(personal);
  const sources = because
    .slice(0, 2)
    .map((it, at) => [at > 0 && " and ", h("b", { dir: "auto" }, titleParts(it)[0])]);
  if (sources.length) return ["Because of ", sources];
  return why.length ? capital(why[0]) : "Widely chosen, whatever the taste";
}

function recommendation(row, control) {
  const hide = () => {
    toggle("hide", row.item);
    toast(`Hid ${titleOf(row)}`);
  };
  const stars = row.predicted_rating?.toFixed(1);
  const predicted =
    stars &&
    h(
      "span.predicted",
      { title: `Predicted rating, of ${number(model.scale.high)}` },
      `${stars} predicted`,
    );
  return itemRow(row, {
    note: reason(row),
    actions: [
      h("div.rating", control(row), predicted),
      iconButton("hide", `Hide ${titleOf(row)}`, hide),
    ],
  });
}

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

function curl(body) {
  const header = token.get() && '-H "Authorization: Bearer $RBMREC_TOKEN"';
  const lines = [
    `curl ${quoted(addressOf("v1/recommend"))}`,
    header,
    `--data ${quoted(JSON.stringify(body))}`,
  ];
  return lines.filter(Boolean).join(" \\\n  ");
}

function request(body) {
  const text = h("pre", { tabindex: 0, "aria-label": "The request" });
  const onclick = () => {
    getSelection().selectAllChildren(text);
    copy(text.textContent, "Copied the request", "The request is selected: copy it from there");
  };
  live(text, body, (it) => replace(text, curl(it)));
  return h(
    "details.request",
    h("summary", "The request for this list"),
    text,
    h("button", { onclick }, icon("copy"), "Copy"),
  );
}

/**
 * A list with its filters. `whom()` gives the request's own fields, `title()` the heading, and
 * `control(row)` what is beside each line. `tabs` go beside the heading.
 */
export function recommendations({ whom, title, control, tabs }) {
  const body = () => ({ ...whom(), ...filterFields(), ...pageFields(), explain: true });
  const heading = h("h2");
  live(heading, title, (text) => replace(heading, text));
  const list = panel(body, async (asked) => {
    const rows = await described((await post("v1/recommend", asked)).recommendations);
    const advice = asked.offset
      ? "Go back a page."
      : "Loosen a filter or a rule, or show the hidden items.";
    const lines = h(
      "ol.rows",
      rows.map((it) => recommendation(it, control)),
    );
    return [rows.length ? lines : notice("Nothing to list", advice), pager(rows)];
  });
  const head = h("div.head", heading, tabs);
  return h(
    "section.card.list",
    { "aria-label": "Recommendations" },
    head,
    filters(),
    list,
    request(body),
  );
}
