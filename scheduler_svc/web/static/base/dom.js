// Building elements. Strings only ever become text nodes or attribute values.

const CONTROLS = "a, button, input, select, summary, [tabindex]";

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** `h("p.note", {title}, "text")`. Keys like `onclick` are listeners, and `style` is a map. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes.filter(Boolean));
  const { style = {}, value, ...attributes } = children[0]?.constructor === Object ? children.shift() : {};
  element.append(...present(children));
  for (const [name, given] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), given);
    else if (name.startsWith("aria-") && given != null) element.setAttribute(name, given);
    else if (given != null && given !== false) element.setAttribute(name, given === true ? "" : given);
  }
  for (const [name, given] of Object.entries(style)) element.style.setProperty(name, given);
  if (value != null) element.value = value;
  return element;
}

const identity = (element) =>
  element.tagName + (element.dataset.key ?? element.getAttribute("aria-label") ?? element.textContent);

/** Replace the children. Focus moves to the focused control's replacement, or else to the main control. */
export function fill(parent, ...children) {
  const active = document.activeElement;
  const focused = active !== parent && parent.contains(active) && identity(active);
  parent.replaceChildren(...present(children));
  if (focused) {
    const twin = [...parent.querySelectorAll(CONTROLS)].find((each) => identity(each) === focused);
    (twin ?? parent.querySelector("button.primary") ?? parent).focus({ preventScroll: true });
  }
  return parent;
}

const shown = new WeakMap();

/** Fill only if the data has changed, so that polling disturbs no selection, click or screen reader. */
export function refill(parent, data, render) {
  const key = JSON.stringify(data);
  if (shown.get(parent) !== key) fill(parent, render(data));
  shown.set(parent, key);
}

export const state = (title, advice, ...actions) => h(".state", h("strong", title), h("p", advice), actions);

export const loading = (what) => h(".state.loading", h("p", `Loading ${what}…`));

export const percent = (share) => `${(share * 100).toFixed(3)}%`;
