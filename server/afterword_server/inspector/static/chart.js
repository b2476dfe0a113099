// A time series with axes. The pointer or the arrow keys read out one point.

import { fill, h, svg, whenSized } from "./dom.js";

const HEIGHT = 190,
  TOP = 12,
  BOTTOM = HEIGHT - 24,
  LEFT = 52;

/** Round steps from 0 that reach `most`, and are whole multiples of `least`. */
function ticks(most, least) {
  const rough = Math.max(most / 4, least),
    power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].find((factor) => factor * power >= rough) * power;
  return Array.from({ length: Math.max(Math.ceil(most / step), 2) + 1 }, (_, index) => index * step);
}

/** The indexes of neighbouring points for which `test` holds, in groups. */
function runs(points, test) {
  const groups = [];
  points.forEach((point, index) => {
    if (!test(point)) return;
    if (groups.at(-1)?.at(-1) !== index - 1) groups.push([]);
    groups.at(-1).push(index);
  });
  return groups;
}

/**
 * Each of `points` has a `label`, `values` (one for each of `series`, or null where nothing was measured) and, if it
 * may be named on the axis, a `tick`. `axis` words a tick of the other axis, and `say` a point's values.
 */
export function chart({ title, unit, summary, points, axis, say, series = [], columns = false, least = 1 }) {
  const total = ({ values }) => (values ?? []).reduce((sum, value) => sum + value, 0);
  const steps = ticks(Math.max(...points.map(total)), least);
  const y = (value) => BOTTOM - (value / steps.at(-1)) * (BOTTOM - TOP);
  const output = h("output.note", summary);
  const cursor = svg("line.cursor", { y1: TOP, y2: BOTTOM, visibility: "hidden" });
  let band = 1,
    chosen = null;
  const x = (index) => LEFT + (index + 0.5) * band;

  function choose(index) {
    chosen = index === null ? null : Math.min(Math.max(index, 0), points.length - 1);
    const point = points[chosen];
    cursor.setAttribute("visibility", point ? "visible" : "hidden");
    for (const end of ["x1", "x2"]) cursor.setAttribute(end, x(chosen));
    output.textContent = point
      ? `${point.label}: ${point.values ? say(point.values) : "no worker was running"}`
      : summary;
  }

  const plot = svg("svg", {
    role: "img",
    tabindex: 0,
    "aria-label": `${title}, ${unit}. ${summary}. The arrow keys read out each point.`,
    onpointermove: (event) => choose(Math.floor((event.clientX - plot.getBoundingClientRect().left - LEFT) / band)),
    onpointerleave: () => choose(null),
    onblur: () => choose(null),
    onkeydown(event) {
      const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (move) choose(chosen === null ? points.length - 1 : chosen + move);
    },
  });

  const bars = () =>
    points.map(({ values }, index) =>
      values.map((value, part) => {
        const top = y(total({ values: values.slice(0, part + 1) }));
        const size = { width: band * 0.7, height: BOTTOM - y(value) };
        return svg("rect.column", { x: x(index) - band * 0.35, y: top, ...size, "data-series": part });
      }),
    );

  const lines = () =>
    runs(points, (point) => point.values).map((run) => {
      const line = run.map((index) => `${x(index)},${y(total(points[index]))}`).join("L");
      return svg(
        "g",
        { "data-series": 0 },
        svg("path.area", { d: `M${x(run[0])},${BOTTOM}L${line}V${BOTTOM}z` }),
        svg("path.trace", { d: `M${line}h0` }),
      );
    });

  const gaps = runs(points, (point) => !point.values);

  function draw(width) {
    band = (width - LEFT - 4) / points.length;
    const named = [...points.keys()].filter((index) => points[index].tick && x(index) < width - 22);
    const every = Math.ceil((named.length * 68) / (width - LEFT));
    fill(
      plot,
      gaps.map((run) =>
        svg("rect.gap", { x: LEFT + run[0] * band, y: TOP, width: run.length * band, height: BOTTOM - TOP }),
      ),
      steps.map((value) => [
        svg("line.grid", { x1: LEFT, x2: width - 4, y1: y(value), y2: y(value) }),
        svg("text", { x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, axis(value)),
      ]),
      named
        .filter((_, place) => (named.length - 1 - place) % every === 0)
        .map((index) => [
          svg("line.grid", { x1: x(index), x2: x(index), y1: BOTTOM, y2: BOTTOM + 5 }),
          svg("text", { x: x(index), y: HEIGHT - 5, "text-anchor": "middle" }, points[index].tick),
        ]),
      columns ? bars() : lines(),
      cursor,
    );
  }

  const legend = [
    series.map((name, index) => h("span.key", { "data-series": index }, name)),
    gaps.length && h("span.key", { "data-series": "gap" }, "No worker"),
  ];
  const caption = h(
    "figcaption.bar",
    h("span.grow", h("strong", title), " ", h("span.note", unit)),
    h("span.meta", legend),
  );
  return h("figure.chart.card.padded", caption, output, whenSized(h("div", plot), draw));
}
