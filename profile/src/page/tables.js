// The heading and the two tables.
{
  const MOST_PROGRAMS = 3;
  const MOST_WAITS = 200;
  const ranks = profile.ranks.filter((rank) => rank.ending !== "no_record");
  const recorded = sum(ranks, (rank) => rank.recorded);

  const fill = (id, head, numbers, rows) => {
    const row = (tag, cells) =>
      element("tr", "", ...cells.map((cell, at) => element(tag, numbers.includes(at) ? "number" : "", ...[cell].flat())));
    byId(id).append(row("th", head), ...rows.map((cells) => row("td", cells)));
  };

  const commands = profile.programs.map(({ command }) => command.join(" "));
  const more = commands.length > MOST_PROGRAMS ? ` and ${commands.length - MOST_PROGRAMS} more` : "";
  const title = commands.slice(0, MOST_PROGRAMS).join(" : ");
  byId("title").textContent = (title.length > 300 ? `${title.slice(0, 300)}…` : title) + more;
  document.title = `MPI profile of ${profile.programs[0].command[0]}`;

  const outside = ranks.map((rank) => rank.recorded - rank.inside);
  const mean = sum(outside, (value) => value) / ranks.length;
  const most = outside.reduce((best, value, at) => (value > outside[best] ? at : best), 0);
  const cutShort = ranks.filter((rank) => rank.ending === "cut_short").length;
  const missing = profile.ranks.length - ranks.length;
  const clockError = profile.hosts.reduce((worst, host) => Math.max(worst, host.clock_error), 0);
  byId("facts").textContent = [
    `${several(profile.ranks.length, "rank")} on ${several(profile.hosts.length, "host")}, ${time(profile.duration)}.`,
    `Outside MPI: ${percent(mean * ranks.length, recorded)} of the time, ${time(mean)} a rank on average.`,
    ranks.length > 1 &&
      `Rank ${rankLabel(profile.ranks.indexOf(ranks[most]))} was outside longest, ${percent(outside[most] - mean, mean)} above the mean.`,
    cutShort && `${several(cutShort, "rank")} ended without finalizing.`,
    missing && `${several(missing, "rank")} recorded nothing.`,
    clockError && `Clocks were aligned to within ${time(clockError)}.`,
  ].filter(Boolean).join(" ");

  fill("calls", ["Call", "Count", "Sent", "Share", "Mean", "Most", "On"], [1, 2, 3, 4, 5], callsByTime.map((slot) => {
    const call = profile.calls[slot];
    return [
      [swatch(callColours[slot]), call.name], count(call.count), call.bytes ? size(call.bytes) : "–",
      percent(call.time, recorded), time(call.time / ranks.length),
      time(call.longest[1]), `rank ${rankLabel(call.longest[0])}`,
    ];
  }));

  const REASONS = { send: "send", receive: "receive", relay: "do its part of a collective", serve: "answer a one-sided access" };
  const reason = ({ to, call, communicator }) =>
    REASONS[to] ?? `reach ${profile.calls[call].name}${communicator === null ? "" : ` on ${commLabel(communicator)}`}`;
  fill("waits", ["Waited for", "In all", "By", "To"], [1], profile.waits.slice(0, MOST_WAITS).map((wait) => {
    const named = wait.longest.map(([rank]) => rank).sort((a, b) => a - b).map(rankLabel).join(", ");
    const unnamed = wait.waiters - wait.longest.length;
    return [
      `rank ${rankLabel(wait.rank)}`,
      (wait.to === "arrive" && profile.arrivals_are_sampled ? "~" : "") + time(wait.time),
      `${wait.waiters === 1 ? "rank" : "ranks"} ${named}${unnamed ? ` and ${count(unnamed)} more` : ""}`,
      reason(wait),
    ];
  }));
  byId("waits-note").textContent = [
    !profile.waits.length && "No rank was seen to wait for another.",
    profile.waits.length > MOST_WAITS && `These are the longest ${MOST_WAITS} of ${count(profile.waits.length)}.`,
    profile.arrivals_are_sampled && "A time with ~ is estimated from a sample of the collectives.",
  ].filter(Boolean).join(" ");
}
