// The start: ask for the token if there is one, learn what fits the data, and show a view.

import { get, model, token } from "./api.js";
import { card, copy, field, form, h, icon, iconButton, replace } from "./dom.js";
import { failure, prose } from "./panel.js";
import { linked, live, restore, state } from "./state.js";
import { cartView } from "./view-cart.js";
import { itemView } from "./view-item.js";
import { modelView } from "./view-model.js";
import { tryView } from "./view-try.js";
import { userView } from "./view-user.js";
import { capital, person } from "./words.js";

const VIEWS = new Map([
  ["", tryView],
  ["user", userView],
  ["cart", cartView],
  ["item", itemView],
  ["model", modelView],
]);
const [main, nav, tools, data] = ["main", "header nav", "#tools", "#data"].map((it) =>
  document.querySelector(it),
);

function askForToken() {
  if (main.querySelector(".gate")) return;
  const wasWrong = Boolean(token.get());
  token.set("");
  const input = h("input", { type: "password", required: true, autocomplete: "off" });
  const remember = h("input", { type: "checkbox" });
  const submit = () => {
    token.set(input.value.trim(), remember.checked);
    replace(main, h("p.loading", "Loading…"));
    start();
  };
  const fields = form(
    "form.gate",
    submit,
    h(
      "p.hint",
      prose(
        "It is the `RBMREC_TOKEN` that the server was started with. It stays in this tab, and never goes in an address.",
      ),
    ),
    field("Token", input),
    wasWrong &&
      h("p.error", { role: "alert" }, "The server refused that token. Check it, and try again."),
    h("label.check", remember, "Remember it on this device"),
    h("button.primary", "Open"),
  );
  for (const element of [nav, tools, data]) replace(element);
  replace(main, h("div.narrow", card("This server needs its token", fields)));
  input.focus();
}

function tab(view, text) {
  const link = linked(h("a", text), { view, item: "" });
  const item = h("span", link);
  return live(
    item,
    () => [state.view, state.cart.length],
    () => {
      link.ariaCurrent = state.view === view ? "page" : null;
      if (view === "cart")
        replace(link, text, state.cart.length > 0 && h("span.badge", String(state.cart.length)));
    },
  );
}

function showTools() {
  const share = () =>
    copy(
      location.href,
      "Copied this view's address",
      "Copy this view's address from the address bar",
    );
  const lock = () => {
    token.set("");
    askForToken();
  };
  replace(
    nav,
    tab("", "Try it"),
    tab("user", `${capital(person())}s`),
    model.has_orders && tab("cart", "Cart"),
    tab("model", "Model"),
  );
  replace(
    tools,
    h("button", { onclick: share }, icon("link"), "Share"),
    token.get() && iconButton("lock", "Forget the token", lock),
  );
  replace(data, model.data);
  document.title = `${model.data} · rbmrec`;
}

function showViews() {
  const holder = h("div");
  replace(main, holder);
  live(
    holder,
    () => [state.view, state.view === "item" && state.item],
    () => {
      replace(holder, (VIEWS.get(state.view) ?? tryView)());
      scrollTo(0, 0);
    },
  );
}

async function start() {
  try {
    Object.assign(model, await get("v1/model"));
  } catch (error) {
    if (error.status !== 401) replace(main, failure(error, start));
    return;
  }
  restore();
  showTools();
  showViews();
}

addEventListener("unauthorized", askForToken);
addEventListener("keydown", (event) => {
  const box = main.querySelector(".search input, .lookup input");
  if (event.key === "/" && box && !event.target.matches("input, select")) {
    event.preventDefault();
    box.focus();
  }
});
start();
