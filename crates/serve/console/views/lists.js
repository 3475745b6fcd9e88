// The allow and deny lists, their entries and their history.

import { addressOf, asked } from "../address.js";
import { get, post } from "../api.js";
import { Desk } from "../decision.js";
import { badge, card, clock, count, el, empty, field, name, select } from "../dom.js";
import { now } from "../health.js";
import { listing, searchBox } from "../listing.js";
import { Panel } from "../panel.js";
import { split } from "../split.js";
import { table } from "../table.js";

/**
 * @typedef {{name: string, subject_type: string, allows: boolean, entries: number}} List
 * @typedef {{value: string, expires_at: string | null, note: string, editor: string, edited_at: string}} Entry
 * @typedef {Entry & {id: string, action: string}} Edit
 */

/** @param {AbortSignal} signal */
export function listsView(signal) {
  const panel = new Panel(signal, "Lists are");
  /** @param {{rows: List[]}} answer */
  const draw = ({ rows }) =>
    panel.show(
      table(
        rows,
        [
          [
            "List",
            (row) => el("a", { href: addressOf("lists", { list: row.name }) }, name(row.name)),
            "wide",
          ],
          ["Kind", (row) => (row.allows ? badge("allow", "good") : badge("deny", "bad"))],
          ["Of", (row) => row.subject_type, "muted"],
          ["Entries", (row) => count(row.entries), "number"],
        ],
        { key: (row) => row.name, isChosen: (row) => row.name === asked("list") },
      ),
    );
  const refresh = panel.poll(signal, () => get("lists"), draw);
  addEventListener("hashchange", refresh, { signal });
  return [
    split(signal, card("Lists", [panel.age], panel.element), {
      chosen: () => asked("list"),
      closed: { list: null, search: null, page: null },
      open: (list, whileOpen) => listCards(list, whileOpen, refresh),
      isNarrow: true,
    }),
  ];
}

/** @param {string} list @param {AbortSignal} signal @param {() => unknown} onEdit */
function listCards(list, signal, onEdit) {
  const path = `lists/${encodeURIComponent(list)}`;
  const desk = new Desk(() => Promise.all([entries.refresh(), history.refresh(), onEdit()]));
  /** @param {object} change @param {string} done @returns {import("../decision.js").Decision} */
  const edit = (change, done) => ({
    about: change,
    send: ({ name: editor, note }) =>
      post(path, JSON.stringify({ ...change, editor, note })).then(() => done),
  });
  /** @param {Entry} entry */
  const remove = ({ value }) =>
    desk.button("Remove", () => edit({ value, action: "remove" }, `${value} is off the list.`));
  const entries = listing(signal, {
    title: list,
    what: "Entries are",
    path,
    filters: () => ({ search: asked("search") }),
    above: [
      editForm(desk, path, edit),
      desk.notice,
      el("div", { className: "bar" }, searchBox(signal, "search", "Find an entry")),
    ],
    draw: (/** @type {Entry[]} */ rows) => {
      if (!rows.length) return empty(asked("search") ? "No entry matches" : "The list is empty");
      return table(rows, [...ENTRY_COLUMNS, ["", remove]], { key: (row) => row.value });
    },
  });
  const history = listing(signal, {
    title: "Latest edits",
    what: "The history is",
    path: "list-edits",
    filters: () => ({ list }),
    most: 20,
    draw: (/** @type {Edit[]} */ rows) => {
      if (!rows.length) return empty("No edits");
      return table(rows, [["Edit", (row) => row.action], ...ENTRY_COLUMNS], { key: (row) => row.id });
    },
  });
  return [entries.element, history.element];
}

/** @type {import("../table.js").Column<Entry>[]} */
const ENTRY_COLUMNS = [
  ["Value", (row) => name(row.value), "flow"],
  ["Expires", (row) => (row.expires_at ? clock(row.expires_at) : "never")],
  ["Edited", (row) => clock(row.edited_at), "muted"],
  ["By", (row) => row.editor],
  ["Note", (row) => row.note, "wrap"],
];

/**
 * @param {Desk} desk @param {string} path
 * @param {(change: object, done: string) => import("../decision.js").Decision} edit
 */
function editForm(desk, path, edit) {
  const value = field("Value", { required: true });
  const lifetime = select("Expiry", [
    ["", "for good"],
    ["1", "for a day"],
    ["7", "for a week"],
    ["30", "for 30 days"],
  ]);
  const add = () => {
    const expiry = lifetime.value
      ? { expires_at: Math.round(now() + Number(lifetime.value) * 86_400_000) }
      : {};
    return (
      value.reportValidity() &&
      edit({ value: value.value.trim(), ...expiry }, `${value.value.trim()} is on the list.`)
    );
  };
  const picker = el("input", { type: "file", accept: ".csv,.tsv,.txt", hidden: true });
  picker.onchange = () => {
    const [file] = picker.files ?? [];
    /** @param {{name: string}} signed */
    const send = async ({ name: editor }) => {
      const { changed } = await post(`${path}.csv`, file, { editor });
      return `${file.name} is imported. Entries changed: ${count(changed)}.`;
    };
    if (file) desk.carryOut({ about: file.name, send }).then(() => Object.assign(picker, { value: "" }));
  };
  const pick = el(
    "button",
    { type: "button", onclick: () => desk.name.reportValidity() && picker.click() },
    "Import CSV",
  );
  return el(
    "div",
    { className: "bar" },
    value,
    lifetime,
    desk.name,
    desk.note,
    desk.button("Add", add, "primary"),
    pick,
    picker,
  );
}
