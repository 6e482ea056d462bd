// Sorts a table by the header that is clicked. As on the command line, Unverified rows stay below Verified ones,
// joules of different bases stay apart, and unknown figures come last.
for (const table of document.querySelectorAll("table.sortable")) {
  table.tHead.addEventListener("click", (event) => {
    const header = event.target.closest("button")?.parentElement;
    if (!header) return;
    const flipped = { ascending: "descending", descending: "ascending" }[header.ariaSort];
    for (const other of header.parentElement.cells) other.ariaSort = null;
    header.ariaSort = flipped ?? header.dataset.first ?? "ascending";

    const sign = header.ariaSort === "ascending" ? 1 : -1;
    const byText = new Intl.Collator("en", { numeric: true }).compare;
    const byValue = header.classList.contains("n") ? (a, b) => a - b : byText;
    const entries = [...table.tBodies[0].rows].map((row) => {
      const { order, basis = "" } = row.cells[header.cellIndex].dataset;
      return { row, order, basis, group: row.dataset.group, unknown: order === undefined };
    });
    entries.sort(
      (a, b) =>
        a.group - b.group || a.unknown - b.unknown || byText(a.basis, b.basis) || sign * byValue(a.order, b.order) || 0,
    );
    for (const { row } of entries) table.tBodies[0].append(row);
  });
}
