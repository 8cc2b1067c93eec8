// Panning and zooming by pointer, wheel and keyboard.

const CLICK_PX = 4;
const STEP = 0.1;
const ZOOM = 1.5;

/** `placeOf` turns a pointer event into a place in the viewport. `onClick` gets a press that did not move. */
export function addGestures(plot, viewport, placeOf, onClick) {
  const pointers = new Map();
  let press;

  plot.addEventListener("pointerdown", (event) => {
    if (event.button || !event.target.closest(".track")) return;
    pointers.set(event.pointerId, placeOf(event));
    press = pointers.size === 1 ? event : null;
    plot.setPointerCapture(event.pointerId);
  });

  plot.addEventListener("pointermove", (event) => {
    const [before, place] = [pointers.get(event.pointerId), placeOf(event)];
    if (before === undefined || (press && Math.abs(event.clientX - press.clientX) < CLICK_PX)) return;
    press = null;
    plot.classList.add("panning");
    const other = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
    if (other === undefined) viewport.pan(before - place);
    else if (place !== other)
      viewport.zoom(viewport.span * Math.abs((before - other) / (place - other)), other);
    pointers.set(event.pointerId, place);
  });

  for (const type of ["pointerup", "pointercancel"])
    plot.addEventListener(type, (event) => {
      if (pointers.delete(event.pointerId) && press && type === "pointerup") onClick(press);
      plot.classList.remove("panning");
    });

  function onWheel(event) {
    const sideways = event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY);
    if (event.ctrlKey || event.metaKey)
      viewport.zoom(
        viewport.span * Math.exp(Math.max(-40, Math.min(40, event.deltaY)) / 120),
        placeOf(event),
      );
    else if (sideways) viewport.pan((event.deltaX || event.deltaY) / plot.clientWidth);
    else return;
    event.preventDefault();
  }
  plot.addEventListener("wheel", onWheel, { passive: false });

  const keys = {
    ArrowLeft: () => viewport.pan(-STEP),
    ArrowRight: () => viewport.pan(STEP),
    "+": () => viewport.zoom(viewport.span / ZOOM),
    "=": () => viewport.zoom(viewport.span / ZOOM),
    "-": () => viewport.zoom(viewport.span * ZOOM),
    Home: () => viewport.showNow(),
  };
  plot.addEventListener("keydown", (event) => {
    if (!keys[event.key] || event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    keys[event.key]();
  });
}
