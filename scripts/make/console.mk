.PHONY: packages-browser

test-peers: packages-browser

# Chromium and Firefox show the console, Puppeteer drives them, and zbarimg reads the QR code.
packages-browser: npm-browser
	@scripts/packages.sh need chromium:chromium firefox-esr:firefox-esr zbarimg:zbar-tools
