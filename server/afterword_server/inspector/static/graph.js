// Entities and relations as a drawing. A solid line is labelled; a dashed one shows its label when an end is pointed at.

import { fill, h, svg, whenSized } from "./dom.js";
import { NODE_HEIGHT, place } from "./trees.js";

const MIDDLE = NODE_HEIGHT / 2, CROWD = 12;
const ruler = document.createElement("canvas").getContext("2d");
const letters = new Intl.Segmenter();

/** As much of `text` as fits in `most` pixels, and its width. */
function fitted(text, font, most) {
  ruler.font = `${font} ${getComputedStyle(document.body).fontFamily}`;
  const parts = Array.from(letters.segment(text), (part) => part.segment).slice(0, 80);
  let label = text;
  while (ruler.measureText(label).width > most && parts.pop()) label = `${parts.join("").trimEnd()}…`;
  return { label, width: Math.ceil(ruler.measureText(label).width) };
}

function line(link, d, text, arrow = "end") {
  const title = svg("title", `${link.from.name} ${link.relation} ${link.to.name}`);
  return svg("g.link", title, svg("path", { d, [`marker-${arrow}`]: "url(#arrow)" }), svg("text", text, link.label));
}

function treeLine({ parent, link, side, x, y, width }) {
  const arrow = link.from === parent ? "end" : "start";
  if (!side) return line(link, `M${parent.x + 13},${parent.y + NODE_HEIGHT}V${y + 6}q0,8 8,8H${x}`, { x: x + 8, y: y - 6 }, arrow);
  const [start, end] = side > 0 ? [parent.x + parent.width, x] : [parent.x, x + width];
  const bend = `C${start + side * 30},${parent.y + MIDDLE} ${start + side * 14},${y + MIDDLE} ${start + side * 46},${y + MIDDLE}`;
  const text = { x: end - side * 12, y: y + MIDDLE - 6, "text-anchor": side > 0 ? "end" : "start" };
  return line(link, `M${start},${parent.y + MIDDLE}${bend}H${end}`, text, arrow);
}

/** From outer end to outer end, bowed away from the tree. */
function crossLine(link, room) {
  const [a, b] = [link.from, link.to].map((node) => {
    const x = node.side < 0 ? node.x : node.x + node.width;
    return { x, y: node.y + MIDDLE, pull: Math.min(Math.max(x + (node.side || 1) * 70, 0), room) };
  });
  const x = Math.min(Math.max((a.x + b.x + 3 * (a.pull + b.pull)) / 8, link.width / 2), room - link.width / 2);
  const text = { x, y: (a.y + b.y) / 2 + 4, "text-anchor": "middle" };
  const drawn = line(link, `M${a.x},${a.y}C${a.pull},${a.y} ${b.pull},${b.y} ${b.x},${b.y}`, text);
  drawn.classList.add("cross");
  return drawn;
}

/** `self` is the name to show for the user, and `anchor(entity)` gives the attributes of an entity's link. */
export function graph(entities, self, anchor) {
  const relations = [...new Map(entities.flatMap((entity) => entity.relations.map((each) => [each.id, each]))).values()];
  const hasSelf = relations.some(({ source, target }) => source === "user" || target === "user");
  const frame = h("div.graph.card");

  return whenSized(frame, (room) => {
    const node = (name, entity) => {
      const { label, width } = fitted(name, "500 13px", 170);
      return { name, entity, label, width: width + 36, isSelf: !entity };
    };
    const named = new Map(entities.map((entity) => [entity.name, node(entity.name, entity)]));
    if (hasSelf) named.set("user", node(self));
    const links = relations
      .map(({ source, relation, target }) => ({ from: named.get(source), to: named.get(target), relation, ...fitted(relation, "12px", 120) }))
      .filter((link) => link.from && link.to);
    const nodes = [...named.values()], size = place(nodes, links, room - 4);

    for (const each of nodes) if (each.link) each.link.drawn = treeLine(each);
    const crossing = links.filter((link) => !link.drawn);
    for (const link of crossing) link.drawn = crossLine(link, size.width);
    const light = (end) => links.forEach((link) => link.drawn.classList.toggle("lit", link.from === end || link.to === end));

    const box = (each) => {
      const events = { onpointerenter: () => light(each), onpointerleave: () => light() };
      const link = each.entity && { ...anchor(each.entity), "aria-label": each.name, onfocus: () => light(each), onblur: () => light() };
      return svg(link ? "a.node" : "g.node.self",
        { transform: `translate(${each.x},${each.y})`, "data-type": each.entity?.type ?? "", ...events, ...link },
        svg("title", each.entity?.text ?? each.name),
        svg("rect", { width: each.width, height: NODE_HEIGHT, rx: MIDDLE }),
        svg("circle", { cx: 13, cy: MIDDLE, r: 3.5 }),
        svg("text", { x: 23, y: MIDDLE + 4.5 }, each.label));
    };
    const arrow = { id: "arrow", viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 7, markerHeight: 7 };
    const [width, height] = [size.width + 4, size.height + 16];
    const focused = frame.contains(document.activeElement) && document.activeElement.getAttribute("href");
    fill(frame, svg("svg", { width, height, viewBox: `-2 -8 ${width} ${height}`, role: "group", "aria-label": "Entities and relations", class: crossing.length > CROWD && "crowded" },
      svg("marker", { ...arrow, markerUnits: "userSpaceOnUse", orient: "auto-start-reverse" }, svg("path", { d: "M0,0L8,4L0,8z" })),
      links.map((link) => link.drawn),
      nodes.toSorted((a, b) => a.y - b.y || a.x - b.x).map(box)));
    if (focused) [...frame.querySelectorAll("a")].find((each) => each.getAttribute("href") === focused)?.focus();
  });
}
