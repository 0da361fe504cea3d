import { download, get, sentence } from "./api.js";
import { fetchBody, maxFetched, plainText, readText, textView, whenFetched } from "./content.js";
import { banner, facts, fill, h, section } from "./dom.js";
import { bytes } from "./format.js";
import { pictureView, readPicture } from "./picture.js";
import { abandoned, isPlan } from "./states.js";

// The node's own notes on what it left out. A task that forges one only earns a warning.
const omission = /^ *\[(cut:|binary,|[^\]\n]*not shown)/m;
const cutBody = /\n\[cut: only the first \d+ bytes are shown; the whole is \d+ bytes\]\n$/;
const publishHead = /^One publish on the broker .*\nTopic: .*\n(?=Payload:\n)/;

// preview never lets a part or a summary pass for the bytes that will be sent.
// Where the node could show only a part of the body, it fetches the whole, if that has no more than most bytes.
export function preview({ proposal: p, verbatim }, ref, signal, most = maxFetched) {
  if (p.opaque) return p.preview && section("What the node knows", h("pre.preview", p.preview));
  const kept = p.body_size > 0 && !abandoned(p);
  const size = (words) => p.body_size > 0 && h("p.soft", words, `${bytes(p.body_size)}. `, kept && download("proposal/body", ref, "Download the body"));
  const whole = (...content) => section("The body", content, size("That is the whole body: "));
  if (verbatim) return whole(textView(p.preview));

  const partial = omission.test(p.preview);
  const head = p.url.startsWith("mqtt://") && p.preview.match(publishHead)?.[0];
  const onlyBytes = head || p.preview.startsWith("[binary,"); // and nothing that the node has found out
  const type = p.headers?.["Content-Type"]?.[0] ?? "";
  const problem = h("p.soft");
  const holder = h("div.stack", section("Preview",
    partial && [banner("wait", h("b", "This is not all of it. "), "An approval covers what is not shown too."), kept && checksum(ref, signal)],
    !head && cutBody.test(p.preview) && !/^@@ -\d/m.test(p.preview) ? plainText(p.preview) : diff(p.preview), problem,
    size(isPlan(p) ? "The node made this from the dry runs. The requests are " : "The node made this from the request. Its body is ")));

  async function show(body) {
    const [topic, text] = [head && h("p.soft.lines", head), readText(body)];
    if (text !== null && (head || text.startsWith(p.preview.replace(cutBody, "")))) return fill(holder, whole(topic, textView(text)));
    const pictures = await picturesIn(body, type, signal);
    fill(problem);
    if (!pictures) return;
    const framed = [h("div.own.stack.tight", pictures), h("p.soft", "A file can hold more than its picture shows, and all of it is sent.")];
    if (!onlyBytes) return holder.append(section("The body", framed));
    fill(holder, section("The body", topic, framed,
      h("details", h("summary", "The bytes, as the node shows them"), h("div.stack.tight", checksum(ref, signal), plainText(p.preview))), size("The body is ")));
  }
  const mayShowMore = onlyBytes || cutBody.test(p.preview) || isForm(type) || /^image\//i.test(type);
  if (kept && mayShowMore && !isPlan(p) && p.body_size <= most) {
    whenFetched(signal, () => fetchBody(ref, p, signal), show, (error) => fill(problem, partial && sentence(`the whole body cannot be shown: ${error.message}`)));
  }
  return holder;
}

const isForm = (type) => /^multipart\/form-data\s*;/i.test(type);

// picturesIn shows a body that is a picture, or the fields of a form that has one. Else it returns null.
async function picturesIn(body, type, signal) {
  const maxFields = 16;
  const picture = readPicture(body);
  if (picture) return pictureView(picture, signal);
  if (!isForm(type)) return null;
  const entries = [...(await new Response(body, { headers: { "Content-Type": type } }).formData().catch(() => []))];
  if (entries.length > maxFields) return null;
  const fields = await Promise.all(entries.map(async ([name, value]) => {
    const content = typeof value === "string" ? new TextEncoder().encode(value) : new Uint8Array(await value.arrayBuffer());
    return { name, file: value.name, content, picture: readPicture(content) };
  }));
  if (!fields.some((field) => field.picture)) return null;
  return fields.map(({ name, file, content, picture }) => {
    const text = picture ? null : readText(content);
    return [h("p.soft", "Field ", h("bdi", h("b", name)), file && [", file ", h("bdi", file)], ` · ${bytes(content.length)}`),
      picture ? pictureView(picture, signal) : text === null ? banner("wait", "It is not text, and is not shown.") : textView(text)];
  });
}

function checksum(ref, signal) {
  const sum = h("code", "…");
  whenFetched(signal, () => get("proposal/sha256", ref, signal), ({ sha256 }) => fill(sum, sha256), (error) => fill(sum, `not known: ${error.message}`));
  return facts(["SHA-256", sum]);
}

// diff colours the lines within the hunks of a unified diff, and no others.
// A line that ends in CRLF gets a quiet mark, or a change of line ends would look like none.
function diff(text) {
  let inHunk = false;
  return h("pre.preview.diff", text.replace(/\n$/, "").split("\n").map((line) => {
    const starts = /^@@ -\d/.test(line);
    inHunk = starts || (inHunk && /^[-+ \\]/.test(line));
    const kind = starts ? "hunk" : (inHunk && { "+": "good", "-": "bad" }[line[0]]) || "";
    return h(`span.${kind}.${line.endsWith("\r") ? "crlf" : ""}`, line.replace(/\r$/, ""));
  }));
}
