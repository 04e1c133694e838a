// The controls above a list: genre, years, discovery, a rule and a boost.

import { model } from "./api.js";
import { field, form, h, icon, replace } from "./dom.js";
import { prose } from "./panel.js";
import { live, state, update } from "./state.js";
import { count } from "./words.js";

const FILTERS = ["genre", "year", "novelty", "where", "boost", "factor"];
const FACTOR = 2;

/** The fields of a request that these controls set. */
export function filterFields() {
  const { genre, year, novelty, where, boost, factor, hide } = state;
  return {
    genre: genre || undefined,
    year: year || undefined,
    novelty: Number(novelty) || undefined,
    where: where || undefined,
    boost: boost ? [{ factor: Number(factor || FACTOR), where: boost }] : undefined,
    exclude: hide.length ? hide : undefined,
  };
}

/** A control that shows one text of the state. */
const bound = (control, name) =>
  live(
    control,
    () => state[name],
    (value) => (control.value = value),
  );

function menu(name, label, options) {
  const onchange = (event) => update({ [name]: event.target.value });
  const choices = options.map(([value, text]) => h("option", { value }, text));
  return bound(h("select", { "aria-label": label, onchange }, choices), name);
}

function decades([first, last]) {
  const latest = last - (last % 10);
  const starts = Array.from({ length: 15 }, (_, at) => latest - 10 * at).filter(
    (it) => it + 9 >= first,
  );
  return starts.map((it) => [`${it}-${it + 9}`, `${it}s`]);
}

/** Two expressions that suit this catalogue's columns: for a rule, and for a boost. */
function examples() {
  const numbers = Object.keys(model.columns).filter((it) => model.columns[it] === "number");
  const own = numbers.find((it) => !["year", "imdb"].includes(it));
  if (own) return [`${own} > 0`, `${own} < 20`];
  if (model.years) return [`year >= ${model.years[1] - 20}`, `year < ${model.years[1] - 40}`];
  return ['item not in ("7", "8")', model.has_titles ? '"red" in title' : 'item in ("7", "8")'];
}

function rules() {
  const text = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
  const [rule, boost] = examples();
  const inputs = {
    where: h("input.code", { ...text, placeholder: rule }),
    boost: h("input.code", { ...text, placeholder: boost }),
    factor: h("input", { type: "number", min: 0, step: "any", placeholder: FACTOR }),
  };
  const values = () => Object.entries(inputs).map(([name, it]) => [name, it.value.trim()]);
  const columns = Object.keys(model.columns)
    .map((it) => `\`${it}\``)
    .join(", ");
  return form(
    "form.rules",
    () => update(Object.fromEntries(values())),
    field("Only where", bound(inputs.where, "where")),
    field("Boost where", bound(inputs.boost, "boost")),
    field("Odds ×", bound(inputs.factor, "factor")),
    h("button.primary", "Apply"),
    h(
      "p.hint",
      prose(`Write them as in Python, over ${columns}.`),
      model.rule && [" Every list also obeys ", h("code", model.rule), "."],
    ),
  );
}

export function filters() {
  const rulesForm = rules();
  const open = (isOpen) => {
    rulesForm.hidden = !isOpen;
    opener.ariaExpanded = String(isOpen);
  };
  const opener = h("button", { onclick: () => open(rulesForm.hidden) }, icon("sliders"), "Rules");
  live(
    opener,
    () => Boolean(state.where || state.boost),
    (isSet) => {
      opener.classList.toggle("on", isSet);
      open(isSet || opener.ariaExpanded === "true");
    },
  );
  const undo = h("span.undo");
  live(
    undo,
    () => [FILTERS.some((it) => state[it]), state.hide.length],
    ([isFiltered, hidden]) => {
      const clear = () => update(Object.fromEntries(FILTERS.map((it) => [it, ""])));
      replace(
        undo,
        isFiltered && h("button.quiet", { onclick: clear }, "Clear filters"),
        hidden > 0 &&
          h(
            "button.quiet",
            { onclick: () => update({ hide: [] }) },
            `Show ${count(hidden, "hidden item")}`,
          ),
      );
    },
  );
  const genres = model.genres.map((it) => [it, it]);
  const controls = h(
    "div.controls",
    { role: "group", "aria-label": "Filters", tabindex: -1 },
    genres.length > 0 && menu("genre", "Genre", [["", "Any genre"], ...genres]),
    model.years && menu("year", "Years", [["", "Any year"], ...decades(model.years)]),
    menu("novelty", "Popularity", [
      ["", "Any popularity"],
      ["0.4", "Less known"],
      ["0.8", "Little known"],
    ]),
    opener,
    undo,
  );
  return [controls, rulesForm];
}
