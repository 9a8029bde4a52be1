// The drawing of the graph: which tables are lit, and the zoom.

const MAX_ZOOM = 2;
// Below this, names are hard to read.
const LEGIBLE_ZOOM = 0.75;

const main = document.querySelector("main");
const drawing = main.firstElementChild;
const edges = [...document.querySelectorAll("path")];
// Each table's edges: those that start at it, and those that end at it.
const edgesAt = { from: new Map(), to: new Map() };
for (const side of ["from", "to"]) {
  for (const table of tables) edgesAt[side].set(table.id, []);
  for (const edge of edges) edgesAt[side].get(edge.dataset[side]).push(edge);
}
let zoom = 1;
let litElements = new Set();

function lineage(id) {
  const lit = new Set([byId(id)]);
  for (const [near, far] of [["from", "to"], ["to", "from"]]) {
    const reached = new Set([id]);
    for (const table of reached) {
      for (const edge of edgesAt[near].get(table)) {
        reached.add(edge.dataset[far]);
        lit.add(edge).add(byId(edge.dataset[far]));
      }
    }
  }
  return lit;
}

// Only what differs is touched, so that hovering stays quick in a large graph.
function light(elements) {
  for (const element of litElements) if (!elements.has(element)) element.classList.remove("lit");
  for (const element of elements) if (!litElements.has(element)) element.classList.add("lit");
  litElements = elements;
}

// The zoom at which the whole drawing is in view, across and down. Its own size does not change with the zoom.
function fittingZooms() {
  return [main.clientWidth / (drawing.offsetWidth + 8), main.clientHeight / (drawing.offsetHeight + 8)];
}

// What is at this point of the window stays there. By default that is the middle of the view.
function setZoom(wanted, { clientX, clientY } = {}) {
  const view = main.getBoundingClientRect();
  const [x, y] = [clientX ?? view.x + view.width / 2, clientY ?? view.y + view.height / 2];
  const [before, earlier] = [drawing.getBoundingClientRect(), zoom];
  zoom = Math.min(Math.max(wanted, Math.min(...fittingZooms(), LEGIBLE_ZOOM)), MAX_ZOOM);
  drawing.style.zoom = zoom;
  const [after, growth] = [drawing.getBoundingClientRect(), zoom / earlier];
  main.scrollBy(after.x + (x - before.x) * growth - x, after.y + (y - before.y) * growth - y);
}

// A column stands level with the middle of its neighbours, so the top left corner of a large graph may be empty.
function openView() {
  setZoom(Math.min(Math.max(fittingZooms()[0], LEGIBLE_ZOOM), 1));
  const first = main.querySelector('.table[data-status="failed"]') ?? tables[0];
  first.scrollIntoView({ block: "center", inline: "center" });
}

function listenForZoom() {
  for (const button of document.querySelectorAll("[data-factor]")) {
    button.addEventListener("click", () => setZoom(zoom * button.dataset.factor));
  }
  byId("fit").addEventListener("click", () => setZoom(Math.min(...fittingZooms(), 1)));
  main.addEventListener("wheel", (event) => {
    // A pinch on a trackpad arrives as the wheel with Ctrl.
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    setZoom(zoom * 0.998 ** event.deltaY, event);
  });
}
