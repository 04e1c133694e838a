// A cart, and what else goes in that order.

import { chosen } from "./chosen.js";
import { card, h, iconButton, replace, toast } from "./dom.js";
import { cartControl, titleOf } from "./items.js";
import { recommendations } from "./list.js";
import { notice } from "./panel.js";
import { searchBox } from "./search.js";
import { linked, live, state, toggle, update } from "./state.js";

function add(row) {
  if (!state.cart.includes(row.item)) toggle("cart", row.item);
  toast(`Added ${titleOf(row)}`);
}

function owner() {
  const element = h("p.owner");
  const link = (text) => linked(h("a", text), { view: "user" });
  return live(
    element,
    () => state.user,
    (user) => {
      const forget = iconButton("close", "Make it an anonymous visitor's cart", () =>
        update({ user: "" }),
      );
      replace(
        element,
        user
          ? [h("span", "For ", link(`customer ${user}`)), forget]
          : h("span", "For an anonymous visitor. ", link("Choose a customer")),
      );
    },
  );
}

export function cartView() {
  const lines = chosen({
    ids: () => state.cart,
    noun: "product",
    remove: (item) => toggle("cart", item),
    clear: () => update({ cart: [] }),
    empty: () => notice("The cart is empty", "Search for a product, or add one from the list."),
  });
  const list = recommendations({
    whom: () => ({
      user: state.user || undefined,
      cart: state.cart.length ? state.cart : undefined,
    }),
    title: () => (state.cart.length ? "Goes with this order" : "To start an order"),
    control: cartControl,
  });
  return h(
    "div.columns",
    card("Cart", searchBox("Search for a product", add), lines, owner()),
    list,
  );
}
