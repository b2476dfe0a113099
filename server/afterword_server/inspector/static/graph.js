// Entities and relations as a drawing. A solid line is labelled; a dashed one shows its label when an end is pointed at.

import { fill, h, svg, whenSized } from "./dom.js";
import { INDENT, NODE_HEIGHT, place } from "./trees.js";

const MIDDLE = NODE_HEIGHT / 2,
  CROWD = 12;
const ruler = document.createElement("canvas").getContext("2d");
const letters = new Intl.Segmenter();

/** As much of `text` as fits in `most` pixels, and its width. A `tail` stays, since names often differ only there. */
function fitted(text, font, most, tail = 0) {
  ruler.font = `${font} ${getComputedStyle(document.body).fontFamily}`;
  const parts = Array.from(letters.segment(text), (part) => part.segment);
  const end = parts.splice(parts.length - tail).join(""),
    start = parts.slice(0, 60);
  let label = text;
  while (ruler.measureText(label).width > most && start.pop()) label = `${start.join("").trimEnd()}…${end}`;
  return { label, width: Math.ceil(ruler.measureText(label).width) };
}

const line = (link, text, ...paths) =>
  svg(
    "g.link",
    svg("title", `${link.from.name} ${link.relation} ${link.to.name}`),
    paths,
    svg("text", text, link.label),
  );

/** Siblings share the start of their lines, so the arrow is beside the child whichever way it points. */
function treeLine({ parent, link, side, x, y, width }) {
  const middle = y + MIDDLE,
    toward = side || 1,
    end = side < 0 ? x + width : x;
  const [tip, back] = link.from === parent ? [end, -7 * toward] : [end - 11 * toward, 7 * toward];
  const arrow = svg("path.arrow", { d: `M${tip},${middle}l${back},-3.5v7z` });
  if (!side) {
    const d = `M${parent.x + 13},${parent.y + NODE_HEIGHT}v10H${x - INDENT + 13}V${middle - 8}q0,8 8,8H${x}`;
    return line(link, { x: x + 8, y: y - 6 }, svg("path", { d }), arrow);
  }
  const start = side > 0 ? parent.x + parent.width : parent.x,
    level = parent.y + MIDDLE;
  const d = `M${start},${level}C${start + side * 30},${level} ${start + side * 14},${middle} ${start + side * 46},${middle}H${end}`;
  return line(
    link,
    { x: end - side * 14, y: middle - 6, "text-anchor": side > 0 ? "end" : "start" },
    svg("path", { d }),
    arrow,
  );
}

/** Bowed away from the tree: past the outer ends of nodes that are above each other, and below those that are not. */
function crossLine(link, room) {
  const isAcross = Math.abs(link.from.x - link.to.x) > 1.5 * Math.abs(link.from.y - link.to.y);
  const [[a, b], [d, c]] = [link.from, link.to].map(({ x, y, width, side }) => {
    if (isAcross) return [0, 36].map((drop) => [x + width / 2, y + NODE_HEIGHT + drop]);
    const edge = side < 0 ? x : x + width;
    return [edge, Math.min(Math.max(edge + (side || 1) * 70, 0), room)].map((out) => [out, y + MIDDLE]);
  });
  const [x, y] = [0, 1].map((axis) => (a[axis] + d[axis] + 3 * (b[axis] + c[axis])) / 8);
  const text = { x: Math.min(Math.max(x, link.width / 2), room - link.width / 2), y: y + 4, "text-anchor": "middle" };
  const drawn = line(link, text, svg("path", { d: `M${a}C${b} ${c} ${d}`, "marker-end": "url(#arrow)" }));
  drawn.classList.add("cross");
  return drawn;
}

/** `self` is the name to show for the user, and `anchor(entity)` gives the attributes of an entity's link. */
export function graph(entities, self, anchor) {
  const relations = [
    ...new Map(entities.flatMap((entity) => entity.relations.map((each) => [each.id, each]))).values(),
  ];
  const hasSelf = relations.some(({ source, target }) => source === "user" || target === "user");
  const frame = h("div.graph.card");

  return whenSized(frame, (room) => {
    const node = (name, entity) => {
      const { label, width } = fitted(name, "500 13px", room < 500 ? 140 : 170, 4);
      return { name, entity, label, width: width + 36, isSelf: !entity };
    };
    const named = new Map(entities.map((entity) => [entity.name, node(entity.name, entity)]));
    if (hasSelf) named.set("user", node(self));
    const links = relations
      .map(({ source, relation, target }) => ({
        from: named.get(source),
        to: named.get(target),
        relation,
        ...fitted(relation, "12px", 140),
      }))
      .filter((link) => link.from && link.to);
    const nodes = [...named.values()],
      size = place(nodes, links, room - 4);

    for (const each of nodes) if (each.link) each.link.drawn = treeLine(each);
    const crossing = links.filter((link) => !link.drawn);
    for (const link of crossing) link.drawn = crossLine(link, size.width);
    const light = (end) =>
      links.forEach((link) => link.drawn.classList.toggle("lit", link.from === end || link.to === end));

    const box = (each) => {
      const events = { onpointerenter: () => light(each), onpointerleave: () => light() };
      const link = each.entity && {
        ...anchor(each.entity),
        "aria-label": each.name,
        onfocus: () => light(each),
        onblur: () => light(),
      };
      return svg(
        link ? "a.node" : "g.node.self",
        { transform: `translate(${each.x},${each.y})`, "data-type": each.entity?.type ?? "", ...events, ...link },
        svg("title", each.entity?.text ?? each.name),
        svg("rect", { width: each.width, height: NODE_HEIGHT, rx: MIDDLE }),
        svg("circle", { cx: 13, cy: MIDDLE, r: 3.5 }),
        svg("text", { x: 23, y: MIDDLE + 4.5 }, each.label),
      );
    };
    const arrow = { id: "arrow", viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 7, markerHeight: 7 };
    const [width, height] = [size.width + 4, size.height + 16];
    const focused = frame.contains(document.activeElement) && document.activeElement.getAttribute("href");
    fill(
      frame,
      svg(
        "svg",
        {
          width,
          height,
          viewBox: `-2 -8 ${width} ${height}`,
          role: "group",
          "aria-label": "Entities and relations",
          class: crossing.length > CROWD && "crowded",
        },
        svg("marker", { ...arrow, markerUnits: "userSpaceOnUse", orient: "auto" }, svg("path", { d: "M0,0L8,4L0,8z" })),
        links.map((link) => link.drawn),
        nodes.toSorted((a, b) => a.y - b.y || a.x - b.x).map(box),
      ),
    );
    if (focused) [...frame.querySelectorAll("a")].find((each) => each.getAttribute("href") === focused)?.focus();
  });
}
