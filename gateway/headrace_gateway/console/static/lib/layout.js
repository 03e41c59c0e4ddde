// Lays a DAG out from top to bottom, with no box too small to read. A layer that is wider than the
// page wraps inside a frame, and the links of its nodes are drawn as one, to the frame.

const MARGIN = 16;
const LAYER_GAP = 40;
const WIDEST = 300;
const ROOMY = { width: 156, least: 112, height: 48, gap: 16 };
const PACKED = { width: 104, height: 26, gap: 4 };
const FRAME = { padding: 8, title: 24 };

/** `nodes` come parents first. Gives a box for each id, the frames, the links and the height. */
export function layOut(nodes, width) {
  const boxes = new Map();
  const frames = [];
  const room = width - 2 * MARGIN;
  let y = MARGIN;
  for (const [depth, layer] of layers(nodes).entries()) {
    // Below the middle of its parents, a node has few links that cross.
    const pull = ({ parents }) =>
      parents.reduce((all, id) => all + middle(anchor(boxes.get(id))), 0) / (parents.length || 1);
    const pulls = new Map(layer.map((node) => [node, pull(node)]));
    layer.sort((a, b) => pulls.get(a) - pulls.get(b) || byName(a.node_id, b.node_id));
    const share = (room + ROOMY.gap) / layer.length - ROOMY.gap;
    const fitting = Math.min(share, Math.max(ROOMY.width, widthOfNames(layer) * 1.1));
    if (layer.length === 1 || fitting >= Math.max(ROOMY.least, widthOfNames(layer))) {
      const step = fitting + ROOMY.gap;
      const left = (width - step * layer.length + ROOMY.gap) / 2;
      layer.forEach(({ node_id }, i) =>
        boxes.set(node_id, { x: left + i * step, y, width: fitting, height: ROOMY.height, depth }),
      );
      y += ROOMY.height + LAYER_GAP;
    } else {
      frames.push(pack(layer, { x: MARGIN, y, width: room, depth }, boxes));
      y += frames.at(-1).height + LAYER_GAP;
    }
  }
  return { boxes, frames, links: links(nodes, boxes), height: y - LAYER_GAP + MARGIN };
}

const byName = new Intl.Collator("en", { numeric: true }).compare;
const middle = (box) => box.x + box.width / 2;
const anchor = (box) => box.frame ?? box;

function layers(nodes) {
  const depths = new Map();
  const found = [];
  for (const node of nodes) {
    const depth = node.parents.reduce((most, id) => Math.max(most, depths.get(id) + 1), 0);
    depths.set(node.node_id, depth);
    (found[depth] ??= []).push(node);
  }
  return found;
}

/** An estimate, since measuring a thousand labels is slow. */
function widthOfNames(layer) {
  const longest = layer.reduce((most, node) => Math.max(most, node.node_id.length), 0);
  return Math.min(WIDEST, 36 + 7.5 * longest);
}

function pack(layer, frame, boxes) {
  const { gap, height } = PACKED;
  const room = frame.width - 2 * FRAME.padding + gap;
  const wanted = Math.max(PACKED.width, widthOfNames(layer));
  const columns = Math.max(1, Math.floor(room / (wanted + gap)));
  layer.forEach(({ node_id }, i) =>
    boxes.set(node_id, {
      x: frame.x + FRAME.padding + ((i % columns) * room) / columns,
      y: frame.y + FRAME.title + Math.floor(i / columns) * (height + gap),
      width: room / columns - gap,
      height,
      depth: frame.depth,
      frame,
    }),
  );
  const rows = Math.ceil(layer.length / columns);
  frame.height = FRAME.title + rows * (height + gap) - gap + FRAME.padding;
  frame.size = layer.length;
  return frame;
}

function links(nodes, boxes) {
  const curves = new Set();
  for (const { node_id, parents } of nodes) {
    for (const id of parents) curves.add(curve(boxes.get(id), boxes.get(node_id)));
  }
  return [...curves].join("");
}

/** An SVG path. One that skips a layer bows out, or it would hide behind the nodes between. */
export function curve(parent, child) {
  const [from, to] = [anchor(parent), anchor(child)];
  const [x1, y1, x2, y2] = [middle(from), from.y + from.height, middle(to), to.y];
  const bow = to.depth - from.depth > 1 && Math.abs(x1 - x2) < ROOMY.width ? ROOMY.width : 0;
  const bend = LAYER_GAP * 0.6;
  return `M${x1} ${y1}C${x1 + bow} ${y1 + bend} ${x2 + bow} ${y2 - bend} ${x2} ${y2}`;
}

/** The id of the nearest box in a direction, if there is one. */
export function neighbour(boxes, id, [dx, dy]) {
  const from = boxes.get(id);
  let [nearest, least] = [undefined, Infinity];
  for (const [other, box] of boxes) {
    const [x, y] = [middle(box) - middle(from), box.y - from.y];
    const ahead = dx ? y === 0 && x * dx > 0 : y * dy > 0;
    const distance = Math.abs(y) * 1000 + Math.abs(x);
    if (ahead && distance < least) [nearest, least] = [other, distance];
  }
  return nearest;
}
