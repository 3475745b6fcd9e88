// A part of the page that is kept up to date, and says how old it is and why.

import { NO_ANSWER, repeat } from "./api.js";
import { clock, duration, el, failure, loading, messageOf } from "./dom.js";
import { now, server, upstreamTrouble } from "./health.js";
import { show } from "./patch.js";

/** @type {Set<Panel>} */
const panels = new Set();

/** Whether all that is on screen is current. */
export function reviewPanels() {
  return [...panels].map((panel) => panel.review()).every(Boolean);
}

export class Panel {
  #body = el("div", {}, loading());
  #why = el("p", { className: "notice warn", role: "status" });
  element = el("div", { className: "panel" }, this.#why, this.#body);
  /** For the title bar. */
  age = el("span", { className: "muted age" });
  /** @type {number | undefined} When the content was last known to be what the server has. */
  #readAt;
  /** @type {number | undefined} The content's own time, if it should keep up with the clock. */
  #asOf;
  #error = "";
  #isPushed = false;
  #what;
  #options;

  /**
   * @param {AbortSignal} signal
   * @param {string} what With its verb: "Prices are".
   * @param {{fedBy?: string, patienceMs?: number}} options A pipeline, and how old its newest row may be.
   */
  constructor(signal, what, options = {}) {
    this.#what = what;
    this.#options = options;
    panels.add(this);
    signal.addEventListener("abort", () => panels.delete(this));
  }

  /** @param {Node | null} content @param {{asOf?: number, isPushed?: boolean}} about */
  show(content, { asOf, isPushed = false } = {}) {
    [this.#readAt, this.#asOf, this.#isPushed, this.#error] = [now(), asOf, isPushed, ""];
    show(this.#body, ...(content ? [content] : []));
    this.review();
  }

  /** What was shown stays, dimmed. @param {unknown} error */
  fail(error) {
    this.#error = messageOf(error);
    this.review();
  }

  /** For when it is to show something else. */
  reset() {
    [this.#readAt, this.#asOf, this.#error] = [undefined, undefined, ""];
    this.#body.replaceChildren(loading());
    this.review();
  }

  /**
   * Returns the function that reads at once.
   * @template Answer
   * @param {AbortSignal} signal @param {() => Promise<Answer>} read @param {(answer: Answer) => void} draw
   */
  poll(signal, read, draw, pauseMs = 3000) {
    let [started, finished] = [0, 0];
    const refresh = async () => {
      const turn = ++started;
      const finish = await read().then(
        (answer) => () => draw(answer),
        (error) => () => this.fail(error),
      );
      if (signal.aborted || turn < finished) return;
      finished = turn;
      finish();
    };
    repeat(pauseMs, signal, refresh);
    return refresh;
  }

  /** Whether it can be relied on. */
  get isRead() {
    return this.#readAt !== undefined && !this.#error && server.answers;
  }

  /** Returns whether it is current. */
  review() {
    const fault = server.answers ? this.#error : NO_ANSWER;
    if (this.#readAt === undefined) {
      show(this.#body, fault ? failure(`${this.#what} unavailable`, fault) : loading());
      this.#say("", "");
      return !fault;
    }
    if (this.#isPushed && !fault) this.#readAt = now();
    const { fedBy, patienceMs = 15_000 } = this.#options;
    const time = this.#asOf ?? this.#readAt;
    const silence = this.#asOf ? "Nothing newer has arrived." : "The server is slow to answer.";
    const why = fault || (fedBy && upstreamTrouble(fedBy)) || (now() - time > patienceMs ? silence : "");
    const old = why && now() - time >= 2000 ? `, ${duration(now() - time)} old` : "";
    this.#say(`as of ${clock(new Date(time).toISOString())}${old}`, why && `Not live. ${why}`);
    this.element.classList.toggle("dimmed", Boolean(fault || (why && fedBy !== "*")));
    return !why;
  }

  /** @param {string} age @param {string} why */
  #say(age, why) {
    show(this.age, new Text(age));
    show(this.#why, ...(why ? [new Text(why)] : []));
  }
}
