// The visitor's recent results, in their browser's IndexedDB. Each is in a versioned format that later releases open:
// its saved file or, for a comparison, its event log.

/**
 * @typedef {object} Entry
 * @property {string} id
 * @property {string} kind  the question that opens it, such as "run" or "comparison"
 * @property {string} title
 * @property {string} detail
 * @property {string} origin  such as "Your run"
 * @property {boolean} partial
 * @property {number} time
 */

export const MOST_KEPT = 100; // of each kind

/** @type {Promise<IDBDatabase> | undefined} */
let database;
// Entries are stored separately from their files, so that listing them is cheap.
const STORES = ["entries", "files"];

/** @template T @param {IDBRequest<T>} request @returns {Promise<T>} */
const result = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

/** @param {IDBTransactionMode} mode */
async function begin(mode) {
  if (!database) {
    const opening = indexedDB.open("specviz", 1);
    opening.onupgradeneeded = () => STORES.map((name) => opening.result.createObjectStore(name));
    database = result(opening);
  }
  const transaction = (await database).transaction(STORES, mode);
  const [entries, files] = STORES.map((name) => transaction.objectStore(name));
  /** @returns {Promise<void>} */
  const commit = () =>
    new Promise((resolve, reject) => {
      transaction.oncomplete = () => resolve(changed());
      transaction.onabort = () => reject(transaction.error);
      transaction.commit(); // at once, as the page may be closing
    });
  return { entries, files, commit };
}

/** Fires "change", for changes made in this browser tab or in any other. */
export const changes = new EventTarget();
const otherTabs = new BroadcastChannel("specviz saved runs");
otherTabs.onmessage = () => changes.dispatchEvent(new Event("change"));

function changed() {
  otherTabs.postMessage(null);
  changes.dispatchEvent(new Event("change"));
}

/** Newest first. @param {string} kind @returns {Promise<Entry[]>} */
export async function list(kind) {
  const all = await result((await begin("readonly")).entries.getAll());
  return all.filter((entry) => entry.kind === kind).sort((a, b) => b.time - a.time);
}

/** @param {string} id @returns {Promise<{entry: Entry, text: string} | null>} */
export async function load(id) {
  const { entries, files } = await begin("readonly");
  const [entry, text] = await Promise.all([result(entries.get(id)), result(files.get(id))]);
  return entry ? { entry, text } : null;
}

/** @param {Entry} entry @param {string} text */
export async function keep(entry, text) {
  const { entries, files, commit } = await begin("readwrite");
  entries.put(entry, entry.id);
  files.put(text, entry.id);
  await commit();
  for (const old of (await list(entry.kind)).slice(MOST_KEPT)) await remove(old.id);
}

/** @param {string} id */
export async function remove(id) {
  const { entries, files, commit } = await begin("readwrite");
  entries.delete(id);
  files.delete(id);
  await commit();
}
