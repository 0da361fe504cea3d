// Loads the page again if one of its files did not arrive. It is no module and imports nothing, so that it runs whichever is missing.
{
  let missing;
  addEventListener("error", ({ target }) => {
    if (target.matches?.("script")) missing = target.src;
  }, { capture: true });

  // Firefox tells of no error when a proxy answers for a style sheet with a page of its own.
  const isEmpty = (link) => {
    try {
      return link.sheet.cssRules.length === 0;
    } catch {
      return true;
    }
  };

  addEventListener("load", () => {
    missing ??= [...document.querySelectorAll("link[rel=stylesheet]")].find(isEmpty)?.href;
    if (!missing) return;
    // A reload with no server would end on the browser's own error page, which does not try again.
    const retry = () => fetch(missing, { cache: "no-store" }).then((reply) => {
      if (!reply.ok) return;
      clearInterval(timer); // on a slow link, the next try would cut this reload short
      location.reload();
    }, () => {});
    document.querySelector("main").hidden = true;
    document.querySelector("#incomplete").hidden = false;
    document.querySelector("#incomplete button").addEventListener("click", retry);
    const timer = setInterval(retry, 3e3);
  });
}
