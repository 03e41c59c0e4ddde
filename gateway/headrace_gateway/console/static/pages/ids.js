import { useEvents } from "../lib/live.js";
import { html } from "../lib/preact.js";
import { Card, Heading, Meter, OperatorOnly, Status, Time } from "../parts/basics.js";
import { Paged } from "../parts/lists.js";

// Worker ids belong to no workspace, so no workspace's stream has their events.
const POLL_MS = 5000;

const SEQUENCE_COLUMNS = {
  Group: (sequence) => sequence.group,
  Tag: (sequence) => sequence.biz_tag,
  "#Data centre": (sequence) => sequence.datacenter,
  "#Next range starts at": (sequence) => html`<code>${String(sequence.next_id)}</code>`,
  "Range used": (sequence) => html`<${Meter} ratio=${sequence.used} />`,
  Updated: (sequence) => html`<${Time} at=${sequence.updated_at} />`,
};

const WORKER_COLUMNS = {
  "Worker id": (id) => id.worker,
  "#Data centre": (id) => id.datacenter,
  Status: (id) => html`<${Status} of=${id.status} />`,
  Holder: (id) => id.holder,
  Granted: (id) => html`<${Time} at=${id.granted_at} />`,
  Lapses: (id) => html`<${Time} at=${id.expires_at} />`,
};

export function Ids() {
  useEvents({ kind: "sequence" });
  const empty = html`No sequences in this workspace yet. One begins with its first id:${" "}
    <code>hr.ids.sequence(group, biz_tag).next()</code>.`;
  return html`
    <${Heading} title="Identifiers" />
    <${Card} title="Sequences">
      <${Paged} from="/sequences" columns=${SEQUENCE_COLUMNS} empty=${empty} />
    <//>
    <${Card} title="Snowflake worker ids">
      <${OperatorOnly} what="Worker ids">
        <${Paged}
          from="/admin/worker-ids"
          name="worker_cursor"
          every=${POLL_MS}
          columns=${WORKER_COLUMNS}
          empty="No process holds a worker id."
        />
      <//>
    <//>
  `;
}
