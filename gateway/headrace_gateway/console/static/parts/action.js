import { post } from "../lib/api.js";
import { refresh } from "../lib/live.js";
import { html, useLayoutEffect, useRef, useState } from "../lib/preact.js";
import { may } from "../lib/session.js";
import { Problem } from "./basics.js";

/** A button that asks, and then posts `body` to `to`. `children` say what will happen. */
export function Action(props) {
  // What is confirmed is what was shown at the click, whatever a live update brings since.
  const [asked, ask] = useState(null);
  const allowed = may("write");
  return html`
    <button
      disabled=${!allowed}
      title=${allowed ? null : "This key lacks the scope write"}
      onClick=${() => ask(props)}
    >
      ${props.label}
    </button>
    ${asked && html`<${Confirmation} ...${asked} onClose=${() => ask(null)} />`}
  `;
}

function Confirmation({ label, to, body, onDone, onClose, children }) {
  const dialog = useRef();
  const [{ busy, error }, setState] = useState({});
  // A second try after a lost reply must not act twice. randomUUID() would need HTTPS.
  const [idempotencyKey] = useState(() => crypto.getRandomValues(new Uint32Array(4)).join("-"));
  useLayoutEffect(() => dialog.current.showModal(), []);

  async function confirm() {
    setState({ busy: true });
    try {
      const reply = await post(to, idempotencyKey, body);
      dialog.current?.close();
      onDone?.(reply);
    } catch (error) {
      setState({ error });
    }
    refresh();
  }

  return html`<dialog ref=${dialog} aria-label=${label} onClose=${onClose}>
    <h2>${label}?</h2>
    <p>${children}</p>
    ${error && html`<${Problem} error=${error} />`}
    <footer>
      <button onClick=${() => dialog.current.close()}>Go back</button>
      <button class="primary" disabled=${busy} onClick=${confirm}>${label}</button>
    </footer>
  </dialog>`;
}
