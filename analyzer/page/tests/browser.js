// Starts the Chromium that CHROMIUM names, with nothing that reaches for a network.

import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

/** A limit only ends a test that hangs, so it is far above what a loaded machine needs. */
export const TIME_LIMIT_MS = 300_000;

/**
 * Runs `use` with a tab at a laptop's size. It fails if the page reports any error.
 * @param {(page: import("playwright-core").Page) => Promise<void>} use
 */
export async function withPage(use) {
  const browser = await chromium.launch({
    executablePath: process.env.CHROMIUM,
    timeout: TIME_LIMIT_MS,
    args: ["--disable-quic", "--enable-unsafe-swiftshader"],
  });
  try {
    const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
    page.setDefaultTimeout(TIME_LIMIT_MS);
    // A page unpacks its data after it has loaded.
    for (const way of ["goto", "reload"]) {
      const load = page[way].bind(page);
      page[way] = async (...where) => {
        await load(...where);
        await Promise.race([
          failed,
          page.waitForSelector("[aria-busy=true]", { state: "detached" }),
        ]);
      };
    }
    const failed = new Promise((done) => page.once("pageerror", done));
    const errors = [];
    page.on("pageerror", (error) => errors.push(error));
    await use(page).catch((error) => errors.push(error));
    if (errors.length) throw errors[0];
  } finally {
    await browser.close();
  }
}

export const fileUrl = (path) => pathToFileURL(path).href;
