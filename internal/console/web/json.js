// Shows JSON indented and folded. Each token is shown as it was written, since parsing it
// would round large numbers, sort some keys and drop repeated ones.
import { banner, fill, h } from "./dom.js";
import { count } from "./format.js";

const token = /"[^"\\]*(?:\\.[^"\\]*)*"|[[\]{}]|[^\s,:[\]{}"]+/g;
const firstLines = 60; // that are unfolded at first
const moreLines = 500; // that one tap unfolds
const longestToken = 200; // in characters; the rest is a tap away
const shortText = 4096; // in characters; within this, no string is folded
const deepestIndent = 10; // deeper levels would leave a phone no room

// readJSON returns null unless the text is one object or array. A value is {text, key, repeated, children}.
export function readJSON(text) {
  if (!/^\s*[[{]/.test(text)) return null;
  try {
    JSON.parse(text);
  } catch {
    return null;
  }
  const top = { children: [] };
  const open = [top];
  let key, repeats = 0;
  for (const [piece] of text.matchAll(token)) {
    const parent = open.at(-1);
    if (piece === "}" || piece === "]") {
      open.pop().names = undefined;
    } else if (parent.text === "{" && key === undefined) {
      key = piece;
    } else {
      const value = { text: piece, key };
      if (key !== undefined) {
        const name = JSON.parse(key); // "a" and "\u0061" are one key
        parent.names ??= new Set();
        value.repeated = parent.names.has(name);
        parent.names.add(name);
        repeats += value.repeated;
      }
      key = undefined;
      parent.children.push(value);
      if (piece === "{" || piece === "[") open.push(Object.assign(value, { children: [] }));
    }
  }
  return { root: top.children[0], repeats, short: text.length <= shortText };
}

// unfold shows more of a value's children, the outer levels first, within a number of lines.
function unfold(value, lines) {
  const queue = [value];
  for (const each of queue) {
    const from = each.shown ?? 0;
    const left = each.children.length - from;
    // What is too long leaves room to look into its first children. The items of a list are often alike, so a few will do.
    const share = left <= lines ? left : Math.floor(lines / (each.text === "{" ? 2 : 10));
    if (share === 0) continue;
    each.shown = from + share;
    lines -= share + 1;
    if (lines <= 0) return;
    queue.push(...each.children.slice(from, each.shown).filter((child) => child.children));
  }
}

const closer = (value) => (value.text === "{" ? "}" : "]");
const noun = (value) => (value.text === "{" ? "key" : "item");

export function jsonView({ root, repeats, short }) {
  const [lines, note] = [h("div.json", { tabindex: -1 }), h("p.soft")];
  const tell = () => fill(note, lines.querySelector("button") && "Parts are folded. Tap one to unfold it.");
  const fold = (label, unfolded) => h("button.fold", { onclick: (event) => {
    lines.focus({ preventScroll: true }); // the button is about to go
    unfolded(event.currentTarget);
    tell();
  } }, label);

  function literal(text, kind) {
    const whole = () => h(`bdi.${kind}`, { dir: "ltr" }, text);
    if (short || text.length <= longestToken) return whole();
    const start = text.slice(0, longestToken / 2).replace(/[\ud800-\udbff]$/, "");
    return h("span", h(`bdi.${kind}`, { dir: "ltr" }, start),
      fold(`${count(text.length - start.length, "more character")}`, (button) => button.parentElement.replaceWith(whole())));
  }

  function draw(value, depth, last) {
    const line = (level, ...content) => {
      const element = h("div.row", content);
      element.style.setProperty("--depth", Math.min(level, deepestIndent));
      return element;
    };
    const comma = !last && ",";
    const name = value.key !== undefined && [literal(value.key, value.repeated ? "key.bad" : "key"), ": "];
    if (!value.children) return line(depth, name, literal(value.text, value.text[0] === '"' ? "string" : "number"), comma);
    const [total, shown] = [value.children.length, value.shown ?? 0];
    if (total === 0) return line(depth, name, value.text, closer(value), comma);

    const block = h("div");
    const children = (from) => value.children.slice(from, value.shown).map((child, i) => draw(child, depth + 1, from + i === total - 1));
    const rest = () => value.shown < total && line(depth + 1, fold(count(total - value.shown, `more ${noun(value)}`), (button) => {
      const from = value.shown;
      unfold(value, moreLines);
      button.parentElement.replaceWith(h("div", children(from), rest()));
    }));
    if (shown > 0) return fill(block, line(depth, name, value.text), children(0), rest(), line(depth, closer(value), comma));
    return fill(block, line(depth, name, value.text, fold(count(total, noun(value)), () => {
      unfold(value, moreLines);
      block.replaceWith(draw(value, depth, last));
    }), closer(value), comma));
  }

  unfold(root, firstLines);
  fill(lines, draw(root, 0, true));
  return h("div.stack.tight",
    repeats > 0 && banner("bad", h("b", `It repeats ${count(repeats, "key")}. `), "Some servers take the first value, and others the last."),
    tell(), lines);
}
