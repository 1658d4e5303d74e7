// Updates an element in place, which preserves scroll position, focus, selection and sort order.

const getKey = (node) => node.dataset?.key;

// A figure is not updated while its slider is before the last frame.
function isRewound(node) {
  const slider = node.nodeName === "FIGURE" && node.querySelector(".slider input");
  return slider && slider.value !== slider.max;
}

function updateNode(old, updated) {
  if (old.isEqualNode(updated) || isRewound(old)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = updated.nodeValue);
  for (const name of old.getAttributeNames()) if (!updated.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of updated.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  if (old.type === "range") old.value = old.max;
  updateChildren(old, updated);
}

// Children with a key are matched by it, and the others by their order.
function updateChildren(parent, updated) {
  const oldChildren = [...parent.childNodes];
  const keyed = new Map(oldChildren.filter(getKey).map((node) => [getKey(node), node]));
  const unkeyed = oldChildren.filter((node) => !getKey(node)).values();
  const children = [...updated.childNodes].map((node) => {
    const old = getKey(node) ? keyed.get(getKey(node)) : unkeyed.next().value;
    if (old?.nodeName !== node.nodeName) return node;
    updateNode(old, node);
    return old;
  });
  const retained = new Set(children);
  for (const old of oldChildren) if (!retained.has(old)) old.remove();
  let next = parent.firstChild;
  for (const node of children) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function copySortOrder(element, updated) {
  const headings = updated.querySelectorAll("th");
  element.querySelectorAll("th").forEach((old, index) => {
    const order = old.getAttribute("aria-sort");
    if (!order || !headings[index]) return;
    // sortTable, from report.js, reverses the current order.
    headings[index].setAttribute("aria-sort", order === "ascending" ? "descending" : "ascending");
    sortTable(headings[index]);
  });
}

export function patchElement(element, html) {
  const template = document.createElement("template");
  const focused = document.activeElement;
  template.innerHTML = html;
  copySortOrder(element, template.content);
  updateChildren(element, template.content);
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true });
}
