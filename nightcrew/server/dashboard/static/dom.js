// Builds elements and keeps them current. A string only ever becomes a text node.

const SHAPES = new Set(["svg", "rect", "path", "line"]);

/** `spec` is a tag with classes, as in "p.muted". Attributes may be left out. */
export function h(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = SHAPES.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...shown(children));
  return element;
}

const shown = (children) => [children].flat(Infinity).filter((child) => child || child === 0);
const drawn = new WeakMap();

/** Draw again only if the data differ, and keep the keyboard where it was. */
export function redraw(holder, data, draw) {
  const signature = JSON.stringify(data);
  if (drawn.get(holder) === signature) return;
  drawn.set(holder, signature);
  const controls = () => [...holder.querySelectorAll("a, button, input, summary")];
  const name = (control) => control.dataset.name ?? control.getAttribute("href") ?? control.textContent;
  const folds = () => [...holder.querySelectorAll("details")];
  const focused = controls().find((control) => control === document.activeElement);
  const open = folds().map((fold) => fold.open);
  holder.replaceChildren(...shown(draw(data)));
  folds().forEach((fold, index) => (fold.open = open[index] ?? fold.open));
  if (focused) {
    holder.tabIndex = -1;
    const twin = controls().find((control) => name(control) === name(focused) && !control.disabled);
    (twin ?? holder).focus({ preventScroll: true });
  }
}

/** A list whose items are made once, so that what is typed into one survives an update. */
export function keep(holder, items, keyOf, make) {
  const keys = items.map(keyOf);
  for (const child of [...holder.children]) {
    if (keys.includes(child.dataset.key)) continue;
    if (child.contains(document.activeElement)) document.getElementById("page").focus({ preventScroll: true });
    child.remove();
  }
  return items.map((item, index) => {
    let child = [...holder.children].find((other) => other.dataset.key === keys[index]);
    if (!child) {
      child = make(item);
      child.dataset.key = keys[index];
      holder.insertBefore(child, holder.children[index] ?? null);
    }
    return child;
  });
}
