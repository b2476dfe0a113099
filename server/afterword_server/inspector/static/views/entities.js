import { h } from "../dom.js";
import { capital, count } from "../format.js";
import { graph } from "../graph.js";
import { opens } from "../route.js";
import { empty, paged } from "../widgets.js";

export default function entities(space) {
  function draw(items) {
    const types = [...new Set(items.map((item) => item.type).filter(Boolean))].sort();
    const legend = types.slice(0, 12).map((type) => h("span.key", { "data-type": type }, capital(type)));
    return h(
      "div.stack",
      h("div.bar.spaced", h("p.note", count(items.length, "entity", "entities")), h("p.meta", legend)),
      graph(items, space.isOwn ? "You" : space.name, (entity) => opens({ item: entity.id })),
      h(
        "p.note",
        "Choose an entity for all that is known of it, or point at one for the relations that are dashed or hidden.",
      ),
    );
  }
  return paged(
    (cursor) => space.api.memories({ cursor, kinds: "entity", limit: 200 }),
    draw,
    empty("No entities", "People, pets, places, organisations and projects are drawn here, with how they relate."),
  );
}
