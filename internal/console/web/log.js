import { download, open, pause, retryTime, sentence } from "./api.js";
import { fill, h } from "./dom.js";

const maxShown = 512 * 1024; // characters
const colours = /\x1b\[[0-9;]*m/g;

// log follows a task's output until it ends, and starts over if that fails. nothing is what to say if it ends with no output.
export function log(ref, signal, nothing) {
  const view = h("pre.log", { tabindex: 0, "aria-label": "Log" });
  const cut = h("span", { hidden: true }, "Only the end is shown. ");
  const trouble = h("p.soft", { role: "status" });
  (async () => {
    while (!signal.aborted) {
      try {
        const reply = await open("task/log", ref, { signal });
        fill(trouble);
        await follow(view, cut, reply);
        return view.hasChildNodes() || fill(view, h("span.hutch", nothing));
      } catch (error) {
        fill(trouble, error.refused ? sentence(error.message) : "No connection, so the log may be behind.");
        await pause(retryTime);
      }
    }
  })();
  return [view, trouble, h("p.soft", cut, download("task/log.txt", ref, "Download the log"))];
}

async function follow(view, cut, reply) {
  const decoders = new Map(); // a character may be split between two pieces of a stream
  let shown = 0;
  fill(view);
  cut.hidden = true;
  for await (const events of batches(reply)) {
    const atEnd = view.scrollHeight - view.scrollTop - view.clientHeight < 40;
    for (const event of events) {
      if (event.cut) cut.hidden = false;
      if (!event.data) continue;
      const stream = ["stderr", "hutch"].includes(event.stream) ? event.stream : "stdout";
      if (!decoders.has(stream)) decoders.set(stream, new TextDecoder());
      const text = decoders.get(stream).decode(Uint8Array.from(atob(event.data), (c) => c.charCodeAt(0)), { stream: true });
      const piece = h(`span.${stream}`, text.replace(colours, "").replace(/\r\n?/g, "\n"), stream === "hutch" && "\n");
      view.append(piece);
      shown += piece.textContent.length;
    }
    while (shown > maxShown && view.childElementCount > 1) {
      shown -= view.firstChild.textContent.length;
      view.firstChild.remove();
      cut.hidden = false;
    }
    if (atEnd) view.scrollTop = view.scrollHeight;
  }
}

async function* batches(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = (rest + read.value).split("\n");
    rest = lines.pop();
    yield lines.map((line) => JSON.parse(line));
  }
}
