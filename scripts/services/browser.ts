import { chromium } from 'playwright-core';
import which from 'which';

/** The first takes far less CPU than a whole browser does. */
const NAMES = ['chromium-headless-shell', 'chromium', 'chromium-browser', 'google-chrome', 'google-chrome-stable'];

/** Starts headless Chromium. Returns nothing if there is none on the PATH. */
export async function launchBrowser() {
  const executablePath = NAMES.map((name) => which.sync(name, { nothrow: true })).find(Boolean);
  return executablePath ? chromium.launch({ executablePath, args: ['--disable-background-networking'] }) : undefined;
}
