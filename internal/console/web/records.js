import { session } from "./api.js";
import { badge, h, link } from "./dom.js";
import { bytes, clock, request } from "./format.js";

// where names a thing on a node. A lone node needs no name.
export const where = (node, id) => ({ id, node: session.fleet && node });

export function describe(record, node) {
  const notes = [
    record.status && `answered ${record.status}`,
    record.secret && `with secret ${record.secret}`,
    record.blanked && "a secret was blanked in the reply",
    record.principal && `by ${record.principal}`,
    record.bytes_sent != null && `sent ${bytes(record.bytes_sent)}`,
    record.bytes_received != null && `received ${bytes(record.bytes_received)}`,
    record.kind === "config" && record.rule,
    record.detail,
    record.proposal && link("inbox", { ...where(node, record.proposal), all: 1 }, "proposal"),
  ].filter(Boolean);
  return [
    badge(record.verdict || record.state), " ",
    record.url && [h("code", request(record.method, record.url)), " "],
    h("small", notes.map((note, i) => [i > 0 && " · ", h("bdi", note)])),
  ];
}

export const event = (time, what, action) => h("li", clock(time), h("div", what), action);
