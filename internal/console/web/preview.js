import { download, get } from "./api.js";
import { banner, facts, fill, h, section } from "./dom.js";
import { bytes } from "./format.js";

// The node's own notes on what it left out. A task that forges one only earns a warning.
const omission = /^\s*\[(cut:|binary,|not shown)/m;

// preview never lets a part or a summary pass for the bytes that will be sent.
export function preview({ proposal: p, verbatim }, ref, signal) {
  if (p.opaque) return p.preview && section("What the node knows", h("pre.preview", p.preview));
  const partial = !verbatim && omission.test(p.preview);
  return section(verbatim ? "What will be sent" : "Preview",
    partial && banner("wait", h("b", "This is not all of it. "), "It is too large or not text, and approving covers what is not shown too."),
    partial && p.body_size > 0 && checksum(ref, signal),
    verbatim ? h("pre.preview", p.preview) : diff(p.preview),
    p.body_size > 0 && h("p.soft", verbatim ? "That is the whole body: " : "The node made this from the request. Its body is ",
      `${bytes(p.body_size)}. `, download("proposal/body", ref, "Download the body")));
}

function checksum(ref, signal) {
  const sum = h("code", "…");
  get("proposal/sha256", ref, signal).then(({ sha256 }) => fill(sum, sha256), (error) => fill(sum, `not known: ${error.message}`));
  return facts(["SHA-256", sum]);
}

// diff colours the lines within the hunks of a unified diff, and no others.
function diff(text) {
  let inHunk = false;
  return h("pre.preview.diff", text.replace(/\n$/, "").split("\n").map((line) => {
    if (/^@@ -\d/.test(line)) {
      inHunk = true;
      return h("span.hunk", line);
    }
    inHunk &&= /^[-+ \\]/.test(line);
    return h(`span.${(inHunk && { "+": "good", "-": "bad" }[line[0]]) || ""}`, line);
  }));
}
