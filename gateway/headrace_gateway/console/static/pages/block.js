import { find, get, path } from "../lib/api.js";
import { clip } from "../lib/format.js";
import { differences } from "../lib/json.js";
import { useEvents, useQuery } from "../lib/live.js";
import { html, useEffect, useState } from "../lib/preact.js";
import { amend, link } from "../lib/route.js";
import { identity } from "../lib/session.js";
import { Action } from "../parts/action.js";
import { Card, Empty, Facts, Heading, Loaded, Status, Time } from "../parts/basics.js";
import { Paged, Table } from "../parts/lists.js";
import { Differences, Tree, Value } from "../parts/values.js";

const SLIDE_MS = 80;

export function Block({ id, query: { version } }) {
  useEvents({ kind: "block", id });
  const at = path`/blocks/${id}`;
  const query = useQuery(async () => {
    const block = await find(at);
    if (block) return { block, latest: block.version };
    const [last] = (await get(`${at}/history`, { newest_first: true, limit: 1 })).items;
    return last ? { latest: last.version } : { latest: (await get(at)).version };
  });
  const { block, latest } = query.data ?? {};
  const shown = Math.min(latest, Math.max(1, parseInt(version) || latest));
  const { sources } = identity.get();
  const source = !sources.length || sources.includes("user") ? "user" : sources[0];
  return html`
    <${Heading} parent="Blocks" title=${id} status=${latest && !block ? "deleted" : null}>
      ${query.data &&
      (shown < latest || !block) &&
      html`<${Action}
        label="Roll back to version ${shown}"
        to="${at}/rollback"
        body=${{ to_version: shown, expected_version: block?.version, updated_by: { source } }}
        onDone=${() => amend({ version: null, cursor: null })}
      >
        This writes the content of version ${shown} as a new version, by the source ${source}. The
        history keeps every version.
      <//>`}
    <//>
    <${Loaded} query=${query}>
      ${() => html`
        <${Version} ...${{ at, block, shown, latest }} />
        <${Card} title="History">
          <${Paged} from="${at}/history" filters=${{ newest_first: true }} columns=${history(id)} />
        <//>
      `}
    <//>
  `;
}

function Version({ at, block, shown, latest }) {
  const load = () => Promise.all([shown, shown - 1].map((version) => version && get(at, { version })));
  const query = useQuery(load, [shown], { keep: true });
  function draw([then, before]) {
    // Owners change with no new version, so the current block knows better.
    const after = then.version === block?.version ? block : then;
    return html`
      <${Facts}
        of=${{
          Type: after.type,
          "Written by": writer(after.updated_by),
          Written: html`<${Time} at=${after.updated_at} />`,
          Expires: after.expires_at && html`<${Time} at=${after.expires_at} />`,
          Meta: Object.keys(after.meta).length ? html`<${Value} of=${after.meta} />` : null,
        }}
      />
      <div class="columns">
        <${Data} ...${after} />
        <${Changes} before=${before} after=${after} />
      </div>
    `;
  }
  return html`<${Slider} shown=${shown} latest=${latest} /><${Loaded} query=${query}>${draw}<//>`;
}

function Slider({ shown, latest }) {
  // A drag passes many versions. Only where it rests is worth reading.
  const [held, hold] = useState(null);
  useEffect(() => {
    if (held === null) return;
    const timer = setTimeout(() => {
      amend({ version: held < latest ? held : null }, { replace: true });
      hold(null);
    }, SLIDE_MS);
    return () => clearTimeout(timer);
  }, [held]);
  return html`<label class="slider">
    <span>Version <b>${held ?? shown}</b> of ${latest}</span>
    <input
      type="range"
      aria-label="Version"
      min="1"
      max=${latest}
      value=${held ?? shown}
      disabled=${latest === 1}
      onInput=${(event) => hold(event.target.valueAsNumber)}
    />
  </label>`;
}

function Data({ data, owners }) {
  const note = (pointer) =>
    owners[pointer] &&
    html`<span class="owner" title="Owned by ${writer(owners[pointer])}">${owners[pointer].source}</span>`;
  const rows = Object.entries(owners).map(([pointer, owner]) => ({ pointer, ...owner }));
  return html`<${Card} title="Data" tools=${rows.length > 0 && html`<small>Owner</small>`}>
    <${Tree} of=${data} note=${note} />
    ${rows.length > 0 &&
    html`<details>
      <summary>Who owns what, and until when</summary>
      <${Table} rows=${rows} columns=${OWNER_COLUMNS} />
    </details>`}
  <//>`;
}

function Changes({ before, after }) {
  if (!before) return html`<${Card} title="Changes"><${Empty}>This is the first version.<//><//>`;
  const found = [
    ...differences(before.data, after.data),
    ...differences(before.meta, after.meta, "meta: "),
    ...differences(before.type, after.type, "type"),
  ];
  return html`<${Card} title="Changes" tools=${html`<small>from version ${before.version}</small>`}>
    ${found.length ? html`<${Differences} of=${found} />` : html`<${Empty}>The same content.<//>`}
  <//>`;
}

const writer = ({ source, process_id }) => (process_id ? `${source} (${process_id})` : source);

const OWNER_COLUMNS = {
  Field: (owner) => html`<code>${owner.pointer || "the whole document"}</code>`,
  Owner: writer,
  Lapses: (owner) => (owner.expires_at ? html`<${Time} at=${owner.expires_at} />` : "never"),
};

const history = (id) => ({
  Version: ({ version, new_version }) =>
    new_version ? html`<a href=${link("blocks", id, { version })}>Version ${version}</a>` : "–",
  Operation: (change) => change.operation,
  Source: (change) => writer(change.updated_by),
  "Changed or ignored": (change) => html`
    <code>${clip(change.changed.map((pointer) => pointer || "everything").join(", "), 300)}</code>
    ${change.ignored.map((write) => html`<${Ignored} ...${write} />`)}
  `,
  When: (change) => html`<${Time} at=${change.updated_at} />`,
});

function Ignored({ field_path, value, outcome, source, owner, owner_path }) {
  const rival = owner ? writer(owner) : "another writer";
  const why = {
    outranked: `${rival} owned ${owner_path || "the whole document"}, and outranks ${source}`,
    stale: `${rival} had written a value with a later timestamp`,
    duplicate: "the same write had been applied already",
  }[outcome];
  return html`<div class="ignored">
    <${Status} of=${outcome} /> <code>${field_path}</code> ← <${Value} of=${value} />
    <small>Ignored: ${why}.</small>
  </div>`;
}
