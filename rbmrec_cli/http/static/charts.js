// A bar chart and a line chart.

import { h, svg } from "./dom.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [320, 150, 46, 8, 10, 24];

/** A table of `{name, value, own}`, with a bar from 0 in each row. */
export function bars(caption, rows) {
  const most = Math.max(...rows.map((it) => it.value)) || 1;
  const row = ({ name, value, own }) => {
    const bar = h("td.bar-cell", { "aria-hidden": "true" }, h("span", { "--share": value / most }));
    return h(
      own ? "tr.own" : "tr",
      h("th", { scope: "row" }, name),
      bar,
      h("td", value.toFixed(4)),
    );
  };
  return h("table.bars", h("caption", caption), h("tbody", rows.map(row)));
}

/** A curve through `[epoch, value]`, of which there is at least one. */
export function curve(title, points) {
  const values = points.map(([, value]) => value);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const [first, last] = [points[0][0], points.at(-1)[0]];
  const x = (epoch) => LEFT + ((WIDTH - LEFT - RIGHT) * (epoch - first)) / (last - first || 1);
  const y = (value) => TOP + ((HEIGHT - TOP - BOTTOM) * (high - value)) / (high - low || 1);
  const short = (value) => value.toPrecision(3);
  const level = (value) => [
    svg("line", { x1: LEFT, x2: WIDTH - RIGHT, y1: y(value), y2: y(value) }),
    svg("text", { x: LEFT - 6, y: y(value) + 4, "text-anchor": "end" }, short(value)),
  ];
  const label = `${title}: from ${short(values[0])} at epoch ${first} to ${short(values.at(-1))} at epoch ${last}`;
  const chart = svg(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": label },
    [...new Set([low, (low + high) / 2, high])].map(level),
    svg("text", { x: LEFT, y: HEIGHT - 5 }, `epoch ${first}`),
    svg("text", { x: WIDTH - RIGHT, y: HEIGHT - 5, "text-anchor": "end" }, String(last)),
    svg("polyline", {
      points: points.map(([epoch, value]) => `${x(epoch)},${y(value)}`).join(" "),
    }),
    points.map(([epoch, value]) =>
      svg(
        "circle",
        { cx: x(epoch), cy: y(value), r: 3.5 },
        svg("title", `Epoch ${epoch}: ${value.toFixed(4)}`),
      ),
    ),
  );
  return h("figure.curve", h("figcaption", title), chart);
}
