// Packs a result into a link: its saved file, without the top choices and the rendered prompt, deflated, as URL-safe
// base64 after "#run=" or "#comparison=".
// A fragment is never sent to a server, so the link needs nothing stored.

export const LONGEST_LINK = 32_000; // characters: chat and mail programs cut longer ones
const LARGEST_RUN = 5_000_000; // bytes, once inflated
const LEFT_OUT = ["target_top", "draft_top", "leftover_top", "rendered_prompt"];
const DAMAGED = "This link’s result is damaged. The link may have been cut short: ask for it again, or for the export.";
const OPENS_THINKING = /(think|thinking|thought|analysis|inner_prefix)\W*$/i; // the markers in record/thinking.py

/**
 * A rendered prompt that ends by opening a thinking block is not left out.
 * @param {string} key @param {unknown} value
 */
const isLeftOut = (key, value) =>
  LEFT_OUT.includes(key) && !(typeof value === "string" && OPENS_THINKING.test(value.slice(-100)));

/** @param {object} run  in the saved format */
export async function packed(run) {
  const text = JSON.stringify(run, (key, value) => (isLeftOut(key, value) ? undefined : value));
  const deflated = await new Response(new Blob([text]).stream().pipeThrough(new CompressionStream("deflate"))).blob();
  const characters = Array.from(new Uint8Array(await deflated.arrayBuffer()), (byte) => String.fromCharCode(byte));
  const fragment = btoa(characters.join("")).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
  return { fragment, fits: text.length <= LARGEST_RUN / 3 }; // a character is at most three bytes
}

/** @param {string} fragment @returns {Promise<Blob>} the saved file, not yet validated */
export async function unpacked(fragment) {
  /** @type {BlobPart[]} */
  const parts = [];
  let size = 0;
  try {
    const bytes = Uint8Array.from(atob(fragment.replaceAll("-", "+").replaceAll("_", "/")), (c) => c.charCodeAt(0));
    const reader = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")).getReader();
    for (let part = await reader.read(); !part.done && size <= LARGEST_RUN; part = await reader.read()) {
      parts.push(part.value);
      size += part.value.length;
    }
  } catch {
    throw new Error(DAMAGED);
  }
  if (size > LARGEST_RUN)
    throw new Error("This link holds more than any result that specviz shares, so it was not opened.");
  return new Blob(parts);
}
