import { h } from "./dom.js";

// Times are told by the server's clock, which is the one that expires a proposal.
let skew = 0;
export const setClock = (now) => (skew = Date.parse(now) - Date.now());
export const serverTime = () => Date.now() + skew;

function span(ms) {
  const [length, unit] = [[864e5, "d"], [36e5, "h"], [6e4, "min"]].find(([length]) => ms >= 2 * length) ?? [1e3, "s"];
  return `${Math.floor(ms / length)} ${unit}`;
}

const phrases = {
  ago: (ms) => (ms > -5e3 ? "just now" : `${span(-ms)} ago`),
  left: (ms) => (ms > 0 ? `${span(ms)} left` : "due to expire"),
};

function tell(element) {
  const words = phrases[element.dataset.phrase](Date.parse(element.dateTime) - serverTime());
  if (element.textContent !== words) element.textContent = words;
  return element;
}

setInterval(() => document.hidden || document.querySelectorAll("time[data-phrase]").forEach(tell), 1000);

const moment = (time, phrase, words) => h("time", { datetime: time, title: new Date(time).toLocaleString(), "data-phrase": phrase }, words);
export const ago = (time) => tell(moment(time, "ago"));
export const left = (time) => tell(moment(time, "left"));

export function clock(time) {
  const date = new Date(time);
  const day = date.toDateString() === new Date().toDateString() ? "" : `${date.toLocaleDateString([], { month: "short", day: "numeric" })} `;
  return moment(time, "", day + date.toLocaleTimeString([], { hourCycle: "h23" }));
}

export function bytes(n) {
  const [size, unit] = [[2 ** 30, "GiB"], [2 ** 20, "MiB"], [2 ** 10, "KiB"]].find(([size]) => n >= size) ?? [];
  return size ? `${(n / size).toFixed(1)} ${unit}` : count(n, "byte");
}

export const count = (n, noun) => `${n.toLocaleString()} ${noun}${n === 1 ? "" : "s"}`;
export const watts = (n) => `${Number(n.toFixed(1))} W`;
export const tokens = (input = 0, output = 0) => input + output > 0 && `${input.toLocaleString("en")} in, ${output.toLocaleString("en")} out`;

export const joules = (n) => n != null && (n < 360 ? `${n.toFixed(1)} J` : `${(n / 3600).toFixed(2)} Wh`);

// request sets off the host, which is what a person must not misread.
export function request(method, url = "") {
  const [, scheme, host, rest] = url.match(/^([a-z0-9+.-]+:\/\/)?([^/?#]*)(.*)$/is);
  return h("bdi", { dir: "ltr" }, h("b", method), " ", h("span.rest", scheme), h("b", host), rest);
}
