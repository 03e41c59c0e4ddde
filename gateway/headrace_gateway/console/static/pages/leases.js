import { find, path } from "../lib/api.js";
import { useEvents, useQuery } from "../lib/live.js";
import { html } from "../lib/preact.js";
import { Card, Heading, Loaded, Status, Time } from "../parts/basics.js";
import { Filter, Paged, Table } from "../parts/lists.js";

const COLUMNS = {
  Lease: (lease) => lease.name,
  Status: (lease) => html`<${Status} of=${lease.status} />`,
  Holder: (lease) => lease.holder,
  "#Token": (lease) => html`<code>${String(lease.token)}</code>`,
  "#Waiting": (lease) => lease.waiting,
  Acquired: (lease) => html`<${Time} at=${lease.acquired_at} />`,
  Lapses: (lease) => html`<${Time} at=${lease.status === "held" && lease.expires_at} />`,
};

export function Leases({ query: { name, status } }) {
  useEvents({ kind: "lease" });
  const tools = html`
    <${Filter} name="name" label="Name" />
    ${!name && html`<${Filter} name="status" label="Status" choices=${["held", "released", "lapsed"]} />`}
  `;
  const empty = status
    ? `No lease is ${status}.`
    : html`No leases in this workspace yet. Take one with <code>hr.leases.hold(name)</code>.`;
  return html`
    <${Heading} title="Leases" />
    <${Card} title="By name" tools=${tools}>
      ${name
        ? html`<${Named} name=${name} />`
        : html`<${Paged} from="/leases" filters=${{ status }} columns=${COLUMNS} empty=${empty} />`}
    <//>
  `;
}

function Named({ name }) {
  const query = useQuery(() => find(path`/leases/${name}`), [name]);
  const draw = (lease) =>
    html`<${Table} rows=${lease ? [lease] : []} columns=${COLUMNS} empty="No lease has that name." />`;
  return html`<${Loaded} query=${query}>${draw}<//>`;
}
