// An export of Letterboxd, IMDb or Goodreads as picks: chosen as a file, or dropped on the view.

import { model, post } from "./api.js";
import { h, icon, replace } from "./dom.js";
import { failure } from "./panel.js";
import { state, update } from "./state.js";
import { count, number } from "./words.js";

function account({ history, unmatched, notes }, file) {
  const added = count(Math.min(history.length, model.max_history), model.scale ? "rating" : "pick");
  const newest = history.length > model.max_history ? "the newest " : "";
  const lines = (title, texts) =>
    texts.length > 0 &&
    h(
      "details",
      h("summary", title),
      h(
        "ul",
        texts.map((it) => h("li", it)),
      ),
    );
  return [
    h("p", `Added ${newest}${added} from ${file.name}.`),
    lines(`${number(unmatched.length)} not matched`, unmatched),
    lines("How it was read", notes),
  ];
}

/** The control. Files may be dropped anywhere on `target`. */
export function importer(target) {
  const status = h("div.imported", { role: "status" });

  async function read(file) {
    if (!file) return;
    replace(status, h("p.loading", `Reading ${file.name}…`));
    try {
      const found = await post("v1/match", file);
      const items = new Set(found.history.map((it) => it.item));
      const picks = [...found.history, ...state.pick.filter((it) => !items.has(it.item))];
      update({ pick: picks.slice(-model.max_history) });
      replace(status, account(found, file));
    } catch (error) {
      replace(
        status,
        failure(error, () => read(file)),
      );
    }
  }

  const onchange = () => {
    read(input.files[0]);
    input.value = ""; // so that the same file can be chosen again
  };
  const input = h("input.unseen", { type: "file", accept: ".csv,.zip,.txt,.tsv", onchange });
  const kinds =
    model.scale && model.has_titles
      ? "a Letterboxd, IMDb or Goodreads export"
      : "a list of titles or ids";
  const zone = h(
    "label.drop",
    input,
    icon("upload"),
    h("span", h("b", "Choose or drop"), ` ${kinds}`),
  );
  for (const name of ["dragover", "dragleave", "drop"]) {
    target.addEventListener(name, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      zone.classList.toggle("on", name === "dragover");
      if (name === "drop") read(event.dataTransfer.files[0]);
    });
  }
  return [zone, status];
}
