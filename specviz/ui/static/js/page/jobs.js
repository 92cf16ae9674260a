// The page runs one job at a time, whichever tab starts it.
//
//   waiting -> running -> done | stopped | error        (waiting may also go straight to any of the last three)
//
// The last three are final: any later messages from the server about that job are ignored. A job whose ZeroGPU token
// has expired goes back to waiting, as only a new request can bring a fresh one.

import { submit } from "./queue.js";

/**
 * @typedef {"waiting" | "running" | "done" | "stopped" | "error"} State
 * @typedef {object} JobRequest
 * @property {string} kind  one of the server's jobs: see ui/server/jobs.py
 * @property {string} tab
 * @property {string} doing  such as "Racing"
 * @property {object} values
 * @property {(view: any) => void} onview  the view is changed in place by later ones
 * @property {() => object} [soFar]  more values, which let the server resume from the results so far
 * @property {(state: State) => void} [onend]  called once
 * @typedef {object} Progress
 * @property {State} state
 * @property {string} text
 * @property {number | null} fraction
 * @property {Error | null} error
 * @typedef {JobRequest & Progress & {replaced: JobRequest | null}} Job
 */

const MOST_EXPIRIES = 2;

/** Fires "change". */
export class Jobs extends EventTarget {
  /** The latest job, which may have ended. @type {Job | null} */
  job = null;
  #submit;
  #cancel = () => {};

  /** @param {typeof submit} submit */
  constructor(submit) {
    super();
    this.#submit = submit;
  }

  get busy() {
    return this.job?.state === "waiting" || this.job?.state === "running";
  }

  /** Stops the job under way, if there is one. @param {JobRequest} request */
  start(request) {
    const replaced = this.busy && this.job ? { ...this.job, replaced: null } : null;
    this.stop();
    /** @type {Job} */
    const job = { ...request, state: "waiting", text: "Asking the server", fraction: null, error: null, replaced };
    this.job = job;
    this.#ask(job, request.values, 0);
    this.#move({});
    return job;
  }

  stop() {
    if (!this.busy) return;
    this.#cancel();
    this.#move({ state: "stopped" });
  }

  /** @param {Job} job @param {object} values @param {number} expiries  consecutive token expiries with no result */
  #ask(job, values, expiries) {
    let isAskedAgain = false;
    const isLive = () => this.job === job && this.busy && !isAskedAgain;
    this.#cancel = this.#submit(job.kind, values, {
      waiting: (ahead) => {
        if (isLive() && job.state === "waiting") this.#move({ text: place(ahead) });
      },
      update: ({ status: { state, text, fraction, expired }, view }) => {
        if (!isLive()) return;
        if (view) job.onview(view);
        if (expired && (view || expiries < MOST_EXPIRIES)) {
          isAskedAgain = true;
          this.#cancel();
          this.#ask(job, { ...job.values, ...job.soFar?.() }, view ? 0 : expiries + 1);
          this.#move({ state: "waiting", text: "Asking for a GPU again", fraction: null });
        } else this.#move({ state, text, fraction, error: state === "error" ? new Error(text) : null });
      },
      failed: (error) => {
        if (!isLive()) return;
        this.#cancel();
        this.#move({ state: "error", error });
      },
    });
  }

  /** @param {Partial<Progress>} changes */
  #move(changes) {
    const job = Object.assign(/** @type {Job} */ (this.job), changes);
    if (!this.busy) job.onend?.(job.state);
    this.dispatchEvent(new Event("change"));
  }
}

/** @param {number} ahead */
const place = (ahead) => (ahead ? `You are number ${ahead + 1} in the queue` : "You are next");

export const jobs = new Jobs(submit);
