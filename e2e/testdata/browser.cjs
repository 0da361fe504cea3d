// Runs one headless browser for browser_driver_peers_test.go: node browser.cjs chromium|firefox PROGRAM PROFILE
// Each line of input is [command, ...arguments], and gets a line of output. The browser ends with the input.
const readline = require("node:readline");
const puppeteer = require("puppeteer-core");

const [kind, executablePath, userDataDir] = process.argv.slice(2);

// Neither browser can resolve a name, so it reaches only the addresses that a test opens.
const settings = {
  chromium: {
    browser: "chrome",
    pipe: true,
    args: [
      "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server", "--disable-component-update", "--disable-quic", "--disable-gpu",
      ...(process.getuid() === 0 ? ["--no-sandbox"] : []), // it does not start as root otherwise
    ],
  },
  // Puppeteer's own preferences turn off most of the updates, telemetry and safe browsing.
  firefox: {
    browser: "firefox",
    extraPrefsFirefox: {
      "network.dns.disabled": true, "network.trr.mode": 5, "network.proxy.type": 0,
      "network.captive-portal-service.enabled": false, "network.connectivity-service.enabled": false,
      "toolkit.telemetry.enabled": false, "toolkit.telemetry.unified": false, "datareporting.usage.uploadEnabled": false,
      "app.update.enabled": false, "app.normandy.enabled": false, "extensions.systemAddon.update.enabled": false,
      "media.gmp-manager.updateEnabled": false, "browser.region.network.url": "", "dom.push.connection.enabled": false,
      "dom.ipc.processPrelaunch.enabled": false, // a spare process only costs time
      "ui.useOverlayScrollbars": 1, // as on a phone, where they take no width
    },
  },
};

async function serve(browser) {
  const faults = [];
  const covered = []; // the pages behind the present one
  let page;

  // begin opens a page that shares no cookie, storage or cache with another.
  async function begin(width, height) {
    covered.push(page);
    page = await (await browser.createBrowserContext()).newPage();
    page.on("pageerror", (error) => faults.push(error.stack || String(error)));
    page.on("console", (message) => message.type() === "error" && !message.text().startsWith("Failed to load resource") && faults.push(message.text()));
    await page.evaluateOnNewDocument(() => {
      addEventListener("securitypolicyviolation", (event) => console.error(`${event.blockedURI} breaks ${event.violatedDirective}`));
    });
    page.setDefaultTimeout(0); // the test has the deadline
    await page.setViewport({ width, height });
  }

  // end goes back to the page before, and returns the faults.
  async function end() {
    const found = await commands.faults();
    await page.browserContext().close();
    faults.length = 0; // of the requests that closing has cut off
    page = covered.pop();
    await page?.bringToFront();
    return found;
  }

  const commands = {
    begin,
    end,
    open: (url) => page.goto("about:blank").then(() => page.goto(url)).then(() => ""),
    preload: (script) => page.evaluateOnNewDocument(script).then(() => ""),
    eval: (expression) => page.evaluate(`(async () => String(await (${expression})))()`),
    keys: (text) => page.keyboard.type(text),
    resize: (width, height) => page.setViewport({ width, height }),
    scheme: (value) => page.emulateMediaFeatures([{ name: "prefers-color-scheme", value }]),
    screenshot: (path) => page.screenshot({ path }).then(() => ""),
    faults: async () => faults.splice(0).join("\n"),
  };
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const [name, ...args] = JSON.parse(line);
    console.log(JSON.stringify(await commands[name](...args).then((value) => ({ value }), (error) => ({ error: String(error) }))));
  }
}

puppeteer.launch({ executablePath, userDataDir, timeout: 0, protocolTimeout: 300e3, ...settings[kind] }).then(async (browser) => {
  try {
    await serve(browser);
  } finally {
    await browser.close();
  }
});
