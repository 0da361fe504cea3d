// Keeps a person's place in the inbox while they look at a proposal. The list may change meanwhile, so the place is a row, and not a distance.

let kept; // {address, links: [{href, top}], opened}
let detailWasLast = false;

// keepPlace is for a list that scrolls by itself beside a proposal, and with the page on a phone. Call afterDrawing each time that it is drawn.
export function keepPlace(list, address, hasDetail, signal) {
  const returning = (detailWasLast || hasDetail) && kept?.address === address;
  const links = () => [...list.querySelectorAll(".group a, .asks a")];
  const href = (link) => link.getAttribute("href");
  let opened, drawn = false;
  list.addEventListener("click", ({ target }) => (opened = target.closest("a")?.getAttribute("href")));

  signal.addEventListener("abort", () => {
    detailWasLast = hasDetail && /^#\/inbox\b/.test(location.hash);
    if (!drawn || list.offsetHeight === 0) return; // a phone hides it behind the proposal
    const visible = links().map((link) => ({ href: href(link), top: link.getBoundingClientRect().top })).filter(({ top }) => top > 0 && top < innerHeight);
    kept = { address, links: visible, opened };
  });

  function restore() {
    const present = new Map(links().map((link) => [href(link), link]));
    const anchor = [kept.links.find((link) => link.href === kept.opened), ...kept.links].find((link) => present.has(link?.href));
    if (!anchor) return;
    const scroller = list.scrollHeight > list.clientHeight && getComputedStyle(list).overflowY === "auto" ? list : window;
    scroller.scrollBy(0, present.get(anchor.href).getBoundingClientRect().top - anchor.top);
    if (!hasDetail) present.get(anchor.href).focus({ preventScroll: true });
  }

  return {
    afterDrawing() {
      if (!drawn && returning) queueMicrotask(() => list.offsetHeight > 0 && restore());
      drawn = true;
    },
  };
}
