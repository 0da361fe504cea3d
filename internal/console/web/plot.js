import { h } from "./dom.js";
import { clock, watts } from "./format.js";

// plot draws watts against the budget. The drawing stretches, and its labels do not.
export function plot(samples) {
  if (!(samples?.length > 1)) return h("p.soft", "There are no readings to plot yet.");
  const peak = Math.max(...samples.map((s) => s.watts));
  const top = Math.max(1, Math.ceil(1.1 * Math.max(peak, ...samples.map((s) => s.budget))));
  const times = samples.map((s) => Date.parse(s.time));
  const [first, last] = [Math.min(...times), Math.max(...times)];
  const point = (i, value) => `${((times[i] - first) / (last - first || 1) * 1000).toFixed(1)} ${(100 - value / top * 100).toFixed(1)}`;
  const draw = samples.map((s, i) => `${i ? "L" : "M"}${point(i, s.watts)}`).join("");
  const budget = samples.map((s, i) => (s.budget ? `${samples[i - 1]?.budget ? "L" : "M"}${point(i, s.budget)}` : "")).join("");
  return h("figure.plot",
    h("div.scale", h("span", watts(top)), h("span", watts(top / 2)), h("span", watts(0))),
    h("svg", { viewBox: "0 0 1000 100", preserveAspectRatio: "none", role: "img", "aria-label": `Power over time, at most ${watts(peak)}` },
      h("path.area", { d: `${draw}V100H0Z` }), budget && h("path.budget", { d: budget }), h("path.watts", { d: draw })),
    h("figcaption", clock(samples[0].time), budget && h("span", "dashed: budget"), clock(samples.at(-1).time)));
}
