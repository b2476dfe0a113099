// Where each entity goes in the drawing. Every connected group is laid out as the tree of shortest ways from its hub,
// with a row for each leaf, so no two names can overlap however many there are.

const ROW = 46,
  OUTLINE_ROW = 52,
  BEND = 64,
  BETWEEN = 36;
export const NODE_HEIGHT = 28,
  INDENT = 34;

/** Gives each node its `children`, and each child the `link` that leads to it. Returns the roots. */
function span(nodes, links) {
  const around = new Map(nodes.map((node) => [node, []]));
  for (const link of links) for (const end of [link.from, link.to]) around.get(end).push(link);
  const hubs = nodes.toSorted((a, b) => b.isSelf - a.isSelf || around.get(b).length - around.get(a).length);
  const seen = new Set(),
    roots = [];
  for (const root of hubs) {
    if (seen.has(root)) continue;
    seen.add(root);
    roots.push(Object.assign(root, { depth: 0, group: [root] }));
    for (const node of root.group) {
      node.children = [];
      for (const link of around.get(node).toSorted((a, b) => a.label.localeCompare(b.label))) {
        const other = link.from === node ? link.to : link.from;
        if (seen.has(other)) continue;
        seen.add(other);
        node.children.push(Object.assign(other, { link, parent: node, depth: node.depth + 1 }));
        root.group.push(other);
      }
    }
    for (const node of root.group.toReversed())
      node.leaves = node.children.reduce((sum, child) => sum + child.leaves, 0) || 1;
  }
  return roots;
}

/** Branches to the right of `parent`, or with `side` -1 to its left. A parent stays near its first children. */
function branch(parent, children, side, top) {
  const gap = BEND + Math.max(...children.map((child) => child.link.width));
  for (const child of children) {
    child.side = side;
    child.x = side > 0 ? parent.x + parent.width + gap : parent.x - gap - child.width;
    child.y = top + (Math.min(child.leaves - 1, 8) * ROW) / 2;
    branch(child, child.children, side, top);
    top += child.leaves * ROW;
  }
}

function fan(root, twoSided) {
  const sides = [
    { children: [], rows: 0 },
    { children: [], rows: 0 },
  ];
  for (const child of root.children) {
    const side = sides[Number(twoSided && sides[0].rows + child.leaves / 2 > root.leaves / 2)];
    side.children.push(child);
    side.rows += child.leaves;
  }
  Object.assign(root, { x: 0, y: 0 });
  sides.forEach(({ children, rows }, left) =>
    branch(root, children, left ? -1 : 1, (-Math.min(rows - 1, 12) * ROW) / 2),
  );
}

/** Each node on a line of its own. Returns the next free line. */
function outline(node, x, y) {
  Object.assign(node, { x, y, side: 0 });
  return node.children.reduce((next, child) => outline(child, x + INDENT, next), y + OUTLINE_ROW);
}

/** For a narrow screen or a deep tree: the root's branches as outlines, in as many columns as there is room for. */
function columns(root, room) {
  outline(root, 0, 0);
  const number = Math.max(Math.floor(room / bounds(root.group).width), 1);
  const ends = Array(number).fill(OUTLINE_ROW + (number > 1) * 16);
  for (const child of root.children) {
    const column = ends.indexOf(Math.min(...ends));
    ends[column] = outline(child, (column * room) / number + INDENT, ends[column]);
  }
}

function bounds(nodes) {
  const [left, top] = ["x", "y"].map((axis) => Math.min(...nodes.map((node) => node[axis])));
  const width = Math.max(...nodes.map((node) => node.x + node.width)) - left;
  return { left, top, width, height: Math.max(...nodes.map((node) => node.y)) + NODE_HEIGHT - top };
}

/** Sets each node's `x` and `y`, its top left corner, in the first manner that fits `room`. Returns the size. */
export function place(nodes, links, room) {
  const roots = span(nodes, links);
  let y = 0,
    x = 0;
  for (const root of roots.filter((each) => each.children.length)) {
    const manners = [() => fan(root, root.children.length > 3), () => fan(root, false), () => columns(root, room)];
    manners.some((lay) => (lay(), bounds(root.group).width <= room));
    const box = bounds(root.group),
      margin = root.children[0].side ? (room - box.width) / 2 : 0;
    for (const node of root.group) Object.assign(node, { x: node.x - box.left + margin, y: node.y - box.top + y });
    y += box.height + BETWEEN;
  }
  for (const node of roots.filter((each) => !each.children.length)) {
    if (x && x + node.width > room) [x, y] = [0, y + NODE_HEIGHT + 10];
    Object.assign(node, { x, y });
    x += node.width + 10;
  }
  const box = bounds(nodes);
  return { width: Math.max(room, box.left + box.width), height: box.height };
}
