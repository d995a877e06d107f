// The timeline: a row for each thread of each rank, and beside it the rank's time outside MPI.
{
  // The numbers of a span. In the file the first three are a gap, a length and the time outside calls.
  const [START, END, INSIDE, COUNT, CALL, COMM, BYTES, TO, WAITED, AWAITED, FIELDS] = Array(11).keys();
  const [LEFT, RIGHT, TOP, TALLEST_ROW, TALLEST, SHORTEST_VIEW] = [64, 110, 22, 30, 640, 200];
  const WHITE = [255, 255, 255];
  const canvas = byId("timeline");
  const duration = Math.max(profile.duration, SHORTEST_VIEW);

  const lanes = profile.ranks.map(() => []);
  let isMerged = false;
  for (const [rank, lane, spans] of JSON.parse(byId("spans").textContent)) {
    for (let at = 0, end = 0; at < spans.length; at += FIELDS) {
      spans[at + INSIDE] = spans[at + END] - spans[at + INSIDE];
      spans[at + START] += end;
      end = spans[at + END] += spans[at + START];
      isMerged ||= spans[at + COUNT] > 1;
    }
    lanes[rank].push({ rank, lane, spans });
  }
  const rows = lanes.flatMap((own, rank) => (own.length ? own : [{ rank, lane: 0, spans: [] }]));
  const outsideOf = ({ recorded, inside }) => recorded - inside;
  const mostOutside = profile.ranks.reduce((most, rank) => Math.max(most, outsideOf(rank)), 1);

  // The times and the rows that are shown.
  let from, until, firstRow, endRow;
  const plot = { area: null };

  // Where the first span is that ends after `moment`.
  const firstAfter = (spans, moment) => {
    let [low, high] = [0, spans.length / FIELDS];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (spans[middle * FIELDS + END] > moment) high = middle;
      else low = middle + 1;
    }
    return low * FIELDS;
  };

  // Each pixel mixes the colours of all that it covers, so nothing is too short to count.
  const image = (width, height) => {
    const pixels = new ImageData(width, height);
    const mix = new Float32Array(width * 4);
    const scale = width / (until - from);
    const cover = (start, end, colour, under, weight) => {
      const right = Math.min((end - from) * scale, width);
      for (let left = Math.max((start - from) * scale, 0), x = Math.floor(left); left < right; left = ++x) {
        const part = (Math.min(right, x + 1) - left) * weight;
        for (let channel = 0; channel < 3; channel++) mix[x * 4 + channel] += (colour[channel] - under[channel]) * part;
      }
    };
    for (let y = 0; y < height; y++) {
      const [top, bottom] = [y, y + 1].map((edge) => firstRow + Math.floor((edge * (endRow - firstRow)) / height));
      mix.fill(255);
      for (const { rank, spans } of rows.slice(top, bottom)) {
        cover(profile.ranks[rank].began, profile.ranks[rank].ended, OUTSIDE, WHITE, 1 / (bottom - top));
        for (let at = firstAfter(spans, from); at < spans.length && spans[at + START] < until; at += FIELDS) {
          const density = Math.min(spans[at + INSIDE] / (spans[at + END] - spans[at + START] || 1), 1);
          cover(spans[at + START], spans[at + END], callColours[spans[at + CALL]], OUTSIDE, density / (bottom - top));
        }
      }
      pixels.data.set(mix, y * width * 4);
    }
    return pixels;
  };

  const xOf = (moment) => LEFT + (clamp(moment, from, until) - from) * (plot.area.width / (until - from));

  // A moment, with the digits that tell apart those `step` apart.
  const momentLabel = (moment, step) => {
    const unit = clamp(Math.floor(Math.log10(until) / 3), 0, TIME_UNITS.length - 1);
    const decimals = Math.max(0, 3 * unit - Math.floor(Math.log10(Math.max(step, 1))));
    return `${(moment / 1000 ** unit).toFixed(decimals)} ${TIME_UNITS[unit]}`;
  };

  const drawAxis = (context) => {
    const step = roundStep(((until - from) * 110) / plot.area.width);
    Object.assign(context, { fillStyle: INK, textAlign: "left" });
    for (let moment = Math.ceil(from / step) * step; moment < until; moment += step) {
      const label = momentLabel(moment, step);
      context.fillRect(Math.round(xOf(moment)), 4, 1, TOP - 4);
      if (xOf(moment) + context.measureText(label).width < xOf(until)) context.fillText(label, xOf(moment) + 4, 10);
    }
    context.fillText("Outside MPI", xOf(until) + 12, 10);
    context.textAlign = "right";
    context.fillText("Rank", LEFT - 8, 10);
  };

  const drawNames = (context, spans, middle) => {
    Object.assign(context, { fillStyle: "#fff", textAlign: "left" });
    for (let at = firstAfter(spans, from); at < spans.length && spans[at + START] < until; at += FIELDS) {
      const [left, right] = [xOf(spans[at + START]), xOf(spans[at + END])];
      if (spans[at + COUNT] > 1 || right - left < 30) continue;
      const name = profile.calls[spans[at + CALL]].name.replace("MPI_", "");
      if (context.measureText(name).width + 8 < right - left) context.fillText(name, left + 4, middle);
    }
  };

  const drawRows = (context) => {
    const rowHeight = plot.area.height / (endRow - firstRow);
    const step = roundStep(14 / rowHeight);
    const gap = rowHeight >= 5 ? 1 : 0;
    for (let row = firstRow; row < endRow; row++) {
      const { rank, lane, spans } = rows[row];
      const top = TOP + (row - firstRow) * rowHeight;
      const middle = top + rowHeight / 2;
      const isHead = row === firstRow || rank !== rows[row - 1].rank;
      if (isHead) {
        context.fillStyle = "#8b93a3";
        const length = ((RIGHT - 14) * outsideOf(profile.ranks[rank])) / mostOutside;
        context.fillRect(xOf(until) + 12, top, length, Math.max(rowHeight - gap, 1));
      }
      if (step === 1 || (isHead && rank % step === 0)) {
        Object.assign(context, { fillStyle: isHead ? "#1f2430" : INK, textAlign: "right" });
        context.fillText(isHead ? rankLabel(rank) : `thread ${lane}`, LEFT - 8, middle);
      }
      context.fillStyle = "#fff";
      context.fillRect(LEFT, Math.round(top + rowHeight) - gap, plot.area.width, gap);
      if (rowHeight >= 14) drawNames(context, spans, middle);
    }
  };

  plot.draw = () => {
    const shown = endRow - firstRow;
    const height = shown > TALLEST ? TALLEST : shown * Math.min(TALLEST_ROW, Math.floor(TALLEST / shown));
    const context = freshContext(canvas, TOP + height + 6);
    plot.area = { x: LEFT, y: TOP, width: Math.max(canvas.clientWidth - LEFT - RIGHT, 50), height };
    paint(context, image(Math.round(plot.area.width * devicePixelRatio), Math.min(shown, height)), plot.area);
    drawAxis(context);
    drawRows(context);
    byId("first-rank").value = rows[firstRow].rank;
    byId("last-rank").value = rows[endRow - 1].rank;
    byId("timeline-note").textContent =
      `Showing ${time(until - from)} of ${time(profile.duration)}.` +
      (isMerged ? " To bound memory, short calls were merged: the paler a stretch, the less of it was inside calls." : "");
  };

  const show = (start, end, first, last) => {
    [from, until] = fitRange(start, end, SHORTEST_VIEW, duration);
    [firstRow, endRow] = fitRange(first, last, 1, rows.length);
    plot.draw();
  };
  const momentAt = (x) => from + x * (until - from);
  const rowAt = (y) => firstRow + y * (endRow - firstRow);
  const scaleAround = (x, factor) => show(momentAt(x - x * factor), momentAt(x + (1 - x) * factor), firstRow, endRow);
  plot.showAll = () => show(0, duration, 0, rows.length);
  plot.zoom = ([left, right], [top, bottom]) =>
    show(momentAt(left), momentAt(right), Math.floor(rowAt(top)), Math.ceil(rowAt(bottom)));
  plot.startMove = () => {
    const [start, end, first, last] = [from, until, firstRow, endRow];
    return (x, y) => {
      const [earlier, higher] = [x * (end - start), Math.round(y * (last - first))];
      show(start - earlier, end - earlier, first - higher, last - higher);
    };
  };

  const describeSpan = (span) => {
    const { name } = profile.calls[span[CALL]];
    const on = span[COMM] ? ` on ${commLabel(span[COMM] - 1)}` : "";
    const length = span[END] - span[START];
    const extent = `${time(length)} from ${momentLabel(span[START], length / 10)}`;
    const isOne = span[COUNT] === 1;
    return [
      isOne ? name + on : `${count(span[COUNT])} calls, chiefly ${name}${on}`,
      isOne ? extent : `${extent}, ${percent(span[INSIDE], length)} inside them`,
      span[BYTES] && `Sent ${size(span[BYTES])}${span[TO] ? ` to rank ${rankLabel(span[TO] - 1)}` : ""}`,
      span[AWAITED] && `${isOne ? "Waited" : "Longest wait:"} ${time(span[WAITED])} for rank ${rankLabel(span[AWAITED] - 1)}`,
    ];
  };

  plot.describe = (x, y) => {
    if (y < 0 || y >= 1) return null;
    const { rank, lane, spans } = rows[Math.floor(rowAt(y))];
    const own = profile.ranks[rank];
    const who = `Rank ${rankLabel(rank)} on ${profile.hosts[own.host].name}${lanes[rank].length > 1 ? `, thread ${lane}` : ""}`;
    if (own.ending === "no_record") return [who, "It recorded nothing"];
    if (x < 0 || x > 1) {
      const calls = [...own.calls].sort((a, b) => b[2] - a[2]).slice(0, 5);
      const line = ([slot, times, spent]) => `${profile.calls[slot].name}: ${time(spent)} in ${several(times, "call")}`;
      return [who, `Outside MPI: ${time(outsideOf(own))}`, ...calls.map(line)];
    }
    // A call that is narrower than the pointer is found from two pixels away.
    const [moment, reach] = [momentAt(x), (2 * (until - from)) / plot.area.width];
    const next = firstAfter(spans, moment);
    const distance = (at) => Math.max(spans[at + START] - moment, moment - spans[at + END], 0);
    const [nearest] = [next, next - FIELDS].filter((at) => distance(at) <= reach).sort((a, b) => distance(a) - distance(b));
    if (nearest !== undefined) return [who, ...describeSpan(spans.slice(nearest, nearest + FIELDS))];
    if (moment < own.began || moment > own.ended) return [who];
    return [who, `No recorded call for ${time((spans[next + START] ?? own.ended) - (spans[next - FIELDS + END] ?? own.began))}`];
  };

  const named = callsByTime.slice(0, PALETTE.length).map((slot) => [callColours[slot], profile.calls[slot].name]);
  if (callsByTime.length > PALETTE.length) named.push([OTHER_CALLS, "other calls"]);
  const wasPaused = profile.ranks.some((rank) => rank.recorded < 0.99 * (rank.ended - rank.began));
  named.push([OUTSIDE, wasPaused ? "outside MPI, or paused" : "outside MPI"]);
  byId("legend").append(...named.map(([colour, name]) => element("span", "", swatch(colour), name)));

  const pointOf = interact(canvas, plot);
  canvas.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    scaleAround(clamp(pointOf(event)[0], 0, 1), 2 ** clamp(event.deltaY / 100, -1, 1));
  }, { passive: false });
  byId("timeline-in").onclick = () => scaleAround(0.5, 0.5);
  byId("timeline-out").onclick = () => scaleAround(0.5, 2);
  byId("timeline-all").onclick = plot.showAll;
  byId("first-rank").onchange = byId("last-rank").onchange = () => {
    const [first, last] = ["first-rank", "last-rank"].map((id) => clamp(Math.round(+byId(id).value), 0, lanes.length - 1));
    show(from, until, rows.findIndex((row) => row.rank === first), rows.findLastIndex((row) => row.rank === Math.max(first, last)) + 1);
  };
}
