// Shows a table's entry in the catalog. Users' words only ever become text nodes.

const AUDIT_COLUMNS = new Map([
  ["_inserted_at", "When the row was first written."],
  ["_updated_at", "When the row last changed."],
  ["_is_deleted", "Whether the key has been deleted."],
  ["_execution_id", "The run that wrote the row."],
  ["_source_system", "The system that the row came from."],
  ["_valid_from", "When this version began."],
  ["_valid_to", "When this version ended."],
  ["_is_current", "Whether this is the key's latest version."],
]);
const FRESHNESS = { fresh: "fresh", warn: "getting old", fail: "out of date" };
const KEYWORDS =
  "all and anti as asc between by case cast create cross desc distinct else end except exists false from full group " +
  "having in inner intersect is join lateral left like limit not null on or order outer over partition qualify right " +
  "select semi then true union using values view when where window with";
const SQL_TOKEN = new RegExp(
  String.raw`(?<comment>--.*|/\*[^]*?(?:\*/|$))|(?<string>'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")|\x60[^\x60]*\x60|` +
    String.raw`(?<![\w.])(?:(?<keyword>${KEYWORDS.replaceAll(" ", "|")})|(?<number>\d+(?:\.\d+)?))\b`,
  "gi",
);
// Past this many, a column's further origins and uses are folded away.
const MAX_LINKS = 6;

// Takes a name such as `p.faint`, and children that are elements or text. Those that are missing are left out.
function element(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const made = document.createElement(tag);
  if (classes.length) made.className = classes.join(" ");
  for (const child of children.flat(2)) if (child) made.append(child);
  return made;
}

function withData(made, data) {
  Object.assign(made.dataset, data);
  return made;
}

function highlighted(sql) {
  const code = element("pre.sql");
  let end = 0;
  for (const token of sql.matchAll(SQL_TOKEN)) {
    const kind = Object.keys(token.groups).find((name) => token.groups[name]);
    code.append(sql.slice(end, token.index), kind ? element(`span.${kind}`, token[0]) : token[0]);
    end = token.index + token[0].length;
  }
  code.append(sql.slice(end));
  return code;
}

// Gives the columns of other tables that are made of each of this table's.
function usesOf(id) {
  const uses = new Map();
  for (const { dataset } of edgesAt.from.get(id)) {
    for (const { name, origins = [] } of catalog.get(dataset.to).columns ?? []) {
      for (const [, column] of origins.filter(([table]) => table === id)) {
        if (!uses.has(column)) uses.set(column, []);
        uses.get(column).push([dataset.to, name]);
      }
    }
  }
  return uses;
}

function columnLinks(label, pairs = []) {
  const links = pairs.map(([table, column]) => [
    withData(element("button.link", element("em", `${table}.`), column), { table, column }),
    " ",
  ]);
  const more = links.splice(MAX_LINKS);
  const folded = more.length > 0 && element("details", element("summary", `${more.length} more`), more);
  return links.length > 0 && element("div.lineage", element("small", label), element("div", links, folded));
}

function columnTable(columns, uses) {
  const rows = columns.map(({ name, type, description, marks = [], origins }) => {
    const chips = marks.map((mark) => [" ", withData(element("span.chip", mark), { mark })]);
    const lineage = [columnLinks("from", origins), columnLinks("feeds", uses.get(name))];
    const about = element("td", description ?? AUDIT_COLUMNS.get(name), lineage);
    const row = element("tr", element("th", element("code", name), chips), element("td", element("code", type)), about);
    row.firstChild.scope = "row";
    return withData(row, { name });
  });
  return element("table", element("tbody", rows));
}

function columnsPart({ id, columns = [], isIncomplete }) {
  const [own, audit] = [columns.filter((column) => !column.isAudit), columns.filter((column) => column.isAudit)];
  const uses = usesOf(id);
  const auditTitle = element("summary", `${audit.length} audit column${audit.length > 1 ? "s" : ""}`);
  const caveat = "This is what the pipeline's files tell. Built tables show all their columns, with types and lineage.";
  return [
    element("h3", "Columns ", element("small", own.length > 0 && `${own.length}`)),
    own.length > 0 && columnTable(own, uses),
    audit.length > 0 && element("details", auditTitle, columnTable(audit, uses)),
    isIncomplete && element("p.faint", caveat),
  ];
}

function checksPart({ checks }) {
  const rows = checks?.map(({ name, rule, onFail, sql }) => {
    const what = element("td", element("code", rule), sql && highlighted(sql));
    return element("tr", element("th", element("code", name)), what, element("td.faint.brief", onFail));
  });
  return rows && [element("h3", "Checks"), element("table", element("tbody", rows))];
}

function freshnessChip({ freshness }) {
  return freshness && withData(element("span.chip", FRESHNESS[freshness]), { freshness });
}

// An entry is built when it is first opened, so that a catalog of thousands of tables loads quickly.
function fillEntry(id) {
  const [entry, section] = [catalog.get(id), byId(`about-${id}`)];
  if (!entry || section.querySelector("dl")) return;
  const facts = entry.facts.map(([label, text]) => [
    element("dt", label),
    element("dd", label === "Freshness" && entry.freshness && [freshnessChip(entry), " "], text),
  ]);
  const description = entry.description && element("p.description", entry.description);
  const note = entry.sqlNote && element("p.faint", entry.sqlNote);
  const sql = entry.sql && [element("h3", "SQL"), note, highlighted(entry.sql)];
  section.lastChild.before(element("div", description, element("dl", facts)));
  section.append(element("div", columnsPart(entry), checksPart(entry), sql));
}

// Marks these columns of a table's entry, and brings the first into view.
function markColumns(id, names) {
  const rows = [...byId(`about-${id}`).querySelectorAll("tr[data-name]")];
  for (const row of rows) row.classList.toggle("marked", names.includes(row.dataset.name));
  const first = rows.find((row) => row.classList.contains("marked"));
  if (first?.closest("details")) first.closest("details").open = true;
  first?.scrollIntoView({ block: "nearest" });
}
