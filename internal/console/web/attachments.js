import { download, sentence } from "./api.js";
import { fetchAttachment, maxFetched, readText, textView, whenFetched } from "./content.js";
import { fill, h, section } from "./dom.js";
import { bytes } from "./format.js";
import { pictureView, readPicture } from "./picture.js";

// attachments opens the pictures by itself. Only its content tells what a file is, so it fetches each, up to a total.
export function attachments(p, ref, signal) {
  let budget = maxFetched;
  const files = p.attachments.map((file) => {
    const atOnce = file.size <= budget;
    if (atOnce) budget -= file.size;
    return attachment(file, ref, atOnce, signal);
  });
  return h("div.own", section("Attached by the task", h("p.soft", "These are the task's own word. Nothing has checked them, and they are not sent."), files));
}

function attachment(file, ref, atOnce, signal) {
  const content = h("div", h("p.soft", file.size > maxFetched ? "It is too large to show." : "Fetching it…"));
  const folder = h("details",
    h("summary", h("bdi", file.name), ` · ${bytes(file.size)}`),
    h("div.stack.tight", content, h("p.soft", download("proposal/body", { ...ref, attachment: file.name }, "Download"), " · SHA-256 ", h("code", file.digest))));
  const onceOpen = (action) => (folder.open ? action() : folder.addEventListener("toggle", action, { once: true }));

  function show(fetched) {
    const picture = readPicture(fetched);
    if (picture) folder.open = true;
    onceOpen(() => {
      const text = picture ? null : readText(fetched);
      fill(content, picture ? pictureView(picture, signal) : text === null ? h("p.soft", "It is neither a picture nor a short text.") : textView(text));
    });
  }
  const explain = (error) => fill(content, h("p.soft", sentence(`it cannot be shown: ${error.message}`)));
  const look = () => whenFetched(signal, () => fetchAttachment(ref, file, signal), show, explain);
  if (atOnce) look();
  else if (file.size <= maxFetched) onceOpen(look);
  return folder;
}
