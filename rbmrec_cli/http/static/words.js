// Titles, numbers and times as people read them.

import { model } from "./api.js";

const ARTICLE =
  /(?:^|(?<=\()(?!a\.k\.a)|(?<=a\.k\.a\. ))([^()]+?), (The|An?|Les?|La|L'|El|Los|Las|Il|Der|Die|Das)(?= ?[()]|:|$)/g;
const UNITS = { year: 31_557_600, month: 2_629_800, day: 86_400, hour: 3600, minute: 60 };

/** "Matrix, The (1999)" as "The Matrix (1999)", by the rule of `readable` in data/matching.py. */
export function natural(title) {
  const isDated = /\(\d{4}[^()]*\)$/.test(title);
  return title.replace(ARTICLE, (whole, name, article) => {
    const isArticle = article === "The" || (isDated && !name.startsWith(`${article},`));
    return isArticle ? `${article}${article === "L'" ? "" : " "}${name}` : whole;
  });
}

export const number = (value, digits = 2) =>
  value.toLocaleString("en", { maximumFractionDigits: digits });
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const date = (seconds) =>
  new Date(1000 * seconds).toLocaleDateString("en-GB", { dateStyle: "medium", timeZone: "UTC" });

export function ago(seconds) {
  const [unit, size] = Object.entries(UNITS).find(([, size]) => seconds >= size) ?? [];
  return unit ? `${count(Math.floor(seconds / size), unit)} ago` : "just now";
}

export const person = () => (model.has_orders ? "customer" : "user");
export const thing = () => (model.has_orders ? "product" : "item");
