// Every model and target in one table, the worst first.

function overview({ overview: { columns, rows } }) {
  if (!rows.length) return [];
  const row = ({ place, cells: [name, ...cells], isFailing }) =>
    html("tr", isFailing ? { class: "failing" } : {},
      html("th", { scope: "row" }, place ? html("a", { href: linkTo(place) }, name) : name),
      cells.map((cell) => html("td", {}, cell)));
  return html("table", {},
    html("thead", {}, html("tr", {}, columns.map((name) => html("th", { scope: "col" }, name)))),
    html("tbody", {}, rows.map(row)));
}
