// One's own bookings, piled up in a lane.

/** Each booking as the rectangles that it has when stacked on those that began before it. */
export function stack(bookings, dimension) {
  const stacked = bookings.filter((each) => each.demand[dimension]).map((each) => ({ ...each, blocks: [] }));
  const times = [...new Set(stacked.flatMap(({ start, end }) => [start, end]))].sort((a, b) => a - b);
  times.slice(1).forEach((end, index) => {
    const start = times[index];
    let base = 0;
    for (const { blocks, demand } of stacked.filter((each) => each.start <= start && start < each.end)) {
      if (blocks.at(-1)?.base === base) blocks.at(-1).end = end;
      else blocks.push({ start, end, base, top: base + demand[dimension] });
      base += demand[dimension];
    }
  });
  return stacked;
}
