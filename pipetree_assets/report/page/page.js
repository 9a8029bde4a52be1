// Joins the list, the drawing and the details, and keeps the open table in the page's address.

const search = document.querySelector("input");
const [matches, details] = [byId("matches"), byId("details")];
// Each table's button in the list.
const listed = new Map();
// What the search has found, the table whose details are open, and the element that gets the focus when they close.
let found = [];
let pinned, opener;

const isSearching = () => search.value.trim() !== "";

function listButton({ table: { id }, columns }) {
  if (!listed.has(id)) {
    const dot = id.indexOf(".") + 1;
    const button = element("button", element("span", element("em", id.slice(0, dot)), id.slice(dot)), element("small"));
    listed.set(id, withData(button, { table: id, freshness: catalog.get(id)?.freshness ?? "" }));
  }
  const [button, names] = [listed.get(id), columns.join(", ")];
  if (button.lastChild.textContent !== names) button.lastChild.textContent = names;
  return button;
}

// Without a search, a catalog lists all tables. Buttons that keep their place are left alone, so the focus stays too.
function list() {
  const all = () => [...catalog.keys()].map((id) => ({ table: byId(id), columns: [] }));
  const wanted = new Set((isSearching() ? found : all()).map(listButton));
  for (const button of [...matches.children]) if (!wanted.has(button)) button.remove();
  let next = matches.firstElementChild;
  for (const button of wanted) {
    if (button !== next) matches.insertBefore(button, next);
    // Tab passes over the list in one step. The arrow keys move within it.
    button.tabIndex = button.previousSibling ? -1 : 0;
    next = button.nextElementSibling;
  }
  byId("found").value = isSearching() ? `${found.length} of ${tables.length} tables` : "";
}

function relight(hovered) {
  const centre = pinned ?? (isSearching() ? undefined : hovered);
  main.classList.toggle("narrowed", Boolean(pinned) || isSearching());
  light(centre ? lineage(centre) : new Set(found.map(({ table }) => table)));
}

function refresh() {
  found = matching(search.value);
  list();
  relight(main.querySelector(".table:hover")?.id);
}

function markOpen(id, isOpen) {
  byId(id).classList.toggle("pinned", isOpen);
  byId(`about-${id}`).hidden = !isOpen;
  listed.get(id)?.setAttribute("aria-current", isOpen);
}

// Opens a table's details, at one of its columns or else at those that the search has found. No id closes them.
function show(id, column) {
  if (pinned) markOpen(pinned, false);
  pinned = id;
  details.hidden = !id;
  relight();
  if (!id) return;
  if (!details.contains(document.activeElement)) opener = document.activeElement;
  fillEntry(id);
  markOpen(id, true);
  if (zoom < LEGIBLE_ZOOM) setZoom(LEGIBLE_ZOOM);
  // A table that was clicked stays under the pointer. Any other goes to the middle, with its neighbours around it.
  const place = opener === byId(id) ? "nearest" : "center";
  byId(id).scrollIntoView({ block: place, inline: place });
  listed.get(id)?.scrollIntoView({ block: "nearest" });
  details.scrollTop = 0;
  markColumns(id, column ? [column] : (found.find(({ table }) => table.id === id)?.columns ?? []));
  details.focus();
}

// The address names what is open, so it can be passed on, and Back returns to the table before.
function pin(table, column) {
  const address = `#${new URLSearchParams({ ...(table && { table }), ...(column && { column }) })}`;
  if (address !== (location.hash || "#")) history.pushState(null, "", address);
  show(table, column);
}

function followAddress() {
  const asked = new URLSearchParams(location.hash.slice(1));
  const table = tables.find(({ id }) => lower(id) === lower(asked.get("table") ?? ""));
  show(table?.id, asked.get("column"));
  if (asked.has("table") && !table) byId("found").value = `There is no table ${asked.get("table")}.`;
}

function unpin() {
  pin();
  opener.focus({ preventScroll: true });
}

function find(query) {
  if (search.value !== query) search.value = query;
  pin();
  refresh();
  matches.scrollTop = 0;
  found[0]?.table.scrollIntoView({ block: "center", inline: "nearest" });
}

function onKey(event) {
  const { key, target } = event;
  const neighbour = { ArrowDown: target.nextElementSibling, ArrowUp: target.previousElementSibling ?? search };
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (key === "Escape" && pinned) unpin();
  else if (key === "/" && target !== search) search.select();
  else if (key === "Enter" && target === search) matches.firstElementChild?.click();
  else if (key === "ArrowDown" && target === search) matches.firstElementChild?.focus();
  else if (key in neighbour && target.parentElement === matches) neighbour[key]?.focus();
  else return;
  event.preventDefault();
}

function listen() {
  const tableAt = (event) => event.target.closest(".table")?.id;
  main.addEventListener("mouseover", (event) => relight(tableAt(event)));
  main.addEventListener("mouseleave", () => relight());
  main.addEventListener("click", (event) => pin(tableAt(event) === pinned ? undefined : tableAt(event)));
  document.addEventListener("click", ({ target }) => {
    const button = target.closest("button");
    if (button?.dataset.table) pin(button.dataset.table, button.dataset.column);
    else if (button?.matches(".link")) pin(button.textContent);
    else if (button?.dataset.find) find(button.dataset.find);
  });
  byId("close").addEventListener("click", unpin);
  byId("widen").addEventListener("click", ({ target }) => {
    target.setAttribute("aria-pressed", document.body.classList.toggle("wide"));
  });
  byId("copy").addEventListener("click", () => {
    // Unlike navigator.clipboard, this works on a page that is served over plain HTTP.
    getSelection().selectAllChildren(byId(`about-${pinned}`));
    document.execCommand("copy");
  });
  search.addEventListener("input", () => find(search.value));
  document.addEventListener("keydown", onKey);
  addEventListener("popstate", followAddress);
  listenForZoom();
}

// The drawing and the header point to the tables that are past their `freshness`.
function showFreshness() {
  for (const freshness of ["warn", "fail"]) {
    const late = [...catalog.values()].filter((entry) => entry.freshness === freshness);
    for (const { id } of late) Object.assign(withData(byId(id), { freshness }), { title: FRESHNESS[freshness] });
    const count = element("button.chip", late.length > 0 && `${late.length} ${FRESHNESS[freshness]}`);
    byId("legend").append(withData(count, { freshness, find: `freshness:${freshness}` }));
  }
}

if (window.name === "poll") {
  parent.postMessage(snapshot(), location.protocol === "file:" ? "*" : location.origin);
} else {
  listen();
  showFreshness();
  refresh();
  openView();
  followAddress();
  if (document.body.dataset.heartbeat) followRun(refresh);
}
