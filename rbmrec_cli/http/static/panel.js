// A part of the page that comes from the server: loading, shown, empty or failed.

import { Refusal } from "./api.js";
import { h, icon, replace } from "./dom.js";
import { live } from "./state.js";

/** Text whose names stand between backticks, as in the server's messages. */
export const prose = (text) => text.split("`").map((part, at) => (at % 2 ? h("code", part) : part));

export function notice(title, advice, ...more) {
  return h("div.notice", h("strong", title), h("p", prose(advice)), more);
}

/** What went wrong, and what to do. `retry` asks again, as does the return of the network. */
export function failure(error, retry) {
  if (!(error instanceof Refusal)) reportError(error);
  const again = h("button.retry", { onclick: retry }, "Try again");
  let found = notice("That did not work", error.message, !(error.status < 500) && again);
  if ([0, 502, 504].includes(error.status)) {
    const advice =
      "Check your connection, and that `rbmrec serve` is running. Your picks are kept.";
    found = notice("The server cannot be reached", advice, again);
  } else if (error.status === 403) {
    const advice =
      "Start the server with `RBMREC_TOKEN` set to a secret, and reload. This page will ask for it.";
    found = notice("This is shown only with a token", advice);
    found.prepend(icon("lock"));
  }
  found.setAttribute("role", error.status === 403 ? "note" : "alert");
  return found;
}

addEventListener("online", () => document.querySelectorAll(".retry").forEach((it) => it.click()));

/** Show `await load(select())`, afresh when that value changes. Only the last answer counts. */
export function panel(select, load, waiting = "Loading…") {
  const element = h("div.panel", { tabindex: -1 }, h("p.loading", { role: "status" }, waiting));
  let latest = 0;

  async function show(value) {
    const turn = ++latest;
    element.ariaBusy = "true";
    const content = await load(value).catch((error) => failure(error, () => show(value)));
    if (turn !== latest) return;
    replace(element, content);
    element.ariaBusy = "false";
  }

  return live(element, select, show);
}

/** A panel that is loaded once. */
export const once = (load, waiting) => panel(() => null, load, waiting);
