import { count } from "../lib/format.js";
import { useEvents } from "../lib/live.js";
import { html } from "../lib/preact.js";
import { Card, Heading, Link, Progress, Status, Time } from "../parts/basics.js";
import { Filter, Open, Paged } from "../parts/lists.js";

const STATUSES = ["queued", "running", "cancelling", "completed", "partial", "failed", "cancelled"];

export const BATCH_COLUMNS = {
  Batch: (batch) => html`<${Link} to="batches" id=${batch.batch_id} />`,
  Status: (batch) => html`<${Status} of=${batch.status} />`,
  Request: (batch) => batch.request_id,
  Kind: (batch) => batch.kind,
  Progress: (batch) =>
    html`<${Progress}
      total=${batch.total_count}
      parts=${{
        succeeded: batch.succeeded_count,
        failed: batch.failed_count,
        cancelled: batch.cancelled_count,
      }}
    />`,
  "#Charged": (batch) => count(batch.charged_credits),
  Created: (batch) => html`<${Time} at=${batch.created_at} />`,
};

export function Batches({ query: { status, kind } }) {
  useEvents({ names: /^(BATCH|CREDITS)_/ }); // the wallet opens and settles a batch
  const tools = html`
    <${Filter} name="kind" label="Kind" />
    <${Filter} name="status" label="Status" choices=${STATUSES} />
  `;
  const empty =
    status || kind
      ? "No batch matches."
      : html`No batches in this workspace yet. Submit one with <code>hr.batches.submit(items)</code>.`;
  return html`
    <${Heading} title="Batches"><${Open} section="batches" label="Open a batch by id" /><//>
    <${Card} title="Newest first" tools=${tools}>
      <${Paged} from="/batches" filters=${{ status, kind }} columns=${BATCH_COLUMNS} empty=${empty} />
    <//>
  `;
}
