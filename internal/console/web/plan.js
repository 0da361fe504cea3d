import { badge, h, section } from "./dom.js";
import { count, request } from "./format.js";
import { asks, done, stopped } from "./states.js";

// plan lists a plan's writes in the order in which they are sent. Those that change nothing are folded away, unless one of them failed.
export function plan(p) {
  const writes = p.plan.map((write, i) => ({ ...write, number: i + 1 }));
  const quiet = (write) => write.unchanged && (!write.state || done(write));
  const list = (some) => some.length > 0 && h("ol.events.plan", some.map((write) => row(write, p)));
  const folded = writes.filter(quiet);
  return section("The writes, in order",
    list(writes.filter((write) => !quiet(write))),
    folded.length > 0 && h("details", h("summary", `${count(folded.length, "write")} that ${folded.length > 1 ? "change" : "changes"} nothing`), list(folded)));
}

function row(write, p) {
  const over = !asks(p) && p.state !== "approved";
  let state = over && (write.opaque && p.state === "sent" && !stopped(p) ? badge("the task opens it") : badge("not sent"));
  if (done(write)) state = h("span.badge.good", "done");
  else if (write.state === "sent") state = h("span.badge.bad", `failed: ${write.status}`);
  else if (write.state) state = p.sending ? h("span.badge.busy", "awaiting the answer") : badge(write.state);
  return h("li", h("small", write.number), h("div", h("code", request(write.method, write.url)), " ", state,
    write.secret && h("small", ` with secret ${write.secret}`),
    write.opaque ? h("p.wait.note", "A connection. Nobody sees what it carries.") : write.no_dry_run && h("p.wait.note", "Not rehearsed: ", h("bdi", write.no_dry_run))));
}
