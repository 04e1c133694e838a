// The model: how fresh it is, its scores beside the baselines, its epochs, and its tastes.

import { get } from "./api.js";
import { bars, curve } from "./charts.js";
import { card, h } from "./dom.js";
import { itemLink } from "./items.js";
import { notice, once } from "./panel.js";
import { update } from "./state.js";
import { ago, capital, count, number, person, thing } from "./words.js";

const METRICS = [
  ["ndcg@10", "nDCG@10", "How high a list puts what people chose. Higher is better."],
  ["recall@10", "Recall@10", "How much of what they chose it holds. Higher is better."],
  ["rmse", "RMSE", "How far off a predicted rating is. Lower is better."],
  ["mae", "MAE", "The same, with less weight on large misses."],
];
const VERDICTS = { better: "Better", worse: "Worse", unclear: "Too close to call" };

async function freshness(about) {
  const [model, health] = await Promise.all([about, get("healthz")]);
  const newest = health.newest_interaction_age_seconds;
  const figures = [
    [`${capital(person())}s`, number(model.users)],
    [`${capital(thing())}s`, number(model.items)],
    [model.scale ? "Ratings" : "Interactions", number(model.interactions)],
    [model.updates ? "Updated" : "Trained", ago(health.model_age_seconds)],
    ["Newest interaction", newest == null ? "not dated" : ago(newest)],
    ["Events waiting", health.waiting_events == null ? "unknown" : number(health.waiting_events)],
  ];
  return [
    h(
      "p.hint",
      h("code", model.model),
      ` has ${count(model.members.length, "member")}: ${model.members.join(", ")}.`,
    ),
    h(
      "dl.figures",
      figures.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
    ),
    health.behind && notice("It is not the default model", health.reason),
    health.waiting_events > 0 &&
      h("p.hint", h("code", "rbmrec update"), " learns the events that wait."),
  ];
}

async function scores(about) {
  const [{ model }, found] = await Promise.all([about, get("v1/scores")]);
  if (found.reason) return notice("It has no scores to compare", found.reason);
  const chart = ([metric, title, hint]) => {
    const row = found.scores.find((it) => it.metric === metric);
    if (!row) return null;
    const caption = [
      h("b", title),
      row.verdict && h(`em.${row.verdict}`, VERDICTS[row.verdict]),
      h("span", hint),
    ];
    const rival = row.baseline ? [{ name: row.baseline, value: row.baseline_value }] : [];
    return bars(caption, [{ name: "RBM", value: row.value, own: true }, ...rival]);
  };
  const ancestor = found.model !== model && [
    " They are those of ",
    h("code", found.model),
    ", before the updates.",
  ];
  return [
    h("p.hint", "On held-out data, each beside the strongest of the other methods.", ancestor),
    h("div.pair", METRICS.map(chart)),
  ];
}

async function epochs(about) {
  const { epochs, members } = await about;
  const series = [
    ["Validation nDCG@10", (it) => it["valid_ndcg@10"]],
    ["Validation RMSE", (it) => it.valid_rmse],
    ...members.map((name) => [
      `Training loss of “${name}”`,
      (it) => (it.trained.includes(name) ? it.losses[name] : null),
    ]),
  ];
  const charts = series
    .map(([title, value]) => [
      title,
      epochs.map((it) => [it.epoch, value(it)]).filter(([, it]) => it != null),
    ])
    .filter(([, points]) => points.length)
    .map(([title, points]) => curve(title, points));
  return charts.length
    ? h("div.curves", charts)
    : notice("It kept no epochs", "`rbmrec train` records them.");
}

function side(items, genres, label, rating) {
  const onclick = () => update({ view: "", pick: items.map(({ item }) => ({ item, rating })) });
  return h(
    "div.side",
    h("h4", label, genres.length > 0 && [" · ", h("b", genres.join(", "))]),
    h(
      "ul",
      items.map((it) => h("li", itemLink(it))),
    ),
    items.length > 0 &&
      h(
        "button.quiet",
        { onclick, title: "Replaces your picks. Back undoes it." },
        "Try this taste",
      ),
  );
}

async function tastes(about) {
  const [{ scale }, { units }] = await Promise.all([about, get("v1/tastes")]);
  if (!units.length)
    return notice("No unit tells people apart", "Train it for longer, or on more data.");
  const taste = (unit) =>
    h(
      "article.taste",
      h(
        "div.head",
        h("h3", `Unit ${unit.unit}`),
        h("span.hint", `${number(100 * unit.share, 1)}% of the differences in taste`),
      ),
      h(
        "div.pair",
        side(unit.on, unit.on_genres, "Turned on by", scale?.high),
        side(unit.off, unit.off_genres, "Turned off by", scale?.high),
      ),
    );
  return [
    h(
      "p.hint",
      `The hidden units of the ${units[0].member} RBM that tell people apart most, and what turns each on and off.`,
    ),
    h("div.pair", units.map(taste)),
  ];
}

export function modelView() {
  const about = () => get("v1/model"); // afresh, since the server follows its dataset's default
  return h(
    "div.stack",
    card(
      "The model",
      once(() => freshness(about())),
    ),
    card(
      "Scores",
      once(() => scores(about()), "Scoring the baselines. The first time, this can take a minute…"),
    ),
    card(
      "Tastes",
      once(() => tastes(about())),
    ),
    card(
      "Training",
      once(() => epochs(about())),
    ),
  );
}
