// Tables, their pages and their filters.

import { get } from "../lib/api.js";
import { useQuery } from "../lib/live.js";
import { html, useRef } from "../lib/preact.js";
import { amend, link, route } from "../lib/route.js";
import { Empty, Loaded } from "./basics.js";

const PAGE = 25;

/** `columns` maps each title to what draws its cell. A title that starts with # is of numbers. */
export function Table({ rows, columns, empty }) {
  if (!rows.length) return html`<${Empty}>${empty}<//>`;
  const cells = Object.entries(columns).map(([title, draw]) => ({
    title: title.replace(/^#/, ""),
    style: title.startsWith("#") ? "number" : null,
    draw,
  }));
  return html`<div class="scroll">
    <table>
      <thead>
        <tr>${cells.map(({ title, style }) => html`<th scope="col" class=${style}>${title}</th>`)}</tr>
      </thead>
      <tbody>
        ${rows.map(
          (row) =>
            html`<tr>${cells.map(({ draw, style }) => html`<td class=${style}>${draw(row)}</td>`)}</tr>`,
        )}
      </tbody>
    </table>
  </div>`;
}

/** One page of the list at `from`. Its cursor is in the address, as `name`. */
export function Paged({ from, filters = {}, name = "cursor", every, children, columns, empty }) {
  const cursor = route.use().query[name];
  const load = () => get(from, { limit: PAGE, ...filters, cursor });
  const query = useQuery(load, [from, filters, cursor], { every });
  const earlier = useRef(new Map()).current; // the API's cursors only lead forwards
  const turn = (to) => amend({ [name]: to });
  const next = query.data?.next_cursor;
  const draw = children ?? ((rows) => html`<${Table} ...${{ rows, columns, empty }} />`);
  return html`
    <${Loaded} query=${query}>${(page) => draw(page.items)}<//>
    ${(cursor || next) &&
    html`<nav class="pager" aria-label="Pages">
      <button disabled=${!cursor} onClick=${() => turn(earlier.get(cursor))}>
        ${!cursor || earlier.has(cursor) ? "Previous" : "First"}
      </button>
      <button disabled=${!next} onClick=${() => (earlier.set(next, cursor), turn(next))}>Next</button>
    </nav>`}
  `;
}

/** A field that hands over its text on Enter. What is being typed outlives a live update. */
export function Entry({ label, value = "", hint, list, onEnter }) {
  const submit = (event) => {
    event.preventDefault();
    onEnter(event.target.elements[0].value.trim());
  };
  return html`<form key=${value} onSubmit=${submit}>
    <input
      type="search"
      aria-label=${label}
      placeholder=${hint ?? label}
      defaultValue=${value}
      list=${list}
      spellcheck=${false}
      onInput=${(event) => value && !event.inputType && !event.target.value && onEnter("")}
    />
  </form>`;
}

export const Open = ({ section, label }) =>
  html`<${Entry} label=${label} onEnter=${(id) => id && (location.hash = link(section, id))} />`;

/** Sets `name` in the address: to any text, or to one of `choices`. */
export function Filter({ name, label, hint, choices }) {
  const value = route.use().query[name] ?? "";
  const set = (to) => amend({ [name]: to, cursor: null });
  if (!choices) return html`<${Entry} ...${{ label, hint, value }} onEnter=${set} />`;
  return html`<select aria-label=${label} value=${value} onChange=${(e) => set(e.target.value)}>
    <option value="">Any ${label.toLowerCase()}</option>
    ${choices.map((choice) => html`<option value=${choice}>${choice}</option>`)}
  </select>`;
}
