import { useEvents } from "../lib/live.js";
import { html } from "../lib/preact.js";
import { Card, Heading, Link, Time } from "../parts/basics.js";
import { Filter, Open, Paged } from "../parts/lists.js";
import { Value } from "../parts/values.js";

const COLUMNS = {
  Block: (block) => html`<${Link} to="blocks" id=${block.id} />`,
  Type: (block) => block.type,
  "#Version": (block) => block.version,
  Data: (block) => html`<${Value} of=${block.data} length=${60} />`,
  Source: (block) => block.updated_by.source,
  Updated: (block) => html`<${Time} at=${block.updated_at} />`,
};

export function Blocks({ query: { type, contains } }) {
  useEvents({ kind: "block" });
  const tools = html`
    <${Filter} name="type" label="Type" />
    <${Filter} name="contains" label="Data contains" hint=${'Contains {"status": "done"}'} />
  `;
  const empty =
    type || contains
      ? "No block matches."
      : html`No blocks in this workspace yet. Write one with <code>hr.blocks.put(id, data)</code>.`;
  return html`
    <${Heading} title="Blocks"><${Open} section="blocks" label="Open a block by id" /><//>
    <${Card} title="By id" tools=${tools}>
      <${Paged} from="/blocks" filters=${{ type, contains }} columns=${COLUMNS} empty=${empty} />
    <//>
  `;
}
