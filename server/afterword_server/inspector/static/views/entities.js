import { h } from "../dom.js";
import { capital, count } from "../format.js";
import { graph } from "../graph.js";
import { opens } from "../route.js";
import { empty, paged } from "../widgets.js";

export default function entities(space) {
  function draw(items) {
    const types = [...new Set(items.map((item) => item.type).filter(Boolean))].sort();
    const legend = types.slice(0, 12).map((type) => h("span.key", { "data-type": type }, capital(type)));
    return h("div.stack",
      h("p.meta", h("span.grow", `${count(items.length, "entity", "entities")}. Choose one to see what is known of it.`), legend),
      graph(items, space.isOwn ? "You" : space.name, (entity) => opens({ item: entity.id })));
  }
  return paged(
    (cursor) => space.api.memories({ cursor, kinds: "entity", limit: 200 }),
    draw,
    empty("No entities", "People, pets, places, organisations and projects are drawn here, with how they relate."),
  );
}
