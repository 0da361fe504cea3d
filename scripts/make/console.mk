.PHONY: packages-browser

# The last release that runs on Debian 12's Node 18. It brings no browser of its own.
PUPPETEER := puppeteer-core@24.43.1

test-peers: packages-browser

# Chromium and Firefox show the console, Puppeteer drives them, and zbarimg reads the QR code.
packages-browser:
	@scripts/packages.sh need chromium:chromium firefox-esr:firefox-esr npm:npm zbarimg:zbar-tools
	@[ -f .cache/browser/$(PUPPETEER) ] || { echo "==> Installing $(PUPPETEER) from npm" && \
		npm install --loglevel=error --no-audit --no-fund --no-package-lock --ignore-scripts --prefix .cache/browser $(PUPPETEER) && \
		touch .cache/browser/$(PUPPETEER); }
