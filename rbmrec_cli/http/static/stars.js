// Ratings as stars, whatever the model's scale.

import { model } from "./api.js";
import { h, svg } from "./dom.js";
import { live, pick, pickOf, unpick } from "./state.js";
import { number } from "./words.js";

const STAR = "m12 2.8 2.8 5.9 6.4.8-4.7 4.5 1.2 6.4-5.7-3.1-5.7 3.1 1.2-6.4-4.7-4.5 6.4-.8z";

/** The rating that each star stands for: 1 to 5, or 2, 4 … 10, or five even steps. */
function levels() {
  const { low, high } = model.scale;
  const size = low >= 0 && [3, 4].includes(high) ? high : 5;
  const first = low >= 0 ? Math.max(low, high / size) : low;
  const step = (high - first) / (size - 1);
  return Array.from({ length: size }, (_, at) => Math.min(high, +(first + at * step).toFixed(4)));
}

const shape = () =>
  svg("svg", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: STAR }));
const star = (selector, attributes = {}) => h(selector, attributes, shape(), shape());

function fill(stars, rating) {
  const values = levels();
  const step = values[1] - values[0] || 1;
  stars.forEach((it, at) => {
    const share = rating == null ? 0 : 1 - (values[at] - rating) / step;
    it.style.setProperty("--fill", Math.min(1, Math.max(0, share)));
  });
}

/** A rating that is only shown. */
export function shownStars(rating) {
  const stars = levels().map(() => star("span.star"));
  fill(stars, rating);
  return h("span.stars.small", { role: "img", "aria-label": `Rated ${number(rating)}` }, stars);
}

/** Stars that rate an item, or take its rating back. They are one stop for Tab, with arrows. */
export function stars(item, title) {
  const values = levels();
  const buttons = values.map((value, at) =>
    star("button.star", {
      "aria-label": `${number(value)} of ${number(model.scale.high)}`,
      "data-key": `star ${at}`,
      tabindex: at === values.length - 1 ? 0 : -1,
      onclick: () => (pickOf(item)?.rating === value ? unpick(item) : pick(item, value)),
      onkeydown: (event) => buttons[at + { ArrowLeft: -1, ArrowRight: 1 }[event.key]]?.focus(),
    }),
  );
  const group = h("span.stars", { role: "toolbar", "aria-label": `Rate ${title}` }, buttons);
  return live(
    group,
    () => pickOf(item)?.rating,
    (rating) => {
      fill(buttons, rating);
      buttons.forEach((it, at) => (it.ariaPressed = String(values[at] === rating)));
    },
  );
}
