import { sentence } from "./api.js";
import { h, link } from "./dom.js";
import { where } from "./records.js";
import { headline, stateBadge } from "./states.js";

export const wentOut = (write) => ["sent", "unknown"].includes(write.state) || Boolean(write.sending);

export const writeList = (writes, node) => writes.length > 0 && h("ul.events", writes.map((write) => h("li", h("div",
  stateBadge(write), " ", h("code", headline(write)), " ",
  h("small", write.status > 0 && `answered ${write.status} · `, write.reason && [h("bdi", sentence(write.reason)), " "],
    link("inbox", { ...where(node, write.id), all: 1 }, "proposal"))))));

// earlierWrites keeps those that were only approved apart from those that went out, which come under the heading.
export function earlierWrites(writes, node, heading) {
  const [out, rest] = [writes.filter(wentOut), writes.filter((write) => !wentOut(write))];
  return [out.length > 0 && [h("p.soft", heading), writeList(out, node)], rest.length > 0 && [h("p.soft", "Approved, but not sent:"), writeList(rest, node)]];
}
