import { html } from "../lib/preact.js";
import { refusal, signIn } from "../lib/session.js";
import { Problem } from "../parts/basics.js";

export function SignIn() {
  const message = refusal.use();
  function submit(event) {
    event.preventDefault();
    signIn(event.target.elements.key.value.trim());
  }
  return html`<main class="sign-in">
    <form class="card" onSubmit=${submit}>
      <h1 class="brand"><img src="console/icon.svg" alt="" />Headrace</h1>
      <label>API key <input name="key" type="password" placeholder="hr_…" required autofocus /></label>
      ${message && html`<${Problem} error=${{ message }} />`}
      <button class="primary">Sign in</button>
      <small>
        <code>headrace up</code> prints a link that signs you in, and <code>headrace keys create</code>
        ${" "}makes a key. The browser forgets it when you close the console's last tab.
      </small>
    </form>
  </main>`;
}
