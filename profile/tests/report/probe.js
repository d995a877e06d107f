// Uses the page as a person would, and puts what it saw in place of the page.
{
  const seen = [];
  const note = (what, value) => seen.push(`${what}: ${JSON.stringify(value).replace(/[^ -~]/g, "?")}`);
  // A point of a canvas, from its margins and parts of the area within them.
  const within = (id, left, top, right, bottom) => (x, y) => {
    const box = byId(id).getBoundingClientRect();
    return [id, left + x * (box.width - left - right), top + y * (box.height - top - bottom)];
  };
  const [timeline, map] = [within("timeline", 64, 22, 110, 6), within("map", 64, 40, 16, 40)];
  const send = (type, [id, x, y]) => {
    const { left, top } = byId(id).getBoundingClientRect();
    byId(id).dispatchEvent(new PointerEvent(type, { clientX: left + x, clientY: top + y, pointerId: 1 }));
  };
  const hover = (point) => (send("pointermove", point), byId("tip").textContent);
  const drag = (from, to) => (send("pointerdown", from), send("pointermove", to), send("pointerup", to));
  const colour = ([id, x, y]) => byId(id).getContext("2d").getImageData(x, y, 1, 1).data.join();
  const choose = (id, value) => ((byId(id).value = value), byId(id).onchange());

  note("title", byId("title").textContent);
  note("facts", byId("facts").textContent);
  note("first wait", [...byId("waits").rows[1].cells].map((cell) => cell.textContent));
  note("elements made from names", document.querySelectorAll("img, b").length);
  note("working, then in the allreduce", [0.01, 0.07].map((x) => colour(timeline(x, 0.3))));

  drag(timeline(0.1, 0.6125), timeline(0.2, 0.6235));
  note("after a drag", [byId("first-rank").value, byId("last-rank").value, byId("timeline-note").textContent]);
  choose("last-rank", 613);
  note("over a waiting rank", hover(timeline(0.7, 0.25)));
  note("over the late rank", hover(timeline(0.7, 0.75)));
  note("beside the late rank", hover(timeline(1.03, 0.75)));

  note("map", byId("map-note").textContent);
  drag(map(0.0005, 0.0005), map(0.0195, 0.0195));
  note("over the map", hover(map(3.5 / 20, 2.5 / 20)));
  note("a busy cell and an idle one", [3.5, 9.5].map((column) => colour(map(column / 20, 2.5 / 20))));
  choose("layer", "Waiting");
  byId("map-all").click();
  note("over the map of waiting", hover(map(0.6135, 0.0055)));
  document.body.replaceChildren(element("pre", "seen", seen.join("\n")));
}
