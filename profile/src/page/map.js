// The map: what each rank sent to each other, or how long it waited for it.
{
  const [LEFT, TOP, BOTTOM] = [64, 40, 40];
  const RAMP = [[228, 238, 249], [110, 170, 220], [40, 100, 175], [12, 32, 84]];
  const { traffic } = profile;
  const cells = Math.ceil(profile.ranks.length / traffic.block);
  const canvas = byId("map");

  // A layer without a noun has times, and no counts.
  const sending = { row: "From", column: "To", noun: "message" };
  const LAYERS = [
    { ...sending, name: "All traffic", parts: ["point_to_point", "collective", "one_sided"], noun: "transfer" },
    { ...sending, name: "Point-to-point", parts: ["point_to_point"] },
    { ...sending, name: "Collectives", parts: ["collective"] },
    { name: "One-sided", parts: ["one_sided"], row: "Origin", column: "Target", noun: "operation" },
    { name: "Waiting", parts: ["waiting"], row: "Waiter", column: "Waited for" },
  ];
  let layer, counts, amounts, values, format;
  // The ranges of cells that are shown.
  let columns, rows;
  const plot = { area: null };

  const load = () => {
    layer = LAYERS[byId("layer").selectedIndex];
    [counts, amounts] = [0, 1].map(() => new Float64Array(cells * cells));
    for (const run of layer.parts.flatMap((part) => traffic[part])) {
      for (let at = run[0] * cells + run[1], end = at + run[2]; at < end; at++) {
        counts[at] += run[3];
        amounts[at] += run.at(-1);
      }
    }
    byId("measure").hidden = !layer.noun;
    const showsCounts = layer.noun && byId("measure").value === "count";
    [values, format] = showsCounts ? [counts, count] : [amounts, layer.noun ? size : time];
    const total = (list) => sum(list, (value) => value);
    const { count: strays, bytes } = traffic.to_other_jobs;
    byId("map-note").textContent = [
      layer.noun ? `${size(total(amounts))} in ${several(total(counts), layer.noun)}.` : `${time(total(amounts))} in all.`,
      strays && layer === LAYERS[0] && `Another ${size(bytes)} went between jobs.`,
      traffic.block > 1 && `Each row and column stands for ${traffic.block} ranks.`,
    ].filter(Boolean).join(" ");
  };

  const shade = (part) => {
    const place = part * (RAMP.length - 1);
    const low = Math.min(Math.floor(place), RAMP.length - 2);
    return RAMP[low].map((channel, at) => channel + (RAMP[low + 1][at] - channel) * (place - low));
  };
  const SHADES = Array.from({ length: 256 }, (_, at) => [...shade(at / 255), 255]);
  const lengthOf = ([first, end]) => end - first;

  // Where cells share a pixel it shows the largest, so a lone busy pair stays visible.
  const largest = (width, height) => {
    const pixels = new Float64Array(width * height);
    const pixelOf = (cell, range, length) => Math.floor(((cell - range[0]) * length) / (range[1] - range[0]));
    for (let row = rows[0]; row < rows[1]; row++) {
      for (let column = columns[0]; column < columns[1]; column++) {
        const at = pixelOf(row, rows, height) * width + pixelOf(column, columns, width);
        pixels[at] = Math.max(pixels[at], values[row * cells + column]);
      }
    }
    return pixels;
  };

  const drawAxes = (context) => {
    const { width, height } = plot.area;
    const ticks = (range, pixels, room, draw) => {
      const step = roundStep((lengthOf(range) * room) / pixels);
      for (let cell = Math.ceil(range[0] / step) * step; cell < range[1]; cell += step) {
        draw(rankLabel(cell * traffic.block), ((cell + 0.5 - range[0]) * pixels) / lengthOf(range));
      }
    };
    Object.assign(context, { fillStyle: INK, textAlign: "center" });
    context.fillText(layer.column, LEFT + width / 2, 12);
    ticks(columns, width, 40, (label, x) => context.fillText(label, LEFT + x, TOP - 9));
    context.textAlign = "right";
    context.fillText(layer.row, LEFT - 16, TOP - 20);
    ticks(rows, height, 18, (label, y) => context.fillText(label, LEFT - 8, TOP + y));
  };

  const drawKey = (context, least, most) => {
    const [middle, y] = [LEFT + plot.area.width / 2, TOP + plot.area.height + 20];
    Object.assign(context, { fillStyle: INK, textAlign: "center" });
    if (!most) return context.fillText("Nothing here", middle, TOP + plot.area.height / 2);
    const key = new ImageData(Uint8ClampedArray.from(SHADES.flat()), SHADES.length);
    paint(context, key, { x: middle - 90, y: y - 5, width: 180, height: 10 });
    context.textAlign = "right";
    context.fillText(format(least), middle - 98, y);
    context.textAlign = "left";
    context.fillText(`${format(most)} (log scale)`, middle + 98, y);
  };

  plot.draw = () => {
    const side = Math.max(canvas.clientWidth - LEFT - 16, 50);
    const context = freshContext(canvas, TOP + side + BOTTOM);
    plot.area = { x: LEFT, y: TOP, width: side, height: side };
    const image = new ImageData(Math.min(lengthOf(columns), side), Math.min(lengthOf(rows), side));
    const pixels = largest(image.width, image.height);
    const most = pixels.reduce((a, b) => Math.max(a, b), 0);
    // The scale spans a factor of ten at least, so that nearly equal cells look alike.
    const least = pixels.reduce((a, b) => (b ? Math.min(a, b) : a), most / 10);
    const partOf = (value) => Math.log(value / least) / Math.log(most / least);
    pixels.forEach((value, at) => value && image.data.set(SHADES[Math.round(255 * partOf(value))], at * 4));
    paint(context, image, plot.area);
    context.strokeStyle = "#c9cdd6";
    context.strokeRect(LEFT - 0.5, TOP - 0.5, side + 1, side + 1);
    drawAxes(context);
    drawKey(context, least, most);
  };

  const cellAt = (range, part) => range[0] + part * lengthOf(range);
  plot.showAll = () => {
    columns = rows = [0, cells];
    plot.draw();
  };
  plot.zoom = (across, down) => {
    const narrow = (range, [low, high]) => fitRange(Math.floor(cellAt(range, low)), Math.ceil(cellAt(range, high)), 1, cells);
    [columns, rows] = [narrow(columns, across), narrow(rows, down)];
    plot.draw();
  };
  plot.describe = (x, y) => {
    if (x < 0 || x >= 1 || y < 0 || y >= 1) return null;
    const [column, row] = [cellAt(columns, x), cellAt(rows, y)].map(Math.floor);
    const who = (cell) => {
      const [first, last] = [cell * traffic.block, Math.min((cell + 1) * traffic.block, profile.ranks.length) - 1];
      return first === last ? `rank ${rankLabel(first)}` : `ranks ${rankLabel(first)} to ${rankLabel(last)}`;
    };
    const at = row * cells + column;
    const amount = layer.noun ? `${size(amounts[at])} in ${several(counts[at], layer.noun)}` : time(amounts[at]);
    return [`${layer.row}: ${who(row)}`, `${layer.column}: ${who(column)}`, amount];
  };

  byId("layer").append(...LAYERS.map(({ name }) => element("option", "", name)));
  byId("layer").onchange = byId("measure").onchange = () => {
    load();
    plot.draw();
  };
  byId("map-all").onclick = plot.showAll;
  load();
  interact(canvas, plot);
}
