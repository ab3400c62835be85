import { h, svg } from "./dom.js";
import { row, swatch } from "./widgets.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [520, 230, 40, 12, 10, 24];
const SERIES_COLORS = 6;

/** Round values that span `low` to `high` in about five steps. */
function ticks(low, high, leastStep = 0) {
  const rough = (high - low || Math.abs(high) || 1) / 5;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max(leastStep, unit * [1, 2, 5, 10].find((factor) => unit * factor >= rough * 0.999));
  const first = Math.floor(low / step);
  const length = Math.max(2, Math.ceil(high / step) - first + 1);
  return Array.from({ length }, (_, index) => Number(((first + index) * step).toPrecision(6)));
}

const scale = (marks, from, to) => (value) => from + ((value - marks[0]) / (marks.at(-1) - marks[0])) * (to - from);

/** Curves over epochs. Each series is `{name, points: [[epoch, value], ...]}`. */
export function lineChart(title, allSeries) {
  const series = allSeries
    .map(({ name, points }, index) => ({
      name,
      color: `var(--series-${index % SERIES_COLORS})`,
      points: points.filter(([, value]) => value != null),
    }))
    .filter(({ points }) => points.length);
  if (!series.length) return h("p", { class: "empty muted" }, "The curve starts after the first scored epoch.");

  const span = (axis) => {
    const values = series.flatMap(({ points }) => points.map((point) => point[axis])).sort((a, b) => a - b);
    return [values[0], values.at(-1)];
  };
  const [epochs, levels] = [ticks(...span(0), 1), ticks(0, span(1)[1])];
  const [x, y] = [scale(epochs, LEFT, WIDTH - RIGHT), scale(levels, HEIGHT - BOTTOM, TOP)];
  const curve = ({ name, color, points }) =>
    svg("g", { style: { color } },
      svg("polyline", { points: points.map(([epoch, value]) => `${x(epoch)},${y(value)}`).join(" ") }),
      points.slice(points.length > 40 ? -1 : 0).map(([epoch, value]) =>
        svg("circle", { cx: x(epoch), cy: y(value), r: 2.5 },
          svg("title", {}, `${name}, epoch ${epoch}: ${value.toFixed(3)}`))));

  return [
    svg("svg", { class: "chart", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": title },
      levels.map((level) => [
        svg("line", { x1: LEFT, x2: WIDTH - RIGHT, y1: y(level), y2: y(level) }),
        svg("text", { x: LEFT - 8, y: y(level) + 4, "text-anchor": "end" }, level),
      ]),
      epochs.map((epoch) => svg("text", { x: x(epoch), y: HEIGHT - 6, "text-anchor": "middle" }, epoch)),
      series.map(curve)),
    h("div", { class: "row key" }, series.map(({ name, color }) => row(swatch(color), name))),
  ];
}
