// The tables, their entries in the catalog, and which of them a search finds.

const byId = (id) => document.getElementById(id);
const tables = [...document.querySelectorAll(".table")];
const catalog = new Map(JSON.parse(byId("catalog").textContent).map((entry) => [entry.id, entry]));
const lower = (text = "") => text.toLowerCase();

// A table's name with its schema, and without.
const namesOf = ({ id }) => [lower(id), lower(id).split(".").at(-1)];
const columnsOf = ({ id }) => catalog.get(id)?.columns ?? [];
// What `tag:daily` and the like look at. They take a whole value.
const FIELDS = {
  tag: (table) => lower(table.dataset.tags).split(" ").filter(Boolean),
  status: (table) => [table.dataset.status.replace(" ", "_")],
  freshness: ({ id }) => [catalog.get(id)?.freshness].filter(Boolean),
  owner: ({ id }) => (catalog.get(id)?.owners ?? []).flatMap((owner) => [lower(owner), ...lower(owner).split(/[:@]/)]),
};

// A test for whole values, in which `*` and `?` are wildcards.
function wildcard(pattern) {
  const escaped = pattern.replace(/[.+^${}()|[\]\\]/g, "\\$&");
  const expression = new RegExp(`^${escaped.replace(/\*+/g, ".*").replaceAll("?", ".")}$`);
  return (value) => expression.test(value);
}

// Gives one word's tests: whether it finds a table by its name, by something else about it, or by a column.
function testsOf(word) {
  const [, field, value] = word.match(/^(?:(tag|status|freshness|owner|column):)?(.*)$/);
  const [isWhole, isPart, never] = [wildcard(value), (text) => lower(text).includes(value), () => false];
  if (field === "column") return { name: never, other: never, column: (column) => isWhole(lower(column.name)) };
  if (field) return { name: never, other: (table) => FIELDS[field](table).some(isWhole), column: never };
  if (/[*?]/.test(value)) return { name: (table) => namesOf(table).some(isWhole), other: never, column: never };
  const about = (table) => [...FIELDS.tag(table), ...FIELDS.status(table), ...FIELDS.owner(table)];
  return {
    name: (table) => isPart(table.id),
    other: (table) => about(table).some(isPart) || isPart(catalog.get(table.id)?.description),
    // Every table has the audit columns, so only a word with their leading `_` finds those.
    column: ({ name, description, marks, isAudit }, table) =>
      isNamedInFull(value, table, name) ||
      (isAudit ? name.startsWith(value) : isPart(name) || isPart(description) || marks?.includes(value)),
  };
}

// As `orders.amount` and `gold.orders.am` name the column `amount`.
function isNamedInFull(word, table, column) {
  const dot = word.lastIndexOf(".");
  return dot > 0 && namesOf(table).includes(word.slice(0, dot)) && lower(column).startsWith(word.slice(dot + 1));
}

// Gives the tables that match every word, each with the names of its matching columns. The best come first: the table
// of exactly that name, then those found by their names, then those with a column of exactly that name.
function matching(query) {
  const plain = lower(query).replace(/["'`]/g, "").replace(/:\s+/g, ":");
  const words = plain.replace(/\b(not|upstream)\s+(selected|failed)\b/g, "$1_$2").split(/\s+/).filter(Boolean);
  const tests = words.map(testsOf);
  const found = [];
  for (const table of words.length ? tables : []) {
    const unnamed = tests.filter((test) => !test.name(table));
    const hits = unnamed.map((test) => columnsOf(table).filter((column) => test.column(column, table)));
    if (!unnamed.every((test, place) => hits[place].length || test.other(table))) continue;
    const columns = [...new Set(hits.flat().map((column) => column.name))];
    const isAmong = (names) => names.some((name) => words.includes(lower(name)));
    const rank = [isAmong(namesOf(table)), !unnamed.length, isAmong(columns), true].indexOf(true);
    found.push({ table, columns, rank });
  }
  return found.sort((one, other) => one.rank - other.rank);
}
