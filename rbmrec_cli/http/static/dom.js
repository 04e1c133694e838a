// Making elements. A string always becomes a text node, never markup.

const ICONS = {
  cart: "M3 4h2.5l2.2 11h10.5l2-8H6.5M9 19.5h.01M17 19.5h.01",
  check: "m5 12.5 4.5 4.5L19 7.5",
  close: "m6 6 12 12M18 6 6 18",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  hide: "M3 12s3.3-6 9-6 9 6 9 6-3.3 6-9 6-9-6-9-6M4 4l16 16M10 10a2.8 2.8 0 0 0 4 4",
  link: "M10 14a4 4 0 0 0 6 0l3-3a4 4 0 0 0-6-6l-1 1m2 4a4 4 0 0 0-6 0l-3 3a4 4 0 0 0 6 6l1-1",
  lock: "M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3",
  plus: "M12 5v14M5 12h14",
  search: "M10.5 4a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13M15.5 15.5 20 20",
  sliders: "M4 8h9m4 0h3M4 16h3m4 0h9M15 5.5v5M9 13.5v5",
  upload: "M12 15V4M7.5 8.5 12 4l4.5 4.5M4 15v5h16v-5",
};

const isShown = (child) => child instanceof Node || (typeof child === "string" && child !== "");
const flat = (children) => children.flat(Infinity).filter(isShown);

function filled(element, classes, children) {
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (value !== false && value != null)
      element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...flat(children));
  return element;
}

/** An element, as in `h("a.big", {href}, "text")`. Only strings and nodes count as children. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return filled(document.createElement(tag), classes, children);
}

/** The same for SVG. */
export function svg(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, children);
}

export function icon(name) {
  const box = { viewBox: "0 0 24 24", "aria-hidden": "true" };
  return svg("svg.icon", box, svg("path", { d: ICONS[name] }));
}

/** A button that shows only an icon. */
export function iconButton(name, label, onclick) {
  return h(
    "button.round",
    { "aria-label": label, title: label, "data-key": name, onclick },
    icon(name),
  );
}

/** A control with its name above it. */
export function field(name, control) {
  return h("label.field", h("span", name), control);
}

/** A form that is handled here, so that nothing of it reaches an address. */
export function form(selector, submit, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit();
  };
  return h(selector, { onsubmit }, ...children);
}

export function card(title, ...children) {
  return h("section.card", { "aria-label": title }, h("h2", title), ...children);
}

/** Replace an element's children. The focus stays on the control with that `data-key` and place. */
export function replace(element, ...children) {
  const active = document.activeElement;
  const focused = active !== element && element.contains(active) && active;
  const alike = () =>
    [...element.querySelectorAll("[data-key]")].filter(
      (it) => it.dataset.key === focused.dataset.key,
    );
  const place = focused && alike().indexOf(focused);
  element.replaceChildren(...flat(children));
  if (focused) {
    const next = alike()[place] ?? alike().at(-1) ?? element.closest("[tabindex]");
    next?.focus({ preventScroll: true });
  }
}

let toastTimer;

/** Say something for a moment, to screen readers too. */
export function toast(text) {
  const element = document.querySelector("#toast");
  element.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), 3000);
}

/** Browsers lend the clipboard only to loopback and HTTPS, so `otherwise` says how to go on. */
export async function copy(text, done, otherwise) {
  try {
    await navigator.clipboard.writeText(text);
    toast(done);
  } catch {
    toast(otherwise);
  }
}
