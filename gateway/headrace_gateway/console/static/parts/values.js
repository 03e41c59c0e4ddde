// JSON values: on one line, as a tree, and as the differences of two. Large ones unfold on demand.

import { clip, count, plural } from "../lib/format.js";
import { below, isBranch, stringify } from "../lib/json.js";
import { html, useState } from "../lib/preact.js";

const STEP = 100;

export function Value({ of, length = 120 }) {
  const [whole, showWhole] = useState(false);
  const text = stringify(of ?? null);
  const type = of === null ? "null" : typeof of;
  return html`<code class="value ${type}">
    ${whole ? text : clip(text, length)}
    ${text.length > length &&
    html`<button class="quiet" onClick=${() => showWhole(!whole)}>${whole ? "less" : "more"}</button>`}
  </code>`;
}

function Some({ of, children }) {
  const [shown, show] = useState(STEP);
  return html`
    ${of.slice(0, shown).map(children)}
    ${of.length > shown &&
    html`<button class="quiet" onClick=${() => show(shown + 5 * STEP)}>
      ${count(of.length - shown)} more
    </button>`}
  `;
}

/** `note(pointer)` may give something to show beside a field. */
export function Tree({ of, note }) {
  const flat = !isBranch(of) || !Object.keys(of).length;
  return html`<div class="tree">
    ${(flat || note?.("")) &&
    html`<div class="line">${flat && html`<${Value} of=${of} length=${400} />`}${note?.("")}</div>`}
    ${!flat && html`<${Fields} of=${of} pointer="" room=${STEP} note=${note} />`}
  </div>`;
}

function Fields({ of, pointer, room, note }) {
  const keys = Object.keys(of);
  const field = (key) =>
    html`<${Field}
      key=${key}
      name=${key}
      of=${of[key]}
      pointer=${below(pointer, key)}
      room=${room / (keys.length + 1)}
      note=${note}
    />`;
  return html`<${Some} of=${keys}>${field}<//>`;
}

/** A branch starts open while it has `room`, which its siblings and parents use up. */
function Field({ name, of, pointer, room, note }) {
  const [open, setOpen] = useState(room >= 1);
  const size = isBranch(of) ? Object.keys(of).length : 0;
  if (!size) {
    return html`<div class="line">
      <span class="name">${name}</span><${Value} of=${of} length=${400} />${note?.(pointer)}
    </div>`;
  }
  return html`
    <div class="line">
      <button class="fold name" aria-expanded=${open} onClick=${() => setOpen(!open)}>${name}</button>
      <small>${plural(size, Array.isArray(of) ? "item" : "field")}</small>${note?.(pointer)}
    </div>
    ${open && html`<div class="branch"><${Fields} ...${{ of, pointer, room, note }} /></div>`}
  `;
}

export function Differences({ of }) {
  const change = ({ path, before, after }) =>
    html`<div key=${path} class="change">
      <code class="name">${path || "the whole document"}</code>
      ${before !== undefined && html`<del><${Value} of=${before} length=${400} /></del>`}
      ${after !== undefined && html`<ins><${Value} of=${after} length=${400} /></ins>`}
    </div>`;
  return html`<div class="tree"><${Some} of=${of}>${change}<//></div>`;
}
