"use strict";
// What the parts of the page share. Users' text enters the page only as text nodes or on a canvas.

const byId = (id) => document.getElementById(id);
const profile = JSON.parse(byId("figures").textContent);

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

const sum = (list, pick) => list.reduce((total, item) => total + pick(item), 0);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const count = (value) => value.toLocaleString("en");
const several = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
const percent = (part, whole) => `${((100 * part) / (whole || 1)).toFixed(1)}%`;

function scaled(value, units) {
  let unit = 0;
  for (; value >= 999.5 && unit + 1 < units.length; unit++) value /= 1000;
  return `${unit === 0 || value >= 100 ? Math.round(value) : value.toPrecision(3)} ${units[unit]}`;
}
const TIME_UNITS = ["ns", "µs", "ms", "s"];
const time = (nanoseconds) => scaled(nanoseconds, TIME_UNITS);
const size = (bytes) => scaled(bytes, ["B", "kB", "MB", "GB", "TB", "PB"]);

function rankLabel(number) {
  const { job, rank } = profile.ranks[number];
  return job ? `${job}:${rank}` : `${rank}`;
}

function commLabel(slot) {
  const comm = profile.communicators[slot];
  return comm.name || `a communicator of ${several(comm.size, "rank")}`;
}

// The calls that took longest have a colour each.
const PALETTE = [
  [214, 69, 65], [52, 120, 198], [236, 153, 36], [62, 154, 96], [142, 92, 190],
  [32, 168, 178], [214, 104, 168], [146, 102, 62], [160, 168, 48],
];
const OTHER_CALLS = [96, 102, 116];
const OUTSIDE = [233, 235, 239];
const INK = "#5c6370";
const callsByTime = [...profile.calls.keys()].sort((a, b) => profile.calls[b].time - profile.calls[a].time);
const callColours = [];
callsByTime.forEach((slot, place) => (callColours[slot] = PALETTE[place] ?? OTHER_CALLS));

function swatch(colour) {
  const made = element("span", "swatch");
  made.style.background = `rgb(${colour.join(" ")})`;
  return made;
}

// The least of 1, 2, 5, 10, 20 and so on that is at least `least`.
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
  return power * [1, 2, 5, 10].find((factor) => power * factor >= least);
}

// Moves the range [low, high) inside [0, limit), and makes it at least `least` long.
function fitRange(low, high, least, limit) {
  const length = Math.min(Math.max(high - low, least), limit);
  const start = clamp(low, 0, limit - length);
  return [start, start + length];
}

// Clears a canvas and gives it this height. The context draws in CSS pixels.
function freshContext(canvas, height) {
  canvas.style.height = `${height}px`;
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(context, { font: "12px system-ui, sans-serif", textBaseline: "middle", imageSmoothingEnabled: false });
  return context;
}

// Stretches an image over an area.
function paint(context, image, area) {
  const source = Object.assign(document.createElement("canvas"), { width: image.width, height: image.height });
  source.getContext("2d").putImageData(image, 0, 0);
  context.drawImage(source, area.x, area.y, area.width, area.height);
}

function showTip(event, lines) {
  const tip = byId("tip");
  tip.hidden = !lines;
  if (!lines) return;
  tip.textContent = lines.filter(Boolean).join("\n");
  const place = (at, length, room) => `${Math.max(0, at + 14 + length < room ? at + 14 : at - 10 - length)}px`;
  tip.style.left = tip.style.top = 0;
  const [width, height] = [tip.offsetWidth, tip.offsetHeight];
  tip.style.left = place(event.clientX, width, document.documentElement.clientWidth);
  tip.style.top = place(event.clientY, height, innerHeight);
}

// Gives a plot hovering and dragging. Its handlers get points as parts of its area, from 0 to 1.
function interact(canvas, plot) {
  const box = canvas.nextElementSibling;
  let drag = null;
  const pointOf = (event) => {
    const corner = canvas.getBoundingClientRect();
    const { x, y, width, height } = plot.area;
    return [(event.clientX - corner.left - x) / width, (event.clientY - corner.top - y) / height];
  };
  // A drag along one axis leaves the other whole.
  const rangesTo = (point) =>
    [plot.area.width, plot.area.height].map((pixels, axis) => {
      const ends = [drag.from[axis], point[axis]].map((part) => clamp(part, 0, 1)).sort((a, b) => a - b);
      return (ends[1] - ends[0]) * pixels < 6 ? [0, 1] : ends;
    });
  const endDrag = () => {
    drag = null;
    box.hidden = true;
  };
  canvas.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    drag = { from: pointOf(event), move: event.shiftKey && plot.startMove?.() };
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    const point = pointOf(event);
    showTip(event, !drag && plot.describe(...point));
    if (drag?.move) {
      drag.move(point[0] - drag.from[0], point[1] - drag.from[1]);
    } else if (drag) {
      const [[left, right], [top, bottom]] = rangesTo(point);
      const { x, y, width, height } = plot.area;
      box.hidden = false;
      box.style.cssText = `left: ${x + left * width}px; width: ${(right - left) * width}px;
        top: ${y + top * height}px; height: ${(bottom - top) * height}px`;
    }
  });
  canvas.addEventListener("pointerup", (event) => {
    if (drag && !drag.move) plot.zoom(...rangesTo(pointOf(event)));
    endDrag();
  });
  canvas.addEventListener("pointercancel", endDrag);
  canvas.addEventListener("pointerleave", (event) => showTip(event, null));
  canvas.addEventListener("dblclick", plot.showAll);
  plot.showAll();
  // A scroll bar that comes or goes changes the width too.
  new ResizeObserver(() => requestAnimationFrame(plot.draw)).observe(document.querySelector(".bar"));
  return pointOf;
}
