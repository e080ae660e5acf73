
const filter = document.getElementById("filter");
if (filter) {
  const [text, verdict, kind, shown] = ["text", "verdict", "kind", "shown"].map(id => document.getElementById(id));
  const rows = [...document.querySelectorAll("#targets tbody tr")].map((row, place) => ({
    row, section: document.getElementById(`target-${place + 1}`), words: row.textContent.toLowerCase(),
  }));
  const apply = () => {
    const wanted = text.value.toLowerCase().split(/\s+/);
    let count = 0;
    for (const { row, section, words } of rows) {
      const fits = wanted.every(word => words.includes(word))
        && (!verdict.value || row.dataset.verdict === verdict.value)
        && (!kind.value || row.dataset.kinds.split(" ").includes(kind.value));
      row.hidden = !fits;
      if (section) section.hidden = !fits;
      count += fits;
    }
    shown.textContent = `${count} of ${rows.length}`;
  };
  filter.addEventListener("input", apply);
  filter.hidden = false;
  apply();
}
