// A client for Gradio's queue protocol. Gradio's own events cannot distinguish a Stop, a full queue, a lost connection
// and an expired sign-in, and they drop a click while an earlier one is pending. Its Python package ships no browser
// client. tests/ui/test_gradio_contract.py checks that the protocol has not changed.

import { visitor } from "./memory.js";
import { post } from "./server.js";

/**
 * @typedef {{state: "running" | "done" | "error", text: string, fraction: number | null, expired?: boolean}} Status
 * @typedef {{status: Status, view: any}} Update
 * @typedef {{waiting(ahead: number): void, update(update: Update): void, failed(error: Error): void}} Listener
 */

const LOST = "The connection to the server was lost. Whatever had arrived is kept under Your runs.";
const FAILED = "The server could not finish this. Its log has the details.";
const SILENCE_MS = 60_000; // Gradio sends a heartbeat every 15 s
const LEAVING_MS = 1000; // the longest wait for a cancellation; only a job that has started takes longer

let lastCancel = Promise.resolve();

/** @param {string} kind @param {object} values @param {Listener} listener @returns {() => void} cancels it */
export function submit(kind, values, listener) {
  /** @type {{id: number, api_name: string}[]} */
  const endpoints = Reflect.get(window, "gradio_config").dependencies;
  const ticket = {
    fn_index: endpoints.find(({ api_name }) => api_name === "job")?.id,
    session_hash: `${visitor()}.${Math.random().toString(36).slice(2)}`, // ui/server/admission.py reads the first part
  };
  const stream = new AbortController();
  // The server allows a visitor one waiting job, so the last one must have left first.
  const joined = lastCancel.then(async () => {
    // Without x-gradio-user, ZeroGPU treats the visitor as an API client, and its quota error asks for a token.
    const headers = { "x-gradio-user": "app", ...(await zeroGpuHeaders()) };
    stream.signal.throwIfAborted();
    return post("gradio_api/queue/join", { ...ticket, data: [kind, values] }, { headers });
  });
  joined.then(() => follow(ticket.session_hash, stream.signal, listener)).catch(listener.failed);

  return () => {
    stream.abort();
    lastCancel = joined
      .then(({ event_id }) =>
        Promise.race([post("gradio_api/cancel", { ...ticket, event_id }, { keepalive: true }), pause()]),
      )
      .catch(() => {}); // it never joined, or the server is unreachable and will end the job itself
  };
}

const pause = () => new Promise((resolve) => setTimeout(resolve, LEAVING_MS));

/** @param {string} session @param {AbortSignal} signal @param {Listener} listener */
function follow(session, signal, listener) {
  signal.throwIfAborted();
  const source = new EventSource(new URL(`gradio_api/queue/data?session_hash=${session}`, document.baseURI));
  /** @type {Update | undefined} */
  let update;
  let silence = 0;
  const end = (fault = "") => {
    clearTimeout(silence);
    source.close();
    if (fault) listener.failed(new Error(fault));
  };
  signal.onabort = () => end();
  source.onerror = () => end(LOST);
  source.onmessage = ({ data }) => {
    clearTimeout(silence);
    silence = window.setTimeout(() => end(LOST), SILENCE_MS);
    const { msg, rank, output } = JSON.parse(data);
    if (msg === "estimation") listener.waiting(rank);
    if (msg === "process_generating") {
      update = /** @type {Update} */ (update ? patched(update, output.data[0]) : output.data[0]);
      listener.update(update);
    }
    if (msg === "process_completed") end(update && update.status.state !== "running" ? "" : (output?.error ?? FAILED));
  };
}

/** @typedef {["replace" | "append" | "add" | "delete", (string | number)[], any]} Edit */

/**
 * Gradio sends each streamed output after the first as a diff. This applies the diff, in place where it can.
 * @param {any} whole @param {Edit[]} edits
 */
export function patched(whole, edits) {
  const holder = { whole };
  for (const [action, path, value] of edits) {
    const steps = ["whole", ...path];
    const key = /** @type {any} */ (steps.pop());
    const parent = steps.reduce((/** @type {any} */ node, step) => node[step], holder);
    if (action === "append") parent[key] += value;
    else if (action !== "delete")
      parent[key] = value; // a list is only ever added to at its end
    else if (Array.isArray(parent)) parent.splice(key, 1);
    else delete parent[key];
  }
  return holder.whole;
}

/**
 * Inside the Hub's iframe, gets headers that identify the visitor, so that ZeroGPU charges the visitor's own quota.
 * @returns {Promise<Record<string, string>>}
 */
function zeroGpuHeaders() {
  return new Promise((resolve) => {
    if (!Reflect.get(window, "supports_zerogpu_headers")) return resolve({}); // Gradio sets it
    const channel = new MessageChannel();
    channel.port1.onmessage = ({ data }) => resolve(data ?? {});
    parent.postMessage("zerogpu-headers", "https://huggingface.co", [channel.port2]);
  });
}
