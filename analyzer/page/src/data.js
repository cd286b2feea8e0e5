// Unpacks the data that the analyzer wrote into the page. `types.d.ts` declares its shape.

import { byId } from "./dom.js";

async function unpacked() {
  const packed = atob(byId("data").textContent ?? "");
  const bytes = new Uint8Array(packed.length);
  for (let at = 0; at < packed.length; at++) bytes[at] = packed.charCodeAt(at);
  const json = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return JSON.parse(await new Response(json).text());
}

/** @type {Page} */
export const page = await unpacked();

export const isDiff = Boolean(page.summary);
