// Every change that a person makes: it is made once, and its outcome is told truly.

import { get, pause, post, Refusal } from "./api.js";
import { el, field, messageOf } from "./dom.js";

/**
 * `send` may be called again, with the same id, until the server answers.
 * @typedef {{about: unknown, send: (signed: {id: string, name: string, note: string}) => Promise<string>}} Decision
 */

const TRIES = 3;
const RETRY_MS = 1000;

/** `crypto.randomUUID` needs HTTPS. */
const newId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(16);

/**
 * A review or a breaker's change.
 * @param {string} path @param {object} body @param {string} done @returns {Decision}
 */
export function verdict(path, body, done) {
  return {
    about: body,
    send: ({ id, name, note }) =>
      post(path, JSON.stringify({ ...body, id, reviewer: name, note })).then(() => done),
  };
}

/** Who decides, their note, and what came of it. */
export class Desk {
  name = field("Your name", { size: 12, required: true, value: localStorage.getItem("reviewer") ?? "" });
  note = field("Note", { className: "grow", maxLength: 1000 });
  notice = el("p", { className: "notice", role: "status" });
  #isBusy = false;
  /** Of the decision whose outcome is not known. */
  #unsettled = { about: "", id: "" };
  #after;

  /** @param {(isDone: boolean) => unknown} after */
  constructor(after) {
    this.#after = after;
    get("whoami").then(
      ({ name }) => name && Object.assign(this.name, { value: name, readOnly: true }),
      () => {},
    );
  }

  /** @param {string} label @param {() => Decision | false} decide */
  button(label, decide, className = "") {
    /** The second half of a double click may land on another row. @param {MouseEvent} click */
    const onclick = ({ detail, currentTarget }) => {
      const isOff = currentTarget instanceof Element && currentTarget.ariaDisabled === "true";
      if (detail < 2 && !isOff) this.carryOut(decide());
    };
    return el("button", { type: "button", className, onclick }, label);
  }

  /** @param {Decision | false} decision */
  async carryOut(decision) {
    if (this.#isBusy || !decision || !this.name.reportValidity()) return;
    this.#isBusy = true;
    if (!this.name.readOnly) localStorage.setItem("reviewer", this.name.value);
    const about = JSON.stringify(decision.about);
    if (this.#unsettled.about !== about) this.#unsettled = { about, id: newId() };
    this.#say("muted", "Sending…");
    const isDone = await this.#send(decision);
    if (isDone) this.note.value = "";
    this.#isBusy = false;
    await this.#after(isDone);
  }

  /** @param {Decision} decision */
  async #send(decision) {
    const signed = { id: this.#unsettled.id, name: this.name.value, note: this.note.value };
    for (let attempt = 1; ; attempt++) {
      try {
        this.#say("good", await decision.send(signed));
        this.#unsettled.about = "";
        return true;
      } catch (error) {
        if (error instanceof Refusal && error.status < 500) {
          this.#say("bad", `Not done: ${error.message}`);
          return false;
        }
        if (attempt === TRIES) {
          this.#say(
            "warn",
            `It is not known whether this took effect. Trying again is safe. (${messageOf(error)})`,
          );
          return false;
        }
        this.#say("warn", "No clear answer yet. Asking again…");
        await pause(RETRY_MS);
      }
    }
  }

  /** @param {string} tone @param {string} textContent */
  #say(tone, textContent) {
    Object.assign(this.notice, { className: `notice ${tone}`, textContent });
  }
}
