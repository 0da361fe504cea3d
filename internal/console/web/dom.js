// Builds the page. Strings only ever become text nodes, and the content policy forbids anything else.

// Characters that could hide, move or reorder text. CRLF is a line's end, but a lone CR is one of them.
const unseen = /(?![\n\t]|\r\n)[\p{C}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/u;

// Joiners, selectors and tags pass only within an emoji that Unicode lists, where they can carry nothing else.
function emojiOrUnseen() {
  try {
    return new RegExp(`(?=\\p{Emoji})(?:\\p{Emoji_Presentation}\\uFE0F(?!\\u200D)|\\p{RGI_Emoji})|(${unseen.source})`, "gv");
  } catch {
    return new RegExp(`(${unseen.source})`, "gu"); // an older browser spells them out
  }
}
const special = emojiOrUnseen();

const maxMarked = 1000; // escapes in one text. The rest are spelled out with no colour, since each mark is an element.

function append(parent, child) {
  if (child instanceof Node) return parent.append(child);
  const text = String(child);
  let from = 0, marked = 0, plain = "";
  for (const { 1: character, index } of unseen.test(text) ? text.matchAll(special) : []) {
    if (!character) continue;
    const [before, escaped] = [text.slice(from, index), `\\u{${character.codePointAt(0).toString(16)}}`];
    if (marked++ < maxMarked) parent.append(before, h("span.escape", escaped));
    else plain += before + escaped;
    from = index + character.length;
  }
  parent.append(plain + text.slice(from));
}

// fill replaces an element's children. Lists are flattened; null, false and "" are left out.
export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child || child === 0) append(element, child);
  return element;
}

// h("a.button", {href}, "text") makes an element. The attributes may be left out.
export function h(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = ["svg", "path"].includes(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(key.slice("on".length), value);
    else if (value || value === 0) element.setAttribute(key, value);
  }
  return fill(element, children);
}

const tones = {
  good: ["sent", "succeeded", "read", "approve", "online", "verified", "converged"],
  bad: ["denied", "failed", "deny", "unknown", "offline", "refused", "revoked", "replaced", "stopped"],
  wait: ["pending", "stale", "parked", "write", "waiting"],
  busy: ["approved", "running", "rolling-out"],
};

export const tone = (word) => Object.keys(tones).find((name) => tones[name].includes(word)) ?? "";
export const badge = (word) => word && h(`span.badge.${tone(word)}`, word);
export const banner = (kind, ...children) => h(`p.banner.${kind}`, { role: kind === "bad" ? "alert" : "status" }, children);
export const section = (title, ...children) => h("section", h("h2", title), h("div.stack.tight", children));
export const card = (title, ...children) => h("div.card", section(title, children));
export const empty = (words) => h("p.empty", words);
export const facts = (...pairs) => h("dl", pairs.filter((pair) => pair?.[1]).map(([name, value]) => [h("dt", name), h("dd", value)]));

export function query(params = {}) {
  const encoded = new URLSearchParams(Object.entries(params).filter(([, value]) => value)).toString();
  return encoded && `?${encoded}`;
}

export const to = (page, params) => `#/${page}${query(params)}`;
export const link = (page, params, ...children) => h("a", { href: to(page, params) }, children);

export function choices(page, params, key, options) {
  return h("div.choices.apart", Object.entries(options).map(([label, value]) =>
    h("a", { href: to(page, { ...params, [key]: value, after: "" }), "aria-current": (params[key] ?? "") === value }, label)));
}

// table takes columns of {title, cell, wide, labelled}. On a phone each row is a few lines.
export function table(columns, items) {
  columns = columns.filter(Boolean);
  return h("table",
    h("thead", h("tr", columns.map((column) => h("th", { scope: "col" }, column.title)))),
    h("tbody", items.map((item) => h("tr", columns.map((column) =>
      h(column.wide ? "td.wide" : "td", { "data-label": column.labelled && column.title }, column.cell(item)))))));
}

export function pager(page, params, next) {
  return h("div.line",
    params.after && h("a.button", { href: to(page, { ...params, after: "" }) }, "First page"),
    next && h("a.button.apart", { href: to(page, { ...params, after: next }), rel: "next" }, "Next page"));
}

// ask resolves to the form's fields if the person agrees, and else to null.
export function ask(question, action, ...children) {
  const form = h("form.stack", { method: "dialog" }, h("h1", question), children, h("div.line",
    h("button.apart", { type: "button", onclick: () => dialog.close() }, "Go back"),
    h("button.confirm", { value: "yes" }, action)));
  const dialog = h("dialog.card", { "aria-label": question }, form);
  document.querySelector("main").append(dialog);
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => {
    resolve(dialog.returnValue === "yes" ? Object.fromEntries(new FormData(form)) : null);
    dialog.remove();
  }));
}
